"""Every result by its definition, in exact fractions and with no care for speed."""

import math
from fractions import Fraction
from itertools import pairwise

NAN = math.nan


def rows_of(labels, scores, weights=None, where=None):
    """(is positive, score, weight) for each row that counts. All arguments are NumPy arrays."""
    exact_scores = scores.tolist() if scores.dtype.kind in "iub" else scores.astype(float).tolist()
    rows = []
    for index, score in enumerate(exact_scores):
        weight = 1 if weights is None else Fraction(float(weights[index]))
        if weight and (where is None or where[index]):
            rows.append((bool(labels[index] == 1), score, weight))
    return rows


def confusion(rows, threshold):
    """(tp, fp, fn, tn)."""
    return tuple(
        sum(w for y, s, w in rows if y == label and (s >= threshold) == flagged)
        for label, flagged in ((True, True), (False, True), (True, False), (False, False))
    )


def curve(rows):
    """(threshold, (tp, fp, fn, tn)) at each distinct score, descending."""
    return [(t, confusion(rows, t)) for t in sorted({s for _, s, _ in rows}, reverse=True)]


def roc_auc(rows):
    pairs = [(s, t, w * v) for y, s, w in rows if y for z, t, v in rows if not z]
    return ratio(sum(w * ((s > t) + (s >= t)) for s, t, w in pairs), 2 * sum(w for *_, w in pairs))


def average_precision(rows):
    total = sum(w * metrics(*confusion(rows, s))["ppv"] for y, s, w in rows if y)
    return ratio(total, sum(w for y, _, w in rows if y))


def roc(rows):
    rates = [metrics(*cells) for _, cells in curve(rows)]
    return [(0, 0), *((m["fpr"], m["sensitivity"]) for m in rates)]


def partial_roc_auc(rows, max_fpr):
    """The raw area and McClish's."""
    limit, area = Fraction(max_fpr), 0
    for (x0, y0), (x1, y1) in pairwise(roc(rows)):
        if x0 < limit and x0 < x1:
            x = min(x1, limit)
            area += (x - x0) * (2 * y0 + (y1 - y0) * (x - x0) / (x1 - x0)) / 2
    return area, (1 + (area - limit**2 / 2) / (limit - limit**2 / 2)) / 2


def ratio(top, bottom):
    if top != top or bottom != bottom:
        return NAN
    return Fraction(top) / Fraction(bottom) if bottom else math.inf if top else NAN


def metrics(tp, fp, fn, tn):
    """The textbook formulas, which mostly build on each other, unlike those under test."""
    n = tp + fp + fn + tn
    tpr, tnr = ratio(tp, tp + fn), ratio(tn, tn + fp)
    ppv, npv = ratio(tp, tp + fp), ratio(tn, tn + fn)
    accuracy, prevalence, flagged = ratio(tp + tn, n), ratio(tp + fn, n), ratio(tp + fp, n)
    chance = prevalence * flagged + (1 - prevalence) * (1 - flagged)
    youden, markedness = tpr + tnr - 1, ppv + npv - 1
    constant = flagged in (0, 1) and youden == youden
    return {
        "sensitivity": tpr,
        "specificity": tnr,
        "fpr": 1 - tnr,
        "fnr": 1 - tpr,
        "ppv": ppv,
        "npv": npv,
        "mcc": 0 if constant else math.copysign(math.sqrt(youden * markedness), youden),
        "accuracy": accuracy,
        "balanced_accuracy": (tpr + tnr) / 2,
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
        "youden_j": youden,
        "markedness": markedness,
        "kappa": ratio(accuracy - chance, 1 - chance),
        "jaccard": ratio(tp, tp + fp + fn),
        "fdr": 1 - ppv,
        "false_omission_rate": 1 - npv,
        "lr_positive": ratio(tpr, 1 - tnr),
        "lr_negative": ratio(1 - tpr, tnr),
        "diagnostic_odds_ratio": ratio(tp * tn, fp * fn),
        "fowlkes_mallows": math.sqrt(ppv * tpr),
        "prevalence": prevalence,
        "predicted_positive_rate": flagged,
        "lift": ratio(ppv, prevalence),
    }


LOWER_IS_BETTER = {
    "fpr",
    "fnr",
    "fdr",
    "false_omission_rate",
    "lr_negative",
    "predicted_positive_rate",
}


def best(rows, metric, at_least, at_most):
    """(threshold, cells) of the best point, or None."""
    candidates = curve(rows)
    if all(score < math.inf for _, score, _ in rows):
        candidates.insert(0, (math.inf, confusion(rows, math.inf)))
    scored = []
    for threshold, cells in candidates:
        values = metrics(*cells)
        if (
            values[metric] == values[metric]
            and all(float(values[name]) >= bound for name, bound in at_least.items())
            and all(float(values[name]) <= bound for name, bound in at_most.items())
        ):
            sign = -1 if metric in LOWER_IS_BETTER else 1
            scored.append((sign * values[metric], threshold, cells))
    top = max((value for value, *_ in scored), default=None)
    ties = [(threshold, cells) for value, threshold, cells in scored if value == top]
    undominated = [
        (threshold, own)
        for threshold, own in ties
        if not any(other != own and other[0] >= own[0] and other[1] <= own[1] for _, other in ties)
    ]
    return max(undominated, default=None)
