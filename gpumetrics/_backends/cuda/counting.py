"""Launching count.cu and calibrate.cu."""

import math
from typing import Any

import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.cuda import launch
from gpumetrics._backends.cuda.context import DeviceContext, Stream, upload
from gpumetrics._backends.cuda.grouping import CupyGrouping
from gpumetrics._backends.histogram import Histogram
from gpumetrics._backends.protocol import Rows
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.bins import Bins
from gpumetrics._metrics.calibration import Reliability
from gpumetrics._metrics.thresholds import Paired, Thresholds

_AT_THRESHOLD = "count_at_threshold<{}>"
# As in bins.cuh.
_BUCKETS = 2048
_NEARBY_CUTS = 1024


class Counter:
    """Counts scores of one type into some bins. Make it inside the context; use it anywhere."""

    def __init__(self, context: DeviceContext, bins: Bins, dtype: np.dtype) -> None:
        self._context = context
        self._hard = bins.reads_predictions
        self._kernels: dict[Any, launch.RowKernel] = {}
        self._file = "calibrate.cu" if bins.holds_sums else "count.cu"
        self._cells = math.prod(bins.shape)
        self._binner = "AtCut"
        self._template, self._arguments = self._kernel_for(bins, dtype)

    def _kernel_for(self, bins: Bins, dtype: np.dtype) -> tuple[str, tuple[Any, ...]]:
        """Its name, with a gap for the Reader, and the arguments that follow the rows."""
        cells = self._cells
        match bins:
            case Thresholds():
                cuts = keys.cut_keys(bins.cuts(dtype), dtype)
                if len(cuts) == len(bins.values) == 1:
                    return _AT_THRESHOLD, (launch.key_argument(cuts[0]), None)
                self._binner, binner = self._by_threshold(cuts, dtype)
                return f"count_in_bins<{{}}, {self._binner}>", (binner, cells)
            case Paired():
                cuts, reachable = bins.cuts(dtype)
                fields = keys.cut_keys(cuts, dtype), reachable
                pairs = np.stack(fields, 1, dtype=np.uint64, casting="unsafe")
                return _AT_THRESHOLD, (0, upload(pairs))
            case Reliability():
                cuts = keys.cut_keys(bins.thresholds.cuts(dtype), dtype)
                name, binner = self._by_threshold(cuts, dtype)
                scoring = len(bins.edges) - 1, bins.from_logits, launch.bits_of(bins.floor)
                return f"calibrate<{{}}, {name}>", (binner, launch.words_argument(*scoring))
            case Histogram():
                self._binner = f"ByValue<{launch.format_name(dtype)}>"
                return f"count_in_bins<{{}}, {self._binner}>", (launch.words_argument(0), cells)
            case _:
                return _AT_THRESHOLD, (0, None)  # the Reader knows which predictions are positive

    def _by_threshold(self, cuts: Array, dtype: np.dtype) -> tuple[str, Any]:
        """The type and the value of the ByThreshold for these keys."""
        ascending = cuts[::-1].astype(keys.UNSIGNED[max(dtype.itemsize, 4)])
        lowest, shift, starts = _buckets(ascending)
        steps = int(np.diff(starts, append=len(cuts)).max()).bit_length()
        size = max(1 << (len(cuts) + (1 << steps) - 1).bit_length(), _NEARBY_CUTS)
        padded = np.full(size, np.iinfo(ascending.dtype).max, ascending.dtype)
        padded[: len(cuts)] = ascending
        self._tables = upload(padded), upload(starts)
        addresses = (table.data.ptr for table in self._tables)
        name = f"ByThreshold<{launch.format_name(dtype)}, {size}, {steps}>"
        return name, launch.words_argument(*addresses, len(cuts), lowest, shift)

    def pieces_for(self, rows: Rows) -> launch.Pieces | None:
        """The sorted groups, if there are groups and the rows cannot be counted as they lie."""
        groups = rows.groups
        if not isinstance(groups, CupyGrouping):
            return None
        # Sums of floats stay in registers where a block has one group, and would collide if not.
        has_integers = self._file == "count.cu" and rows.weights is None
        fits = len(groups.codes) * self._cells < 1 << 31
        is_direct = groups.dense_keys is not None and has_integers and fits
        return None if is_direct else groups.pieces_to_count

    def count(
        self,
        stream: Stream,
        rows: Rows,
        audit: int,
        table: int,
        pieces: launch.Pieces | None = None,
    ) -> None:
        """Add the rows to the audit and the table at these addresses."""
        if pieces is None and isinstance(rows.groups, CupyGrouping):
            self._count_by_key(stream, rows, rows.groups, audit, table)
            return
        kind = rows.labels.dtype, rows.weights and rows.weights.dtype, rows.positive
        kernel = self._kernels.get(kind)
        if kernel is None:
            kernel = launch.RowKernel(self._context, self._file, self._template, rows, self._hard)
            self._kernels[kind] = kernel
        kernel.launch(stream, rows, *self._arguments, audit, table, pieces=pieces)

    def _count_by_key(self, stream: Stream, rows: Rows, groups: CupyGrouping, *sums: int) -> None:
        binner, each = self._arguments
        if self._template == _AT_THRESHOLD:
            binner = launch.words_argument(int(binner), 0 if each is None else each.data.ptr)
        template = f"count_by_key<{{}}, {groups.format}, {self._binner}>"
        kernel = launch.RowKernel(self._context, self._file, template, rows, self._hard)
        kernel.launch(stream, rows, binner, self._cells, groups.dense_keys, *sums)


def _buckets(ascending: Array) -> tuple[int, int, Array]:
    """Cut the range of the keys into even buckets: its start, the shift, and each one's first cut.

    The end buckets take all beyond them. They are left to hold the outermost cuts, which are often
    far from the rest: as a key, 0.0 is further from 0.005 than 0.005 is from 1e30.
    """
    inner = ascending[1:-1].tolist() or [0]
    shift = ((inner[-1] - inner[0]) // (_BUCKETS - 3)).bit_length()
    lowest = max(inner[0] - (1 << shift), 0)
    buckets = np.minimum((np.maximum(ascending, lowest) - lowest) >> shift, _BUCKETS - 1)
    starts = buckets.astype(np.int64).searchsorted(np.arange(_BUCKETS))
    return lowest, shift, starts.astype(np.uint32)
