"""A meter's updates on the GPU: one launch each, on the caller's stream, with no wait."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import cupy
import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.audit import Audit
from gpumetrics._backends.cuda import launch
from gpumetrics._backends.cuda.arrays import CupyArray
from gpumetrics._backends.cuda.audit import AUDIT_WORDS, decode_audit
from gpumetrics._backends.cuda.context import DeviceContext, Stream, mark
from gpumetrics._backends.cuda.counting import Counter
from gpumetrics._backends.histogram import Histogram
from gpumetrics._backends.protocol import Column, Rows, StoredRows
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.bins import Bins

_MIXED_PRECISION = np.dtype(np.float32), np.dtype(np.float16), keys.BFLOAT16
_current_device = cupy.cuda.runtime.getDevice


class CupyAccumulator:
    most_histograms = 32

    def __init__(self, context: DeviceContext) -> None:
        self._context = context
        self._last_stream = context.stream()
        self._counters: dict[np.dtype, Counter] = {}
        self._audit = self.zeros((AUDIT_WORDS,), np.int64)
        self._audit_address = self._audit.data.ptr

    def zeros(self, shape: tuple[int, ...], dtype: Any, like: Column = None) -> Array:
        with self._preparing():
            return cupy.zeros(shape, dtype)

    def count(self, rows: Rows, bins: Bins, table: Array) -> None:
        counter = self._counters.get(rows.scores.dtype) or self._counter(bins, rows.scores.dtype)
        self._submit(counter.count, rows, self._audit_address, table.data.ptr)

    def store(self, rows: Rows, into: StoredRows, offset: int, hard: bool = False) -> None:
        self._refuse_capture(
            "A meter with groups, and a CurveMeter of 32-bit or 64-bit scores or of more than 32 "
            "tasks, grows. So a CUDA graph cannot replay its update. Call it outside the graph."
        )
        self._submit(self._store, rows, into, offset, hard)

    def copy(self, column: Column, into: Array) -> None:
        self._stream()
        self._context.run(
            lambda _, rows: cupy.copyto(into, rows.scores.as_cupy()), Rows(None, column), wait=False
        )

    def fold(self, pieces: list[StoredRows], bins: Histogram, table: Array) -> Array:
        dtype = bins.scores
        counter, device = (
            self._counters.get(dtype) or self._counter(bins, dtype),
            self._context.device,
        )
        with self._preparing():
            for number, piece in enumerate(pieces):
                columns = piece.classes == 1, piece.scores, piece.weights, piece.classes >= 0
                rows = Rows(*columns).map(lambda column: CupyArray(column, column.dtype, device))
                rows.scores = rows.scores.view(dtype)
                if number == 0:
                    shape, mass = rows.tasks + bins.shape, rows.cell_dtype
                    table = cupy.zeros(shape, mass) if table is None else table.copy()
                counter.count(self._stream(), rows, self._audit_address, table.data.ptr)
        return table

    @contextmanager
    def settled(self) -> Iterator[None]:
        self._stream()
        with self._context.scope(wait=False):
            if self._counters:  # a graph can only count, and may have been replayed on any stream
                cupy.cuda.runtime.deviceSynchronize()
            yield

    def audit(self) -> Audit:
        pinned = cupy.cuda.alloc_pinned_memory(self._audit.nbytes)  # other memory takes two waits
        return decode_audit(self._audit.get(out=np.frombuffer(pinned, np.int64, AUDIT_WORDS)))

    def clear(self, tables: Iterable[Array]) -> None:
        with self.settled(), self._context.scope():
            for array in (self._audit, *tables):
                array.fill(0)

    def _counter(self, bins: Bins, dtype: np.dtype) -> Counter:
        # Autocast may change the type between batches, and later updates must not allocate.
        mixable = not isinstance(bins, Histogram) and dtype in _MIXED_PRECISION
        with self._preparing():
            for each in _MIXED_PRECISION if mixable else (dtype,):
                self._counters[each] = Counter(self._context, bins, each)
        return self._counters[dtype]

    def _stream(self) -> Stream:
        """The caller's stream, ordered after whichever this meter used before."""
        stream = self._context.stream()
        if stream.ptr != self._last_stream.ptr and not stream.is_capturing():
            with cupy.cuda.Device(self._context.device):
                stream.wait_event(mark(self._last_stream))
            self._last_stream = stream
        return stream

    def _submit(self, work: Callable[..., None], rows: Rows, *arguments: Any) -> None:
        context = self._context
        if not context.owns(rows):
            self._refuse_capture(
                "In a CUDA graph, all of an update's arrays must be on one GPU and from one "
                "framework. Move the labels, weights and where beside the scores."
            )
        elif _current_device() == context.device:
            work(self._stream(), rows, *arguments)
            return
        self._stream()
        context.run(work, rows, *arguments, wait=False)

    def _store(self, stream: Stream, rows: Rows, into: StoredRows, offset: int, hard: bool) -> None:
        launch.RowKernel(self._context, "rewrite.cu", "store_rows<{}>", rows, hard).launch(
            stream,
            rows,
            offset,
            into.classes.shape[-1],
            self._audit,
            into.classes,
            into.scores,
            into.weights,
        )

    @contextmanager
    def _preparing(self) -> Iterator[None]:
        self._refuse_capture(
            "This update has to allocate, which a CUDA graph cannot replay. Make one like it "
            "before capturing, then call reset()."
        )
        self._stream()
        with self._context.scope(wait=False):
            yield

    def _refuse_capture(self, message: str) -> None:
        if self._context.stream().is_capturing():
            raise RuntimeError(message)
