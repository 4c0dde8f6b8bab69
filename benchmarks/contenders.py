"""How each library does each job.

A contender is a function of one form of `Data`, and returns numbers to compare. It imports its
library when first called, so that an absent one can be skipped by name. gpumetrics also takes
`pos_label` and `where`.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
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
    prepare: object = None
    """In the grid: from a cell's columns to `run`'s arguments, before the clock starts."""


JOBS = defaultdict(list)


class Lazy:
    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        setattr(self, name, getattr(import_module(self._module), name))
        return getattr(self, name)


sklearn = Lazy("sklearn.metrics")
sklearn_bins = Lazy("sklearn.calibration")
torchmetrics = Lazy("torchmetrics.functional.classification")
torcheval = Lazy("torcheval.metrics.functional")
rapidstats = Lazy("rapidstats.metrics")
scors = Lazy("scors")
polars, polarbearings = Lazy("polars"), Lazy("polarbearings")
cupy = Lazy("cupy")

FORMS = {
    OURS: "native",
    "scikit-learn": "numpy",
    "torchmetrics": "torch",
    "torcheval": "torch_int64",  # it refuses bool labels
    "rapidstats": "polars",
    "scors": "numpy",
    "Polars": "polars",
    "polarbearings": "polars",
    "NumPy": "numpy",
    BASELINE: "cupy",
}


WEIGHTED = "scikit-learn", "rapidstats", "scors", "polarbearings"


def job(name, runs, form=None, weighted=()):
    for library, run in runs.items():
        JOBS[name].append(
            Contender(library, form or FORMS[library], run, library in (OURS, *weighted))
        )


def mcc(tp, fp, fn, tn):
    return (tp * tn - fp * fn) / ((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)) ** 0.5


def matrix_mcc(matrix):
    (tn, fp), (fn, tp) = matrix.tolist()
    return mcc(tp, fp, fn, tn) if (tp + fp) * (tn + fn) else 0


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
    *_, tp, thresholds = sklearn.confusion_matrix_at_thresholds(y, s, sample_weight=w)
    return (np.append(0, tp)[np.searchsorted(-thresholds, -THRESHOLDS, "right")] / tp[-1]).mean()


def sklearn_best_mcc(y, s, w):
    tn, fp, fn, tp, _ = sklearn.confusion_matrix_at_thresholds(y, s, sample_weight=w)
    return mcc(tp[:-1], fp[:-1], fn[:-1], tn[:-1]).max(initial=0)


def torchmetrics_best_mcc(y, s, w):
    fpr, tpr, _ = torchmetrics.binary_roc(s, y, validate_args=False)
    positive = y.float().mean()
    cells = tpr * positive, fpr * (1 - positive), (1 - tpr) * positive, (1 - fpr) * (1 - positive)
    return mcc(*cells).nan_to_num(0, 0).max().item()


def with_scors(function, y, s, w, **options):
    # It needs weights of the scores' type, and truncating them would be another job.
    return function(y, s if w is None else s.astype(w.dtype, copy=False), weights=w, **options)


def as_frame(y, s, w):
    """A frame for polarbearings, and the option that names its weights."""
    columns = {"y": y, "s": s} | ({} if w is None else {"w": w})
    return polars.DataFrame(columns), {} if w is None else {"weight": "w"}


def with_polarbearings(name, y, s, w):
    frame, weight = as_frame(y, s, w)
    return frame.select(getattr(polarbearings, name)("y", "s", **weight)).item()


def polarbearings_counts(y, s, w):
    """At each distinct score, after a row for flagging nothing."""
    frame, weight = as_frame(y, s, w)
    return polarbearings.confusion_curve(frame, "y", "s", **weight)


def polarbearings_best_mcc(y, s, w):
    cells = (polars.col(name).cast(float) for name in ("tp", "fp", "fn", "tn"))
    return polarbearings_counts(y, s, w).select(mcc(*cells).fill_nan(0).max()).collect().item()


def polarbearings_calibration(y, s, w):
    frame, weight = as_frame(y, s, w)
    polarbearings.calibration_curve(frame, "y", "s", n_bins=10, **weight).lazy().collect()
    losses = (getattr(polarbearings, n)("y", "s", **weight) for n in ("brier_score", "log_loss"))
    return frame.select(*losses).item(0, 0)


def our_calibration(y, s, w, **options):
    return gm.calibration(y, s, sample_weight=w, **options).brier


def sklearn_calibration(y, s, w):
    sklearn.log_loss(y, s, sample_weight=w)
    sklearn_bins.calibration_curve(y, s, n_bins=10)
    return sklearn.brier_score_loss(y, s, sample_weight=w)


def torchmetrics_calibration(y, s, w):
    torchmetrics.binary_calibration_error(s, y, n_bins=10, validate_args=False)
    torch.nn.functional.binary_cross_entropy(s, y.to(s.dtype))
    return torch.nn.functional.mse_loss(s, y.to(s.dtype)).item()


def tensor_thresholds(s):
    return torch.from_numpy(THRESHOLDS).to(s.device)


job(
    "mcc",
    {
        OURS: lambda y, s, w, **o: gm.confusion(y, s, 0.5, sample_weight=w, **o).mcc,
        "scikit-learn": lambda y, s, w: sklearn.matthews_corrcoef(y, s >= 0.5, sample_weight=w),
        "torchmetrics": lambda y, s, w: matrix_mcc(
            torchmetrics.binary_confusion_matrix(s, y, validate_args=False)
        ),
        "torcheval": lambda y, s, w: matrix_mcc(torcheval.binary_confusion_matrix(s, y)),
        "rapidstats": lambda y, s, w: rapidstats.confusion_matrix(y, s >= 0.5, sample_weight=w).mcc,
        "polarbearings": partial(with_polarbearings, "matthews_corrcoef"),
        BASELINE: plain_mcc,
    },
    weighted=WEIGHTED,
)
job(
    "roc_auc",
    {
        OURS: lambda y, s, w, **o: gm.roc_auc(y, s, sample_weight=w, **o),
        "scikit-learn": lambda y, s, w: sklearn.roc_auc_score(y, s, sample_weight=w),
        "torchmetrics": lambda y, s, w: torchmetrics.binary_auroc(s, y, validate_args=False).item(),
        "torcheval": lambda y, s, w: torcheval.binary_auroc(s, y, weight=w).item(),
        "rapidstats": lambda y, s, w: rapidstats.roc_auc(y, s, w),
        "scors": lambda y, s, w: with_scors(scors.roc_auc, y, s, w),
        "polarbearings": partial(with_polarbearings, "roc_auc"),
        BASELINE: plain_roc_auc,
    },
    weighted=(*WEIGHTED, "torcheval"),
)
job(
    "partial_auc",
    {
        OURS: lambda y, s, w, **o: gm.roc_auc(y, s, max_fpr=0.1, sample_weight=w, **o),
        "scikit-learn": lambda y, s, w: sklearn.roc_auc_score(y, s, max_fpr=0.1, sample_weight=w),
        "torchmetrics": lambda y, s, w: torchmetrics.binary_auroc(
            s, y, 0.1, validate_args=False
        ).item(),
        "scors": lambda y, s, w: with_scors(scors.roc_auc, y, s, w, max_fpr=0.1),
    },
    weighted=WEIGHTED,
)
job(
    "average_precision",
    {
        OURS: lambda y, s, w, **o: gm.average_precision(y, s, sample_weight=w, **o),
        "scikit-learn": lambda y, s, w: sklearn.average_precision_score(y, s, sample_weight=w),
        "torchmetrics": lambda y, s, w: torchmetrics.binary_average_precision(
            s, y, validate_args=False
        ).item(),
        "torcheval": lambda y, s, w: torcheval.binary_auprc(s, y).item(),
        "rapidstats": lambda y, s, w: rapidstats.average_precision(y, s, w),
        "scors": lambda y, s, w: with_scors(scors.average_precision, y, s, w),
        "polarbearings": partial(with_polarbearings, "average_precision"),
        BASELINE: plain_average_precision,
    },
    weighted=WEIGHTED,
)
# The answer is the number of distinct scores. torcheval has no ROC curve, so it gives its PR curve.
CURVES = {
    "scikit-learn": lambda y, s, w: (
        len(sklearn.roc_curve(y, s, sample_weight=w, drop_intermediate=False)[0]) - 1
    ),
    "torchmetrics": lambda y, s, w: len(torchmetrics.binary_roc(s, y, validate_args=False)[0]) - 1,
    "torcheval": lambda y, s, w: len(torcheval.binary_precision_recall_curve(s, y)[2]),
    "rapidstats": lambda y, s, w: (
        len(
            rapidstats.confusion_matrix_at_thresholds(y, s, metrics=["tpr", "fpr"], sample_weight=w)
        )
        // 2
    ),
    "polarbearings": lambda y, s, w: len(polarbearings_counts(y, s, w).collect()) - 1,
    BASELINE: lambda y, s, w: len(plain_curve(y, s)[0]) - 1,
}
job(
    "curve",
    {OURS: lambda y, s, w, **o: len(gm.curve(y, s, sample_weight=w, **o))} | CURVES,
    weighted=WEIGHTED,
)
job("rates", {OURS: lambda y, s, w: len(gm.curve(y, s).roc()[0]) - 1} | CURVES)
# The answer is the mean recall over the thresholds.
job(
    "thresholds",
    {
        OURS: lambda y, s, w, **o: gm.confusion(
            y, s, THRESHOLDS, sample_weight=w, **o
        ).recall.mean(),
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
            rapidstats.confusion_matrix_at_thresholds(
                y, s, THRESHOLDS.tolist(), ["tpr"], sample_weight=w
            )["value"]
            .fill_null(0)
            .mean()
        ),
        BASELINE: plain_recalls,
    },
    weighted=WEIGHTED,
)
job(
    "best_mcc",
    {
        OURS: lambda y, s, w, **o: gm.best_threshold(y, s, "mcc", sample_weight=w, **o).value,
        "scikit-learn": sklearn_best_mcc,
        "torchmetrics": torchmetrics_best_mcc,
        "polarbearings": polarbearings_best_mcc,
        "rapidstats": lambda y, s, w: rapidstats.confusion_matrix_at_thresholds(
            y, s, metrics=["mcc"], sample_weight=w
        )["value"].max(),
    },
    weighted=WEIGHTED,
)
# Each finds the Brier score, which is the answer, the log loss and a table of ten bins.
job(
    "calibration",
    {
        OURS: our_calibration,
        "scikit-learn": sklearn_calibration,
        "torchmetrics": torchmetrics_calibration,
        "polarbearings": polarbearings_calibration,
    },
    weighted=WEIGHTED,
)
# The answer is the last decision. The plain comparison does not look for NaN.
job(
    "binarize",
    {
        OURS: lambda y, s, w, **_: gm.binarize(s, 0.49)[-1],
        "NumPy": lambda y, s, w: (s >= 0.49)[-1],
    },
)
# No peer has a paired test. Its target is set against the time of one AUROC of as many rows.
for area in ("roc_auc", "average_precision"):
    job(f"paired {area}", {OURS: lambda y, s, _, area=area: gm.compare(y, s, area)[1].difference})
