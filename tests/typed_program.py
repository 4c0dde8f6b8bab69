"""What a user's type checker infers. CI checks this against the installed package."""

from typing import Any, assert_type, cast

import numpy as np

import gpumetrics as gm
from gpumetrics.sklearn import f1_score, roc_auc_score

Array = np.ndarray[Any, np.dtype[Any]]
y, s, site = np.array([0, 1, 0, 1]), np.array([0.1, 0.9, 0.6, 0.4]), [1, 1, 2, 2]
models = np.stack([s, -s])

assert_type(gm.roc_auc(y, s, max_fpr=0.5, sample_weight=s), float)
assert_type(gm.roc_auc(y, models, axis=1), Array)
assert_type(gm.roc_auc(y, s, groups=site), Array)
assert_type(gm.roc_auc(y, s, groups=site, average="rows"), float)
assert_type(gm.average_precision(y, models, axis=1, average="macro"), float)

counts = gm.confusion(y, s, 0.5)
assert_type(counts.mcc, float)
assert_type((counts + counts).recall, float)
assert_type(gm.Counts(tp=1, fp=2, fn=3, tn=4).f1, float)
assert_type(gm.confusion(y, s, [0.3, 0.5]).tp, Array)
assert_type(gm.confusion(y, s, 0.5, groups=site).average("f1"), float)

point = gm.best_threshold(y, s, "f1", at_least={"recall": 0.5})
assert_type(point.threshold, float)
assert_type(point.feasible, bool)
assert_type(gm.confusion(y, s, point).ppv, float)
assert_type(gm.best_threshold(y, models, axis=1).counts.mcc, Array)
assert_type(gm.curve(y, s).at(0.5).fpr, float)
assert_type(gm.calibration(y, s).brier, float)

assert_type(gm.ConfusionMeter(0.5).compute().mcc, float)
assert_type(gm.ConfusionMeter(0.5, axis=0).compute().mcc, Array)
assert_type(gm.CurveMeter().compute(), gm.Curve)
assert_type(gm.CurveMeter(axis=0).compute(), gm.Curves)
assert_type(gm.curve(y, s, groups=site).roc_auc, Array)
assert_type(gm.curve(y, models, axis=1).average("roc_auc", "rows"), float)
assert_type(gm.curve(y, s).top(2).precision, float)
by_site = gm.CurveMeter()
by_site.update(y, s, groups=site)
assert_type(cast(gm.Curves, by_site.compute()).at(0.5).net_benefit(0.1), Array)
assert_type(gm.CalibrationMeter(bins=5).compute().ece, float)

assert_type(gm.interval(y, s).low, float)
assert_type(gm.interval(y, s, groups=site).low, Array)
assert_type(gm.report(y, s), gm.Report)
assert_type(f1_score(y, y), float)
assert_type(roc_auc_score(y, s), float)


def mistakes(table: gm.Counts) -> None:
    """In strict mode, an `ignore` that has nothing to ignore is an error."""
    gm.roc_auk(y, s)  # type: ignore[attr-defined]
    gm.roc_auc(y, s, weights=s)  # type: ignore[call-overload]
    print(table.mmc)  # type: ignore[attr-defined]
