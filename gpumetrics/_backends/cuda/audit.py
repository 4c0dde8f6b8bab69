"""Decoding the audit that kernels keep. rows.cuh lays out its words."""

from functools import lru_cache

import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.audit import Audit, extremes
from gpumetrics._metrics.arrays import Array

_COUNTERS = 5
AUDIT_WORDS = _COUNTERS + 8
_RANGE_TYPES = np.dtype(np.int64), np.dtype(np.float64)


def decode_audit(words: Array) -> Audit:
    """The audit in the first words of a host array."""
    words = tuple(words[:AUDIT_WORDS].view(np.uint64).tolist())
    labels, predictions = (_codes(words[at : at + 4]) for at in (_COUNTERS, _COUNTERS + 4))
    return Audit(*words[:_COUNTERS], labels=labels, predictions=predictions)  # type: ignore[misc]


@lru_cache(16)
def _codes(ranges: tuple[int, ...]) -> tuple[float, ...]:
    seen: tuple[float, ...] = ()
    for dtype, highest, complement in zip(_RANGE_TYPES, ranges[::2], ranges[1::2], strict=True):
        if highest or complement:
            ends = np.array([highest, complement ^ (1 << 64) - 1], np.uint64)
            seen = extremes(seen, tuple(keys.decode(ends, dtype).tolist()))
    return seen
