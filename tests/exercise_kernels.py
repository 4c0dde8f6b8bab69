"""Runs every kernel on a GPU, for compute-sanitizer, and checks the results against NumPy."""

import sys

import cupy
import numpy as np

import gpumetrics as gm
from gpumetrics._backends.cuda import ranking
from gpumetrics._backends.cuda.context import context_for
from tests.support import BFLOAT16, model


def results(y, s, options):
    meter = gm.CurveMeter()
    for _ in range(2):
        meter.update(y, s, **options)
    groups = np.arange(len(y)) % 100 // 33
    uneven = np.log2(np.arange(len(y)) + 1).astype(int)
    by_key = gm.ConfusionMeter()
    for keys in (uneven, 3 * groups):
        by_key.update(y, y, groups=keys, **options)
    points = gm.best_threshold(y, s, "accuracy", groups=groups, **options)
    return [
        gm.confusion(y, s, points, groups=groups, **options).tp.sum(),
        gm.confusion(y, s, [0, 1], groups=2 * uneven, **options).tp.sum(),
        by_key.compute().tp.sum(),
        gm.confusion(y, s, 0, **options).mcc,
        gm.confusion(y, y, **options).tp,
        gm.confusion(y, s, np.linspace(-2, 2, 200), **options).tp.sum(),
        gm.confusion(y, s, np.linspace(-2, 2, 9000), **options).tp.sum(),
        gm.roc_auc(y, s, **options),
        np.nansum(gm.roc_auc(y, s, groups=uneven, **options)),
        gm.best_threshold(y, s, "accuracy", **options).value,
        gm.average_precision(y, s, **options),
        meter.compute().roc_auc,
        gm.calibration(y, s, from_logits=True, **options).ece,
        sum(gm.binarize(s, 0).tolist()),
    ]


def main():
    cupy.cuda.set_allocator(None)  # inside a pool, a stray access would still be in bounds
    # As on a device with one processor, blocks loop over several tiles of even these few rows.
    context_for("cupy", 0).processors = 1
    ranking._MOST_SHARES, ranking.LONGEST = 3, 40_000
    types = [
        (np.float32, None),
        (BFLOAT16, None),
        (np.float64, None),
        (np.float32, np.float32),
        (np.float32, np.float64),
        (np.float64, np.float64),
    ]
    for dtype, weight_dtype in types[:1] if "--quick" in sys.argv else types:
        for rows, view in [
            (45_001, np.s_[:]),
            (8192, np.s_[:]),
            (9001, np.s_[1::2]),
            (1, np.s_[:]),
        ]:
            labels, scores = model(rows, dtype=dtype)
            extra = {"where": np.arange(rows) % 7 != 1} if rows % 2 else {}
            extra |= (
                {"sample_weight": (np.arange(rows) % 3 + 1).astype(weight_dtype)}
                if weight_dtype
                else {}
            )
            on_gpu, on_cpu = (
                results(
                    move(labels.astype(np.int8))[view],
                    move(scores)[view],
                    {name: move(column)[view] for name, column in extra.items()},
                )
                for move in (cupy.asarray, np.asarray)
            )
            np.testing.assert_allclose(on_gpu, on_cpu, rtol=1e-12)
    print("every kernel agrees with NumPy")


if __name__ == "__main__":
    main()
