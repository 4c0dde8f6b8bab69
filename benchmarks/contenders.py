"""How each library does each job.

A contender is a function of one form of `Data`, and returns numbers to compare. It imports its
library when first called, so that an absent one can be skipped by name.
"""

from collections import defaultdict
from dataclasses import dataclass
from importlib import import_module

import numpy as np
import torch

import gpumetrics as gm

OURS = "gpumetrics"
BASELINE = "plain CuPy"
THRESHOLDS = np.linspace(0, 1, 200, dtype=np.float32)


@dataclass
class Contender:
    library: str
    form: str
    run: object
    takes_weights: bool


JOBS = defaultdict(list)


class Lazy:
    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        setattr(self, name, getattr(import_module(self._module), name))
        return getattr(self, name)


sklearn = Lazy("sklearn.metrics")
torchmetrics = Lazy("torchmetrics.functional.classification")
torcheval = Lazy("torcheval.metrics.functional")
rapidstats = Lazy("rapidstats.metrics")
scors = Lazy("scors")
cupy = Lazy("cupy")

FORMS = {
    OURS: "native",
    "scikit-learn": "numpy",
    "torchmetrics": "torch",
    "torcheval": "torch_int64",  # it refuses bool labels
    "rapidstats": "polars",
    "scors": "numpy",
    "Polars": "polars",
    BASELINE: "cupy",
}


def job(name, runs, form=None, unweighted=("torchmetrics",)):
    for library, run in runs.items():
        JOBS[name].append(
            Contender(library, form or FORMS[library], run, library not in unweighted)
        )


def mcc(tp, fp, fn, tn):
    return (tp * tn - fp * fn) / ((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)) ** 0.5


def matrix_mcc(matrix):
    (tn, fp), (fn, tp) = matrix.tolist()
    return mcc(tp, fp, fn, tn)


def plain_curve(y, s):
    """The usual way: argsort, gather and cumsum."""
    order = cupy.argsort(-s)
    s, tp = s[order], cupy.cumsum(y[order], dtype=float)
    ends = cupy.append(cupy.flatnonzero(s[1:] != s[:-1]), len(s) - 1)
    return cupy.append(0, tp[ends]), cupy.append(0, ends + 1 - tp[ends])


def plain_roc_auc(y, s, w):
    tp, fp = plain_curve(y, s)
    return float((cupy.diff(fp) * (tp[1:] + tp[:-1])).sum() / (2 * tp[-1] * fp[-1]))


def plain_average_precision(y, s, w):
    tp, fp = plain_curve(y, s)
    return float((cupy.diff(tp) * tp[1:] / (tp[1:] + fp[1:])).sum() / tp[-1])


def plain_mcc(y, s, w):
    flagged = s >= 0.5
    tp, flags, positives = (int(cupy.count_nonzero(x)) for x in (y & flagged, flagged, y))
    return mcc(tp, flags - tp, positives - tp, len(y) - flags - positives + tp)


def plain_recalls(y, s, w):
    bins = cupy.searchsorted(cupy.asarray(THRESHOLDS), s, "right")
    positives = cupy.bincount(2 * bins + y, minlength=402)[1::2].get()
    return (1 - positives.cumsum()[:-1] / positives.sum()).mean()


def sklearn_recalls(y, s, w):
    *_, tp, thresholds = sklearn.confusion_matrix_at_thresholds(y, s)
    return (np.append(0, tp)[np.searchsorted(-thresholds, -THRESHOLDS, "right")] / tp[-1]).mean()


def sklearn_best_mcc(y, s, w):
    tn, fp, fn, tp, _ = sklearn.confusion_matrix_at_thresholds(y, s)
    return mcc(tp[:-1], fp[:-1], fn[:-1], tn[:-1]).max()


def torchmetrics_best_mcc(y, s, w):
    fpr, tpr, _ = torchmetrics.binary_roc(s, y, validate_args=False)
    positive = y.float().mean()
    cells = tpr * positive, fpr * (1 - positive), (1 - tpr) * positive, (1 - fpr) * (1 - positive)
    return mcc(*cells).nan_to_num(0, 0).max().item()


def tensor_thresholds(s):
    return torch.from_numpy(THRESHOLDS).to(s.device)


job(
    "mcc",
    {
        OURS: lambda y, s, w: gm.confusion(y, s, 0.5).mcc,
        "scikit-learn": lambda y, s, w: sklearn.matthews_corrcoef(y, s >= 0.5),
        "torchmetrics": lambda y, s, w: matrix_mcc(
            torchmetrics.binary_confusion_matrix(s, y, validate_args=False)
        ),
        "torcheval": lambda y, s, w: matrix_mcc(torcheval.binary_confusion_matrix(s, y)),
        "rapidstats": lambda y, s, w: rapidstats.confusion_matrix(y, s >= 0.5).mcc,
        BASELINE: plain_mcc,
    },
)
job(
    "roc_auc",
    {
        OURS: lambda y, s, w: gm.roc_auc(y, s, sample_weight=w),
        "scikit-learn": lambda y, s, w: sklearn.roc_auc_score(y, s, sample_weight=w),
        "torchmetrics": lambda y, s, w: torchmetrics.binary_auroc(s, y, validate_args=False).item(),
        "torcheval": lambda y, s, w: torcheval.binary_auroc(s, y, weight=w).item(),
        "rapidstats": lambda y, s, w: rapidstats.roc_auc(y, s, w),
        # It needs weights of the scores' type, and truncating them would be another job.
        "scors": lambda y, s, w: scors.roc_auc(
            y, s if w is None else s.astype(w.dtype, copy=False), weights=w
        ),
        BASELINE: plain_roc_auc,
    },
    unweighted=("torchmetrics", BASELINE),
)
job(
    "average_precision",
    {
        OURS: lambda y, s, w: gm.average_precision(y, s),
        "scikit-learn": lambda y, s, w: sklearn.average_precision_score(y, s),
        "torchmetrics": lambda y, s, w: torchmetrics.binary_average_precision(
            s, y, validate_args=False
        ).item(),
        "torcheval": lambda y, s, w: torcheval.binary_auprc(s, y).item(),
        "rapidstats": lambda y, s, w: rapidstats.average_precision(y, s),
        "scors": lambda y, s, w: scors.average_precision(y, s),
        BASELINE: plain_average_precision,
    },
)
# The answer is the number of distinct scores. torcheval has no ROC curve, so it gives its PR curve.
CURVES = {
    "scikit-learn": lambda y, s, w: len(sklearn.roc_curve(y, s, drop_intermediate=False)[0]) - 1,
    "torchmetrics": lambda y, s, w: len(torchmetrics.binary_roc(s, y, validate_args=False)[0]) - 1,
    "torcheval": lambda y, s, w: len(torcheval.binary_precision_recall_curve(s, y)[2]),
    "rapidstats": lambda y, s, w: (
        len(rapidstats.confusion_matrix_at_thresholds(y, s, metrics=["tpr", "fpr"])) // 2
    ),
    BASELINE: lambda y, s, w: len(plain_curve(y, s)[0]) - 1,
}
job("curve", {OURS: lambda y, s, w: len(gm.curve(y, s))} | CURVES)
job("rates", {OURS: lambda y, s, w: len(gm.curve(y, s).roc()[0]) - 1} | CURVES)
# The answer is the mean recall over the thresholds.
job(
    "thresholds",
    {
        OURS: lambda y, s, w: gm.confusion(y, s, THRESHOLDS).recall.mean(),
        "scikit-learn": sklearn_recalls,
        "torchmetrics": lambda y, s, w: (
            torchmetrics.binary_roc(s, y, tensor_thresholds(s), validate_args=False)[1]
            .mean()
            .item()
        ),
        "torcheval": lambda y, s, w: (
            torcheval.binary_binned_precision_recall_curve(s, y, threshold=tensor_thresholds(s))[1][
                :-1
            ]
            .mean()
            .item()
        ),
        "rapidstats": lambda y, s, w: (
            rapidstats.confusion_matrix_at_thresholds(y, s, THRESHOLDS.tolist(), ["tpr"])["value"]
            .fill_null(0)
            .mean()
        ),
        BASELINE: plain_recalls,
    },
)
job(
    "best_mcc",
    {
        OURS: lambda y, s, w: gm.best_threshold(y, s, "mcc").value,
        "scikit-learn": sklearn_best_mcc,
        "torchmetrics": torchmetrics_best_mcc,
        "rapidstats": lambda y, s, w: rapidstats.confusion_matrix_at_thresholds(
            y, s, metrics=["mcc"]
        )["value"].max(),
    },
)
