"""Launching count.cu."""

from typing import Any

import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.cuda import launch
from gpumetrics._backends.cuda.places import Place, Stream, upload
from gpumetrics._backends.protocol import Bins, Rows, table_shape
from gpumetrics._metrics.arrays import Array


class Counter:
    """Counts scores of one type into some bins. Make it inside the place; use it anywhere."""

    def __init__(self, place: Place, bins: Bins, dtype: np.dtype) -> None:
        self._place = place
        self._hard = bins is None
        self._kernels: dict[str, launch.Kernel] = {}
        self._arguments: tuple[Any, ...]
        score = launch.format_name(dtype)
        cells = int(np.prod(table_shape((), bins)))
        if isinstance(bins, np.dtype):
            self._template = f"count_in_bins<{{}}, ByValue<{score}>>"
            self._arguments = launch.words_argument(0, 0), cells
            return
        cuts = np.zeros(1, np.uint8) if bins is None else keys.cut_keys(bins.cuts(dtype), dtype)
        if len(cuts) == 1 and cells == 4:
            self._template = "count_at_threshold<{}>"
            self._arguments = (launch.key_argument(cuts[0]),)
        else:
            depth = len(cuts).bit_length()
            self._tree = upload(
                _search_tree(cuts[::-1], depth, keys.UNSIGNED[max(dtype.itemsize, 4)])
            )
            self._template = f"count_in_bins<{{}}, ByThreshold<{score}, {depth}>>"
            self._arguments = launch.words_argument(self._tree.data.ptr, len(cuts)), cells

    def count(self, stream: Stream, rows: Rows, audit: Array, table: Array) -> None:
        reader = launch.reader_name(rows, self._hard)
        if reader not in self._kernels:
            name = self._template.format(reader)
            self._kernels[reader] = launch.kernel(self._place, "count.cu", name)
        self._kernels[reader].over_tiles(
            stream,
            rows.scores.shape,
            launch.rows_argument(rows, self._hard),
            *self._arguments,
            audit,
            table,
        )


def _search_tree(ascending: Array, depth: int, dtype: np.dtype) -> Array:
    """A full binary tree in breadth-first order from index 1, padded with the highest key."""
    padded = np.full(1 << depth, np.iinfo(dtype).max, dtype)
    padded[: len(ascending)] = ascending
    steps = (1 << level for level in reversed(range(depth)))
    return np.concatenate([padded[-1:], *(padded[step - 1 :: 2 * step] for step in steps)])
