"""Ranking on the GPU: pack, one keys-only radix sort, and scan.cu."""

import cupy
import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.audit import Audit
from gpumetrics._backends.cuda import launch
from gpumetrics._backends.cuda.audit import AUDIT_WORDS, decode_audit
from gpumetrics._backends.cuda.places import Place
from gpumetrics._backends.protocol import Rows
from gpumetrics._metrics import areas
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.curve import Curve

# As in scan.cu and sorted.cuh.
_SCAN_THREADS = 512
_SHORTEST_TILE = 8 * _SCAN_THREADS
_SPARE_WORDS = 32
_SHARE_WORDS = 5

FUSED_AREAS: dict[areas.Area, str] = {areas.ROC: "FoldRoc", areas.PRECISION: "FoldPrecision"}

# One zeroed buffer holds the audit, then the two sides' sizes, then a fold's output.
_SIDES, _FOLD, _WORDS = AUDIT_WORDS + 1, AUDIT_WORDS + 3, AUDIT_WORDS + 7

_SORT_CHECKS_MEMORY = tuple(map(int, cupy.__version__.split(".")[:2])) >= (14, 2)


class Ranking:
    """One task's rows of 32-bit or 64-bit scores, sorted. It lives inside the place's scope."""

    def __init__(self, place: Place, rows: Rows, audit: Audit) -> None:
        self._place = place
        self._stream = cupy.cuda.get_current_stream()
        self._dtype = rows.scores.dtype
        self._state = cupy.zeros(_WORDS, np.int64)
        self._mass: np.dtype
        if rows.weights is None:
            self._mass, self._mass_name = np.dtype(np.int64), "u64"
            self._sort_labelled(rows, audit)
        else:
            self._mass, self._mass_name = np.dtype(np.float64), "double"
            self._sort_weighted(rows, audit)

        tiles = -(-self._length // _SHORTEST_TILE)
        self._grid = (max(1, min(tiles, 2 * place.processors, _SCAN_THREADS)),)
        self._shares = cupy.empty((*self._grid, _SHARE_WORDS), np.int64)
        self._scan(f"summarize<{self._sorted_name}>")

    def area(self, area: areas.Area) -> float:
        self._walk(f"{FUSED_AREAS[area]}<{self._mass_name}>", self._state.data.ptr + 8 * _FOLD)
        high, low, *classes = self._state.get()[_FOLD:].view(self._mass).tolist()
        totals = areas.Totals(*classes)
        return area.value(lambda: [areas.PRECISION.join_limbs(high, low, totals)], totals)

    def curve(self) -> Curve:
        points = int(self._shares.get()[:, -1].sum())
        thresholds = cupy.empty(points, self._dtype)
        tp, fp = cupy.empty(points + 1, self._mass), cupy.empty(points + 1, self._mass)
        self._walk(
            f"WriteCurve<{self._mass_name}, {launch.format_name(self._dtype)}>",
            launch.words_argument(thresholds.data.ptr, tp.data.ptr, fp.data.ptr),
        )
        return Curve(thresholds, tp, fp, self._place.scope)

    def _sort_labelled(self, rows: Rows, audit: Audit) -> None:
        length = rows.scores.shape[0]
        packed = cupy.empty(length + _SPARE_WORDS, keys.UNSIGNED[self._dtype.itemsize])
        sides = self._state.data.ptr + 8 * _SIDES
        self._read(rows, "pack.cu", "pack_rows", self._state, sides, packed)
        state = self._state.get()
        front, back = state[_SIDES:_FOLD].tolist()
        self._length = front + back
        keys.close_gap(packed[:length], front, back)
        _sort(packed[:front])
        _sort(packed[front : self._length])
        audit.add(decode_audit(state))  # while the GPU sorts

        self._buffers: tuple[Array, ...] = (packed,)
        self._sorted_name = f"LabelledRows<u{8 * self._dtype.itemsize}>"
        self._sorted = launch.words_argument(packed.data.ptr, front, self._length)

    def _sort_weighted(self, rows: Rows, audit: Audit) -> None:
        length = rows.scores.shape[0]
        words, masses = cupy.empty(length, np.uint64), cupy.empty(length, np.float64)
        numbered = self._dtype.itemsize == 4 and length <= 1 << 32
        self._read(rows, "rewrite.cu", "weigh_rows", int(numbered), self._state, words, masses)
        if numbered:
            _sort(words)
            masses = masses.take((words & 0xFFFFFFFF).view(np.int64))
            words >>= 32
        else:
            _reserve(3 * words.nbytes)
            order = words.argsort()
            words, masses = words.take(order), masses.take(order)
        if not masses.all():
            kept = masses.nonzero()[0]
            words, masses = words.take(kept), masses.take(kept)
        audit.add(decode_audit(self._state.get()))

        self._length = len(words)
        self._buffers = words, masses
        self._sorted_name = "WeightedRows"
        self._sorted = launch.words_argument(words.data.ptr, masses.data.ptr, self._length)

    def _read(self, rows: Rows, file: str, template: str, *arguments: object) -> None:
        kernel = launch.kernel(self._place, file, f"{template}<{launch.reader_name(rows)}>")
        kernel.over_tiles(self._stream, rows.scores.shape, launch.rows_argument(rows), *arguments)

    def _walk(self, visitor: str, output: object) -> None:
        self._scan(f"walk<{self._sorted_name}, {visitor}>", output)

    def _scan(self, name: str, *arguments: object) -> None:
        kernel = launch.kernel(self._place, "scan.cu", name, _SCAN_THREADS)
        kernel.launch(self._stream, self._grid, self._sorted, self._shares, *arguments)


def _sort(words: Array) -> None:
    if len(words) > 1:
        _reserve(words.nbytes)
        words.sort()


def _reserve(size: int) -> None:
    """Raise now if a sort's workspace will not fit: before 14.2, CuPy sorts on without one."""
    if not _SORT_CHECKS_MEMORY:
        cupy.empty(size + size // 4 + (1 << 20), np.uint8)
