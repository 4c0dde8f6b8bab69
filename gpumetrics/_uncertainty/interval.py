"""A confidence interval for one model."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from gpumetrics._backends.choice import BackendName
from gpumetrics._evaluate import confusion, curve
from gpumetrics._inputs.rows import NanPolicy
from gpumetrics._metrics.counts import Counts
from gpumetrics._metrics.metric import METRICS, Proportion
from gpumetrics._metrics.thresholds import HARD, ThresholdLike
from gpumetrics._metrics.tuning import MetricLike
from gpumetrics._uncertainty import formulas
from gpumetrics._uncertainty.bounds import Evidence, bootstrap_bounds, estimate
from gpumetrics._uncertainty.panel import Panel, RowOptions, one_threshold
from gpumetrics._uncertainty.question import Question, counts_at_middle
from gpumetrics._uncertainty.resampling import resample_counts, resample_curve, resample_rows
from gpumetrics._uncertainty.results import Estimate

_NOTHING = math.nan, math.nan


def interval(
    y_true: ArrayLike,
    y_score: ArrayLike,
    metric: MetricLike = "roc_auc",
    *,
    threshold: ThresholdLike | None = None,
    method: Literal["wilson", "delong", "bootstrap"] | None = None,
    level: float = 0.95,
    n_resamples: int = 2000,
    clusters: ArrayLike | None = None,
    rng: Any = None,
    sample_weight: ArrayLike | None = None,
    pos_label: Any = None,
    where: ArrayLike | None = None,
    nan_policy: NanPolicy = "raise",
    backend: BackendName = None,
) -> Estimate:
    """A metric's value, with a confidence interval.

    Args:
        metric: "roc_auc", "average_precision", a property of `Counts`, or a function of `Counts`.
        threshold: One threshold, for a metric of `Counts`. It must not have been tuned on these
            rows: `select` is for that.
        method: By default Wilson's for a proportion, DeLong's on the logit scale for AUROC, and
            a bootstrap for other metrics, for weights and for clusters. "delong" gives the
            symmetric interval. A sample that shows no spread gets a fallback, under its own name.
        level: The confidence.
        n_resamples: How many resamples a bootstrap draws.
        clusters: A key for each row. Rows that share one, such as a patient's, are drawn together.
        rng: A seed or generator, as for `np.random.default_rng`.

    Other options are as in `confusion`.

    >>> y, s = [1] * 20 + [0] * 5, [0.9] * 18 + [0.1] * 7
    >>> print(interval(y, s, "sensitivity", threshold=0.5))
    0.9000 (95% interval 0.6990 to 0.9822, wilson)
    """
    question = Question(metric, level, n_resamples, rng)
    question.refuse_threshold(threshold)
    options = RowOptions(sample_weight, pos_label, where, nan_policy, backend)
    is_plain = sample_weight is None and clusters is None
    chosen = _choose_method(question, method, sample_weight is not None, clusters is not None)
    cut = None if threshold is None else one_threshold(threshold)
    if not is_plain:
        hard = question.area is None and cut is None
        return _from_rows(
            Panel(y_true, {0: y_score}, options, clusters, hard), question, cut or HARD
        )
    if question.area is None:
        return _from_counts(
            confusion(y_true, y_score, threshold, **vars(options)), question, chosen
        )

    whole = curve(y_true, y_score, **vars(options))
    value, evidence = whole._area(question.area), Evidence.of_rows(*whole._totals)
    if math.isnan(value):
        bounds = _NOTHING
    elif chosen == "bootstrap":
        bounds = bootstrap_bounds(value, resample_curve(whole, value, question), evidence, question)
    else:
        error, z = math.sqrt(formulas.delong_variance(whole)), formulas.z_for(question.level)
        around = formulas.symmetric if method else formulas.on_logit_scale
        low, high = around(value, error, z) if 0 < value < 1 and error > 0 else _NOTHING
        bounds = max(low, 0.0), min(high, 1.0)
    return estimate(value, bounds, chosen, evidence, question, None)


def _choose_method(question: Question, method: str | None, weighted: bool, clustered: bool) -> str:
    is_proportion = not question.is_custom and isinstance(METRICS.get(question.name), Proportion)
    analytic = "delong" if question.metric == "roc_auc" else "wilson" if is_proportion else None
    if method not in (None, "wilson", "delong", "bootstrap"):
        raise ValueError(f"method must be None, 'wilson', 'delong' or 'bootstrap', not {method!r}.")
    if method not in (None, "bootstrap", analytic):
        raise ValueError(
            f"method={method!r} does not suit {question.name}: 'wilson' is for proportions and "
            "'delong' for roc_auc. Leave method out, or pass 'bootstrap'."
        )
    if method == "bootstrap" or clustered:
        return "bootstrap"
    if weighted and method:
        raise ValueError(
            f"method={method!r} assumes rows of equal weight. With sample_weight, leave method out "
            "for a bootstrap."
        )
    return "bootstrap" if weighted else analytic or "bootstrap"


def _from_counts(counts: Counts, question: Question, method: str) -> Estimate:
    as_array = Counts._of_arrays(*np.array(counts._cells)[:, None])
    value = float(question.of_counts(as_array)[0]) if counts.total else math.nan
    evidence = Evidence.of_rows(counts.positives, counts.negatives)
    if math.isnan(value):
        bounds = _NOTHING
    elif method == "wilson":
        proportion = METRICS[question.name]
        assert isinstance(proportion, Proportion)
        bounds = formulas.wilson(*proportion.part_and_whole(counts), question.level)
    else:
        bounds = bootstrap_bounds(value, resample_counts(counts, question), evidence, question)
    return estimate(value, bounds, method, evidence, question, counts)


def _from_rows(panel: Panel, question: Question, threshold: Any) -> Estimate:
    evidence, model = Evidence.of(panel), panel.rank_for(0, question, threshold)
    with panel.backend.scope():
        whole = model.curves(panel.all_rows())
        value = float(question.of_curves(*whole)[0]) if panel.units else math.nan
        counts = None if question.area else counts_at_middle(*whole)[0]
    bounds = _NOTHING
    if not math.isnan(value):
        blocks = resample_rows(
            lambda drawn, _: question.of_curves(*model.curves(drawn)),
            panel,
            question,
            not question.is_custom,
        )
        bounds = bootstrap_bounds(value, np.concatenate(blocks), evidence, question)
    return estimate(value, bounds, "bootstrap", evidence, question, counts)
