"""The backend protocol on NumPy arrays."""

from contextlib import nullcontext
from itertools import accumulate

import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.audit import Audit
from gpumetrics._backends.cpu import segments
from gpumetrics._backends.cpu.accumulator import NumpyAccumulator
from gpumetrics._backends.cpu.grouping import NumpyGrouping
from gpumetrics._backends.cpu.keying import widened
from gpumetrics._backends.cpu.presorted import direction, rank_presorted
from gpumetrics._backends.cpu.ranking import SortedRows
from gpumetrics._backends.cpu.screening import lies_by_row, rows_to_copy, screen
from gpumetrics._backends.cpu.segment_counting import count_into
from gpumetrics._backends.cpu.segments import Fields, SegmentBlock, map_segments
from gpumetrics._backends.cpu.short import short_area, short_areas, short_curve, short_curves
from gpumetrics._backends.cpu.small import small_area, small_curve
from gpumetrics._backends.cpu.tallying import has_few_values, sample_of, tallied_curve
from gpumetrics._backends.cpu.unweighted import rank_unweighted
from gpumetrics._backends.cpu.weighted import rank_weighted
from gpumetrics._backends.histogram import Histogram, curve_from_table
from gpumetrics._backends.protocol import Column, Rows
from gpumetrics._metrics.areas import Area
from gpumetrics._metrics.arrays import Array, Value, to_host
from gpumetrics._metrics.bins import Bins
from gpumetrics._metrics.search import BestPoints, search
from gpumetrics._metrics.stored_curve import StoredCurve
from gpumetrics._metrics.thresholds import Thresholds
from gpumetrics._metrics.tuning import Goal
from gpumetrics._threads import keep_freed_memory, parallel_map, threads_for

DECISION_BLOCK = 1 << 18
# Up to this many unweighted rows, keys and blocks cost more than they save.
SMALL = 3000
# From this many, a histogram of 16-bit scores is quicker than a sort.
FEWEST_FOR_HISTOGRAM = 1 << 14
# Up to this many, rows that are in order are sorted about as soon as they are read.
MODERATE = 1 << 16


class NumpyBackend:
    device: int | None = None
    most_cells = 1 << 24

    def binarize(self, scores: Array, thresholds: Thresholds, audit: Audit) -> Array:
        cuts = thresholds.cuts(scores.dtype)
        flat = scores.reshape(-1)
        decisions = np.zeros((len(flat), len(thresholds.values)), bool)
        for start in range(0, len(flat), DECISION_BLOCK):
            places = slice(start, start + DECISION_BLOCK)
            block = widened(flat[places])
            if block.dtype.kind == "f":
                audit.missing_scores += int(np.count_nonzero(np.isnan(block)))
            np.greater_equal(block[:, None], cuts, out=decisions[places, : len(cuts)])
        return thresholds.in_given_order(decisions.reshape(*scores.shape, decisions.shape[1]))

    def count(self, rows: Rows, bins: Bins, audit: Audit) -> Array:
        table = bins.empty_table(rows.segments, rows.weights is not None)
        count_into(table, rows, bins, audit)
        return table

    def areas(self, rows: Rows, area: Area, audit: Audit) -> Value:
        if not rows.segments:
            if _is_small(rows):
                return small_area(screen(rows, audit), area)
            curve = self._unless_short(rows, audit)
            return short_area(screen(rows, audit), area) if curve is None else curve.area(area)

        def of_short(block: SegmentBlock) -> Fields:
            return (short_areas(block, area),)

        def of_long(segment: Rows, found: Audit) -> Fields:
            return (np.array([self.areas(segment, area, found)]),)

        return map_segments(rows, audit, of_short, of_long)[0]

    def best_points(self, rows: Rows, goal: Goal, midpoint: bool, audit: Audit) -> BestPoints:
        def of_short(block: SegmentBlock) -> BestPoints:
            return search(short_curves(block), goal, midpoint)

        def of_long(segment: Rows, found: Audit) -> BestPoints:
            return self.windowed_curve(segment, found).best(goal, midpoint)

        if not rows.segments:
            return of_long(rows, audit)
        return BestPoints(*map_segments(rows, audit, of_short, of_long, not goal.calls_user_code))

    def curve(self, rows: Rows, audit: Audit) -> StoredCurve:
        return self.windowed_curve(rows, audit).whole()

    def windowed_curve(self, rows: Rows, audit: Audit) -> StoredCurve | SortedRows:
        if _is_small(rows):
            return small_curve(screen(rows, audit))
        curve = self._unless_short(rows, audit)
        return short_curve(screen(rows, audit)) if curve is None else curve

    def _unless_short(self, rows: Rows, audit: Audit) -> StoredCurve | SortedRows | None:
        """One task's curve, or None if its rows are best sorted whole, as a short segment's are."""
        scores, length = rows.scores, len(rows.scores)
        keep_freed_memory()
        is_short = length <= segments.longest_short(rows)
        if keys.is_narrow(scores.dtype) and (length > FEWEST_FOR_HISTOGRAM or not is_short):
            return curve_from_table(self.count(rows, Histogram(scores.dtype), audit), scores.dtype)
        sample = sample_of(scores)
        if has_few_values(sample):
            return tallied_curve(rows, audit)
        if sign := (length > MODERATE or not is_short) and direction(scores, sample):
            return rank_presorted(rows, audit, sign)
        if is_short:
            return None
        return (rank_unweighted if rows.weights is None else rank_weighted)(rows, audit)

    def group(self, codes: Column, counting: bool = False) -> NumpyGrouping:
        return NumpyGrouping(to_host(codes), counting)

    def readable(self, rows: Rows) -> Rows:
        return rows.map(to_host)

    def array(self, column: Column, wait: bool = True) -> Array:
        return to_host(column)

    def accumulator(self) -> NumpyAccumulator:
        return NumpyAccumulator()

    def scope(self, wait: bool = True) -> nullcontext[None]:
        return nullcontext()

    def bring(self, array: Array) -> Array:
        return to_host(array)

    def joined(self, arrays: list[Array]) -> Array:
        if len(arrays) == 1:
            return arrays[0]
        if not any(map(lies_by_row, arrays)):
            return np.concatenate(arrays, axis=-1)
        # Each task's rows are brought together once, here, and not for each result.
        tasks, step = len(arrays[0]), rows_to_copy(len(arrays[0]))
        parts = [a[:, row : row + step] for a in arrays for row in range(0, a.shape[1], step)]
        bounds = list(accumulate((part.shape[1] for part in parts), initial=0))
        joined = np.empty((tasks, bounds[-1]), np.result_type(*arrays))

        def copy(part: int) -> None:
            joined[:, bounds[part] : bounds[part + 1]] = parts[part]

        parallel_map(copy, range(len(parts)), threads_for(joined.size))
        return joined


def _is_small(rows: Rows) -> bool:
    """A short segment's weights must add up alone as they do in a block, and do in small.py."""
    return len(rows.scores) <= (SMALL if rows.weights is None else segments.SHORT_WEIGHTED)


NUMPY = NumpyBackend()
