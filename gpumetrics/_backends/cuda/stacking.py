"""The curves of many short tasks at once: one sort of all rows, then a block for each task."""

import cupy
import numpy as np

from gpumetrics._backends import keys
from gpumetrics._backends.audit import Audit
from gpumetrics._backends.cuda import launch
from gpumetrics._backends.cuda.audit import AUDIT_WORDS, decode_audit
from gpumetrics._backends.cuda.mailbox import Mailbox
from gpumetrics._backends.cuda.places import Place, Stream
from gpumetrics._backends.cuda.ranking import SCAN_THREADS, SPARE_WORDS
from gpumetrics._backends.cuda.sorting import argsort, sort
from gpumetrics._backends.protocol import Rows
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.stack import CurveStack
from gpumetrics._metrics.tuning import pick


def stack_curves(place: Place, stream: Stream, rows: Rows, audit: Audit) -> CurveStack:
    (tasks, length), dtype = rows.scores.shape, rows.scores.dtype
    pitch = -(-length // 8) * 8  # as in rewrite.cu
    size = tasks * pitch
    packs_task = rows.weights is None and dtype.itemsize <= 4
    words = cupy.empty(size + SPARE_WORDS, np.uint64)
    masses = None if packs_task else cupy.empty(size, np.float64)
    mailbox = Mailbox(stream, AUDIT_WORDS + tasks)
    kept = mailbox.address(AUDIT_WORDS)
    template = f"key_rows<{{}}, {'TASK_AND_LABEL' if packs_task else 'NO_PAYLOAD'}>"
    keying = launch.RowKernel(place, "rewrite.cu", template, rows)
    keying.launch(stream, rows, mailbox.address(), kept, words, masses)

    if masses is None:
        sort(words, 0, size)
        source, mass = "LabelledRows<u64>", np.int64
        everything = launch.words_argument(words.data.ptr, 0, 0)
    else:
        order = argsort(words[:size])
        order = order.take(argsort((order // pitch).astype(np.uint32)))
        words, masses = words.take(order), masses.take(order)
        source, mass = "WeightedRows<0>", np.float64  # type: ignore[assignment]
        everything = launch.words_argument(words.data.ptr, masses.data.ptr, 0)

    bits = cupy.empty((tasks, pitch), keys.UNSIGNED[dtype.itemsize])
    tp, fp = (cupy.empty((tasks, pitch + 1), mass) for _ in range(2))
    name = f"stack_curves<{source}, {launch.format_name(dtype)}>"
    output = launch.words_argument(bits.data.ptr, tp.data.ptr, fp.data.ptr)
    scan = launch.kernel(place, "scan.cu", name, SCAN_THREADS)
    scan.launch(stream, (tasks,), everything, pitch, kept, output)
    audit.add(decode_audit(mailbox.read(AUDIT_WORDS)))
    if masses is not None and rows.weights is None:
        tp, fp = tp.astype(np.int64), fp.astype(np.int64)

    def scores_at(at: Array) -> Array:
        return keys.widen(pick(bits, cupy.asarray(at)).get()[:, 0].view(dtype))

    return CurveStack(tp, fp, scores_at)
