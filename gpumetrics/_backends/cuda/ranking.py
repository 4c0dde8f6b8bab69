"""One long task, on the whole device: pack its rows, sort them with CuPy, and walk them."""

from typing import Any

import cupy
import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.audit import Audit
from gpumetrics._backends.cuda import folds, goals, launch
from gpumetrics._backends.cuda.audit import AUDIT_WORDS
from gpumetrics._backends.cuda.context import DeviceContext, Stream
from gpumetrics._backends.cuda.results import ResultBuffer
from gpumetrics._backends.cuda.segments import LONGEST
from gpumetrics._backends.cuda.sorting import argsort, sort
from gpumetrics._backends.protocol import Rows
from gpumetrics._metrics.areas import Area
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.search import BestPoints
from gpumetrics._metrics.stored_curve import StoredCurve
from gpumetrics._metrics.tuning import Goal

# Each block takes a share of the tiles. Up to LONGEST rows that is one tile, so that weights add up
# as they do in segments.cu.
_MOST_SHARES = 1024
# A thread loads its run of sorted rows whole.
_PADDING = launch.PER_THREAD
_SUMMARY_WORDS, _HIGHEST_WORDS = 5, 2
# The result buffer holds the audit, a count of rows for each side, and then each share's results.
_SIDES = AUDIT_WORDS
_RESULTS = _SIDES + 2


class SortedTask:
    """Make it, and call one of its methods, inside the context's scope."""

    def __init__(self, context: DeviceContext, stream: Stream, rows: Rows, audit: Audit) -> None:
        self._context = context
        self._stream = stream
        self._dtype, self._cells = rows.scores.dtype, rows.cell_dtype
        most_shares = max(1, min(-(-rows.scores.shape[0] // launch.TILE), _MOST_SHARES))
        words_each = goals.WORDS + _HIGHEST_WORDS + _SUMMARY_WORDS
        self._results = ResultBuffer(stream, _RESULTS + most_shares * words_each)
        if rows.weights is None:
            self._sort_labelled(rows, audit)
        else:
            self._sort_weighted(rows, audit)
        self._shares = max(1, min(-(-self._length // launch.TILE), _MOST_SHARES))
        self._summaries = _RESULTS + self._shares * (goals.WORDS + _HIGHEST_WORDS)
        self._walk(launch.kernel(context, "scan.cu", f"summarize<{self._layout}>"))

    def area(self, area: Area) -> float:
        kernel = launch.kernel(self._context, "scan.cu", f"fold_shares<{self._layout}>")
        self._walk(kernel, folds.argument(area), self._results.address(_RESULTS))
        shares = self._read_results(folds.WORDS).view(self._cells)
        # cumsum adds from left to right, as a single block does.
        with np.errstate(all="ignore"):
            whole = shares.cumsum(axis=0)[-1]
        whole[:2] = shares[0, :2]  # each share has the totals
        return area.finish(folds.decode_one(whole))

    def best(self, goal: Goal, midpoint: bool) -> BestPoints:
        wanted = goals.DeviceGoal(self._context, goal, self._dtype)
        highest = self._results.address(_RESULTS + self._shares * goals.WORDS)
        kernel = wanted.kernel(f"search_shares<{self._layout}>")
        for winners in (None, self._results.address(_RESULTS)):
            self._walk(kernel, wanted.argument, highest, winners)
        winner = goals.best_of_shares(self._read_results(goals.WORDS), goal, self._cells)
        return goals.decode(winner, goal, self._dtype, self._cells, midpoint)

    def curve(self) -> StoredCurve:
        words = self._results.read(self._summaries + self._shares * _SUMMARY_WORDS)
        points = int(words[self._summaries :].reshape(-1, _SUMMARY_WORDS)[:, -1].sum())
        thresholds = cupy.empty(points, self._dtype)
        tp, fp = cupy.empty(points + 1, self._cells), cupy.empty(points + 1, self._cells)
        name = f"write_curve<{self._layout}, {launch.format_name(self._dtype)}>"
        writer = launch.words_argument(thresholds.data.ptr, tp.data.ptr, fp.data.ptr)
        self._walk(launch.kernel(self._context, "scan.cu", name), writer)
        return StoredCurve(thresholds, tp, fp, self._context.scope)

    def _sort_labelled(self, rows: Rows, audit: Audit) -> None:
        length = rows.scores.shape[0]
        words = cupy.empty(length + _PADDING, keys.UNSIGNED[self._dtype.itemsize])
        front, back = self._read_rows(rows, audit, "pack.cu", "pack_rows<{}>", words)
        self._length = front + back
        if self._length < length:
            keys.close_gap(words[:length], front, back)
        for start, stop in ((0, front), (front, self._length)):
            sort(words, start, stop)
        self._lay_out(f"LabelledWords<u{8 * self._dtype.itemsize}>", words, front)

    def _sort_weighted(self, rows: Rows, audit: Audit) -> None:
        assert rows.weights is not None
        length = rows.scores.shape[0]
        payload = "ROW_NUMBER" if self._dtype.itemsize <= 4 and length < 1 << 32 else "NO_PAYLOAD"
        # Carrying the weight sorts ties by it, unlike segments.cu, so only longer tasks may.
        if payload == "ROW_NUMBER" and rows.weights.dtype == np.float32 and length > LONGEST:
            payload = "FLOAT32_WEIGHT"
        words = cupy.empty(length + _PADDING, np.uint64)
        weights = None if payload == "FLOAT32_WEIGHT" else cupy.empty(len(words), np.float64)
        template = f"key_rows<{{}}, {payload}>"
        self._length, _ = self._read_rows(rows, audit, "rewrite.cu", template, words, weights)
        if payload != "NO_PAYLOAD":
            sort(words, 0, length)
            self._lay_out("WeightedWords", words, weights)
            return
        assert weights is not None
        order = argsort(words[:length])
        if self._length < length:  # a real key may equal a dropped row's
            order = order.take(weights.take(order).nonzero()[0])
        order = cupy.concatenate([order, cupy.zeros(_PADDING, order.dtype)])
        words = words.take(order)
        self._lay_out("KeysAndValues<u64, double>", words, weights.take(order))

    def _lay_out(self, layout: str, *fields: Any) -> None:
        """Name a struct of sorted.cuh, and give its fields but for the last, the length."""
        self._layout, self._buffers = layout, fields
        words = (f.data.ptr if isinstance(f, cupy.ndarray) else f or 0 for f in fields)
        self._sorted = launch.words_argument(*words, self._length)

    def _read_rows(
        self, rows: Rows, audit: Audit, file: str, template: str, *buffers: Array
    ) -> list[int]:
        """Run a kernel over the rows, and wait for its two counts of them."""
        results, kernel = self._results, launch.RowKernel(self._context, file, template, rows)
        kernel.launch(self._stream, rows, results.address(), results.address(_SIDES), *buffers)
        return results.read_audited(_RESULTS, audit).tolist()

    def _walk(self, kernel: launch.Kernel, *arguments: object) -> None:
        summaries = self._results.address(self._summaries)
        kernel.launch(self._stream, (self._shares,), self._sorted, summaries, *arguments)

    def _read_results(self, words_each: int) -> Array:
        words = self._results.read(_RESULTS + self._shares * words_each)
        return words[_RESULTS:].reshape(-1, words_each)
