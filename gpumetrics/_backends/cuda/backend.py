"""The backend protocol on a CUDA device."""

import math
from contextlib import AbstractContextManager

import cupy
import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.audit import Audit
from gpumetrics._backends.cuda import launch
from gpumetrics._backends.cuda.audit import AUDIT_WORDS, decode_audit
from gpumetrics._backends.cuda.counting import Counter
from gpumetrics._backends.cuda.intake import CupyIntake
from gpumetrics._backends.cuda.places import place, upload
from gpumetrics._backends.cuda.ranking import FUSED_AREAS, Ranking
from gpumetrics._backends.histogram import curve_from_table
from gpumetrics._backends.protocol import Bins, Column, Rows, table_shape
from gpumetrics._metrics import areas
from gpumetrics._metrics.arrays import Array, on_host, to_host
from gpumetrics._metrics.curve import Curve
from gpumetrics._metrics.thresholds import Thresholds


class CupyBackend:
    def __init__(self, home: str, device: int) -> None:
        self.device = device
        self._place = place(home, device)

    def binarize(self, scores: Column, thresholds: Thresholds, audit: Audit) -> Array:
        size = math.prod(scores.shape)
        flat = scores.reshape((size,))
        cuts = keys.cut_keys(thresholds.cuts(scores.dtype), scores.dtype)
        with self._place.reading(Rows(None, flat), wait=True) as rows:
            name = f"binarize<{launch.format_name(scores.dtype)}>"
            kernel = launch.kernel(self._place, "rewrite.cu", name)
            column, stream = launch.column_argument(rows.scores), cupy.cuda.get_current_stream()
            words = cupy.zeros(AUDIT_WORDS, np.int64)
            decisions = cupy.empty((len(thresholds.values), size), bool)
            for index, rank in enumerate(thresholds.ranks):
                reachable = int(rank < len(cuts))
                cut = launch.key_argument(cuts[rank] if reachable else 0)
                kernel.over_tiles(
                    stream, (size,), column, size, cut, reachable, words, decisions[index]
                )
            audit.missing_scores += decode_audit(words.get()).missing_scores // max(
                len(decisions), 1
            )
            if thresholds.is_scalar:
                return decisions.reshape(scores.shape)
            return decisions.T.reshape((*scores.shape, len(decisions)))

    def count(self, rows: Rows, bins: Bins, audit: Audit) -> Array:
        shape = table_shape(rows.scores.shape[:-1], bins)
        with self._place.reading(rows, wait=True) as readable:
            # One buffer for the audit and the table, so that one copy brings both back.
            words = cupy.zeros(AUDIT_WORDS + math.prod(shape), np.int64)
            counter = Counter(self._place, bins, rows.scores.dtype)
            table = words.data.ptr + 8 * AUDIT_WORDS
            counter.count(cupy.cuda.get_current_stream(), readable, words, table)
            words = words.get()
        audit.add(decode_audit(words))
        return (
            words[AUDIT_WORDS:]
            .view(np.int64 if rows.weights is None else np.float64)
            .reshape(shape)
        )

    def curve(self, rows: Rows, audit: Audit) -> Curve:
        if keys.is_narrow(rows.scores.dtype):
            curve = self._histogram_curve(rows, audit)
            with self.scope():
                return curve._moved(upload, self.scope)
        with self._place.reading(rows, wait=True) as readable:
            return Ranking(self._place, readable, audit).curve()

    def area(self, rows: Rows, area: areas.Area, audit: Audit) -> float:
        if keys.is_narrow(rows.scores.dtype):
            return self._histogram_curve(rows, audit)._area(area)
        if area not in FUSED_AREAS or rows.scores.shape[0] >= areas.EXACT_ROWS:
            return self.curve(rows, audit)._area(area)
        with self._place.reading(rows, wait=True) as readable:
            return Ranking(self._place, readable, audit).area(area)

    def intake(self) -> CupyIntake:
        return CupyIntake(self._place)

    def scope(self) -> AbstractContextManager[object]:
        return self._place.scope()

    def bring(self, array: Array) -> Array:
        here = not on_host(array) and array.device.id == self.device
        return array if here else upload(to_host(array))

    def _histogram_curve(self, rows: Rows, audit: Audit) -> Curve:
        return curve_from_table(self.count(rows, rows.scores.dtype, audit), rows.scores.dtype)
