"""scikit-learn's binary and multilabel metrics, with its conventions, on NumPy and GPU arrays.

Replace `from sklearn.metrics import ...` with `from gpumetrics.sklearn import ...`. scikit-learn
need not be installed. If it is, it gets multiclass problems, and gives every other name.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from gpumetrics.sklearn._agreement import (
    accuracy_score,
    balanced_accuracy_score,
    class_likelihood_ratios,
    cohen_kappa_score,
    confusion_matrix,
    hamming_loss,
    matthews_corrcoef,
    multilabel_confusion_matrix,
)
from gpumetrics.sklearn._areas import auc, average_precision_score, roc_auc_score
from gpumetrics.sklearn._averaged import (
    f1_score,
    fbeta_score,
    jaccard_score,
    precision_score,
    recall_score,
)
from gpumetrics.sklearn._curves import (
    confusion_matrix_at_thresholds,
    det_curve,
    precision_recall_curve,
    roc_curve,
)
from gpumetrics.sklearn._losses import brier_score_loss, log_loss
from gpumetrics.sklearn._summary import classification_report, precision_recall_fscore_support
from gpumetrics.sklearn._sweep import metric_at_thresholds

__all__ = [
    "accuracy_score",
    "auc",
    "average_precision_score",
    "balanced_accuracy_score",
    "brier_score_loss",
    "class_likelihood_ratios",
    "classification_report",
    "cohen_kappa_score",
    "confusion_matrix",
    "confusion_matrix_at_thresholds",
    "det_curve",
    "f1_score",
    "fbeta_score",
    "hamming_loss",
    "jaccard_score",
    "log_loss",
    "matthews_corrcoef",
    "metric_at_thresholds",
    "multilabel_confusion_matrix",
    "precision_recall_curve",
    "precision_recall_fscore_support",
    "precision_score",
    "recall_score",
    "roc_auc_score",
    "roc_curve",
]


def __getattr__(name: str) -> Any:
    if name[0] != "_" and find_spec("sklearn"):
        return getattr(import_module("sklearn.metrics"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
