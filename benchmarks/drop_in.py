"""The drop-in, each of whose functions has one peer: the one that it replaces."""

from functools import partial
from inspect import signature

import numpy as np

from benchmarks.contenders import JOBS, OURS, Contender, sklearn
from benchmarks.held import POSITIVE, as_numpy
from gpumetrics import sklearn as ours

# The others are these again, or do not read rows.
_OTHERS = "auc", "classification_report", "precision_recall_fscore_support"
_OTHERS += "metric_at_thresholds", "multilabel_confusion_matrix"
NAMES = [name for name in ours.__all__ if name not in _OTHERS]
LOSSES = "brier_score_loss", "log_loss"
_TAKE_SCORES = {name for name in NAMES if name.endswith(("_curve", "_thresholds"))}
_TAKE_SCORES |= {"roc_auc_score", "average_precision_score", *LOSSES}


def _arguments(name, labels, scores, weights, _):
    values = as_numpy(labels)
    options = {"sample_weight": weights} | ({"beta": 2} if name == "fbeta_score" else {})
    if values.dtype.kind in "OU" and "pos_label" in signature(getattr(ours, name)).parameters:
        options["pos_label"] = POSITIVE
    if name not in _TAKE_SCORES:
        scores = np.unique(values)[(as_numpy(scores) >= 0.5).view(np.uint8)]
    return labels, scores, options


def _call(module, name, labels, scores, options):
    result = getattr(module, name)(labels, scores, **options)
    # The second array's mean stands for a curve.
    return np.mean(result[1]) if isinstance(result, tuple) else result


for name in NAMES:
    JOBS[name] += [
        Contender(library, "", partial(_call, module, name), True, partial(_arguments, name))
        for library, module in ((OURS, ours), ("scikit-learn", sklearn))
    ]
