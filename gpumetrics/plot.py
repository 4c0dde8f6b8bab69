"""Plots, with Matplotlib. Each draws on `ax`, or on a new figure, and returns the Axes.

A plot of curves takes one `Curve` or a mapping of name to `Curve`. Its `threshold`, a number or an
`OperatingPoint` or a mapping of name to either, is marked with a dot. A long curve is thinned on
its own device to a few thousand of its points.
"""

from __future__ import annotations  # Matplotlib is imported only to draw

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from gpumetrics._curves import Curves
from gpumetrics._docstrings import documented
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.calibration import Calibration
from gpumetrics._metrics.counts import Counts
from gpumetrics._metrics.curve import Curve, stored_curve
from gpumetrics._metrics.stored_curve import StoredCurve
from gpumetrics._metrics.tables import format_cell
from gpumetrics._metrics.thinning import thin
from gpumetrics._metrics.thresholds import one_threshold
from gpumetrics._metrics.tuning import Measure, MetricLike, OperatingPoint
from gpumetrics._untraced import untraced

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "calibration",
    "confusion_matrix",
    "decision_curve",
    "det",
    "gain",
    "lift",
    "metrics",
    "precision_recall",
    "roc",
]

Drawn: TypeAlias = Curve | Curves | Mapping[Any, Curve]
Threshold: TypeAlias = float | OperatingPoint | None
Marked: TypeAlias = Threshold | Mapping[Any, Threshold]

_OPTIONS = {
    "curves": "One `Curve`, the `Curves` of some tasks or groups, or a mapping of name to `Curve`.",
    "threshold": "A number or an `OperatingPoint` to mark, or a mapping of name to either.",
    "annotate": "Whether the legend gives each model's figure as well as its name.",
    "ax": "The Matplotlib Axes to draw on. By default, those of a new figure.",
}

_STEPS = 500
_LEAST_RATE = 1e-5
_UNIT = -0.02, 1.02
_GUIDE: dict[str, Any] = {"color": "0.6", "linewidth": 1, "linestyle": "--", "zorder": 1}
_DET_TICKS = 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95


@untraced
@documented(_OPTIONS)
def roc(
    curves: Drawn,
    threshold: Marked = None,
    *,
    log: bool = False,
    annotate: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """The true against the false positive rate.

    Args:
        log: Whether the false positive rate is on a log scale, which suits rare positives.

    Returns:
        The Axes.

    Raises:
        TypeError: If a curve is no `Curve`, or a threshold is no number.

    >>> import gpumetrics as gm
    >>> curve = gm.curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> roc({"forest": curve}, curve.best()).get_legend().texts[0].get_text()
    'forest (AUROC 0.750)'
    """
    ax = _axes(ax, "False positive rate", "True positive rate", xlim=_UNIT, ylim=_UNIT)
    _diagonal(ax)
    area = (lambda c: f"AUROC {c.roc_auc:.3f}") if annotate else None
    _draw(ax, curves, threshold, lambda c: (c.fpr, c.tpr), area)
    _log_scales(ax, "x" * log)
    return _with_legend(ax, "upper left" if log else "lower right")


@untraced
@documented(_OPTIONS)
def precision_recall(
    curves: Drawn,
    threshold: Marked = None,
    *,
    log: bool = False,
    annotate: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Precision against recall, in the steps whose area is the average precision.

    Args:
        log: Whether precision is on a log scale, which suits rare positives.

    Returns:
        The Axes.

    Raises:
        TypeError: If a curve is no `Curve`, or a threshold is no number.

    >>> import gpumetrics as gm
    >>> precision_recall(gm.curve([0, 1], [0.2, 0.7])).get_xlabel()
    'Recall'
    """

    def coordinates(counts: Counts) -> tuple[Array, Array]:
        precision = counts.precision
        if len(precision) > 1:
            precision[0] = precision[1]  # the first step starts at the origin, which has none
        return counts.recall, precision

    ax = _axes(ax, "Recall", "Precision", xlim=_UNIT, ylim=_UNIT)
    for prevalence in {curve.at(math.inf).prevalence for _, curve in _named(curves, Curve)}:
        ax.axhline(prevalence, **_GUIDE)
    area = (lambda c: f"AP {c.average_precision:#.3g}") if annotate else None
    _draw(ax, curves, threshold, coordinates, area, "steps-pre")
    _log_scales(ax, "y" * log)
    return _with_legend(ax, "best")


@untraced
@documented(_OPTIONS)
def det(curves: Drawn, threshold: Marked = None, *, ax: Axes | None = None) -> Axes:
    """The two error rates on normal scales, where normally distributed scores give a line.

    Returns:
        The Axes.

    Raises:
        TypeError: If a curve is no `Curve`, or a threshold is no number.

    >>> import gpumetrics as gm
    >>> det(gm.curve([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4])).get_ylabel()
    'False negative rate'
    """
    from scipy.special import ndtr, ndtri

    ax = _axes(ax, "False positive rate", "False negative rate")
    _draw(ax, curves, threshold, lambda c: (c.fpr, c.fnr))
    x_low, y_low = (min(max(_least_drawn(ax, axis), 4e-4), 0.05) / 2 for axis in "xy")
    # Rates of 0 and 1 lie at infinity.
    scale = (lambda rate: ndtri(np.clip(rate, 1e-12, 1 - 1e-12))), ndtr
    ax.set_xscale("function", functions=scale)
    ax.set_yscale("function", functions=scale)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(_DET_TICKS, [f"{100 * tick:g}%" for tick in _DET_TICKS])
    ax.set(xlim=(x_low, 0.97), ylim=(y_low, 0.97))
    return _with_legend(ax, "upper right")


@untraced
@documented(_OPTIONS)
def gain(
    curves: Drawn, threshold: Marked = None, *, log: bool = False, ax: Axes | None = None
) -> Axes:
    """The share of positives found against the share of rows flagged.

    Args:
        log: Whether the share flagged is on a log scale, which suits rare positives.

    Returns:
        The Axes.

    Raises:
        TypeError: If a curve is no `Curve`, or a threshold is no number.

    >>> import gpumetrics as gm
    >>> gain(gm.curve([0, 1], [0.2, 0.7])).lines[-1].get_ydata()
    array([0., 1., 1.])
    """
    ax = _axes(ax, "Share of rows flagged", "Share of positives found", xlim=_UNIT, ylim=_UNIT)
    _diagonal(ax)
    _draw(ax, curves, threshold, lambda c: (c.predicted_positive_rate, c.recall))
    _log_scales(ax, "x" * log)
    return _with_legend(ax, "upper left" if log else "lower right")


@untraced
@documented(_OPTIONS)
def lift(
    curves: Drawn, threshold: Marked = None, *, log: bool = False, ax: Axes | None = None
) -> Axes:
    """How many times likelier a flagged row is to be positive, against the share flagged.

    Args:
        log: Whether both axes are on log scales, which suits rare positives.

    Returns:
        The Axes.

    Raises:
        TypeError: If a curve is no `Curve`, or a threshold is no number.

    >>> import gpumetrics as gm
    >>> lift(gm.curve([0, 1], [0.2, 0.7])).lines[-1].get_ydata()
    array([nan,  2.,  1.])
    """
    ax = _axes(ax, "Share of rows flagged", "Lift", xlim=_UNIT)
    ax.axhline(1, **_GUIDE)
    _draw(ax, curves, threshold, lambda c: (c.predicted_positive_rate, c.lift))
    _log_scales(ax, "x" * log)
    if log:
        ax.set_yscale("log", nonpositive="mask")
        ax.yaxis.set_major_formatter("{x:,g}")
    return _with_legend(ax, "upper right")


@untraced
@documented(_OPTIONS)
def metrics(
    curve: Curve,
    threshold: Threshold = None,
    *,
    metrics: Sequence[MetricLike] = ("sensitivity", "specificity", "ppv", "mcc"),
    ax: Axes | None = None,
) -> Axes:
    """Some metrics of one model against the threshold.

    Args:
        curve: One model's `Curve`.
        threshold: A number or an `OperatingPoint` to mark.
        metrics: Names of properties of `Counts`, or functions of `Counts`.

    Returns:
        The Axes.

    Raises:
        TypeError: If a curve is no `Curve`, or a threshold is no number.
        ValueError: If a metric is not one of `Counts`.

    >>> import gpumetrics as gm
    >>> [line.get_label() for line in metrics(gm.curve([0, 1], [2, 7]), metrics=["f1"]).lines]
    ['f1']
    """
    _require(curve, Curve)
    measures = [Measure(m, "metrics") for m in ([metrics] if isinstance(metrics, str) else metrics)]
    cuts = thin(stored_curve(curve), _STEPS).thresholds
    cuts = cuts[np.isfinite(cuts)].astype(object)
    if len(cuts):
        # A thinned curve follows the rows, and so skips the stretches of the axis that hold few.
        cuts = np.union1d(cuts, np.linspace(float(cuts[-1]), float(cuts[0]), _STEPS))
    ax, counts = _axes(ax, "Threshold", "Value"), curve.at(cuts)
    for measure in measures:
        name = getattr(measure.metric, "__name__", measure.metric)
        ax.plot(cuts.astype(float), measure(counts), label=_literal(name), drawstyle="steps-pre")
    if threshold is not None:
        ax.axvline(one_threshold(threshold).values[0], **_GUIDE)
    return _with_legend(ax, "best")


@untraced
@documented(_OPTIONS)
def decision_curve(
    curves: Drawn, threshold: Marked = None, *, max_p: float = 0.5, ax: Axes | None = None
) -> Axes:
    """The net benefit of acting on probabilities of p or more, against p.

    A model is worth using where it lies above the lines for acting on all rows and on none.

    Args:
        max_p: The highest p to show, above 0 and at most 1.

    Returns:
        The Axes.

    Raises:
        TypeError: If a curve is no `Curve`, or a threshold is no number.
        ValueError: If a score is no probability, or `max_p` is out of range.

    >>> import gpumetrics as gm
    >>> ax = decision_curve({"model": gm.curve([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])})
    >>> [text.get_text() for text in ax.get_legend().texts]
    ['model', 'Treat all', 'Treat none']
    """
    if not 0 < max_p <= 1:
        raise ValueError(f"max_p must be above 0 and at most 1, not {max_p!r}.")
    named, risks = dict(_named(curves, Curve)), np.linspace(0, max_p, _STEPS, endpoint=False)
    for stored in (stored_curve(curve) for curve in named.values() if len(curve)):
        highest, lowest = stored.thresholds_at(np.array([0, len(stored) - 1]))
        if lowest < 0 or highest > 1:
            raise ValueError(
                f"A decision curve needs probabilities, but the scores run from {lowest:.4g} to "
                f"{highest:.4g}. If they are logits, make the curve from their sigmoid."
            )
    ax = _axes(ax, "Threshold probability", "Net benefit", xlim=(0, max_p))
    for name, curve in named.items():
        (line,) = ax.plot(risks, curve.at(risks).net_benefit(risks), label=_label(name, ""))
        for p in _marked(threshold, name):
            _dot(ax, p, curve.at(p).net_benefit(p) if p < 1 else 0, line)
    everyone = {counts.prevalence: counts for counts in (c.at(0) for c in named.values())}
    for number, counts in enumerate(everyone.values()):
        ax.plot(risks, counts.net_benefit(risks), label="" if number else "Treat all", **_GUIDE)
    ax.axhline(0, label="Treat none", color="0.6", linewidth=1, zorder=1)
    # No model gains more than the prevalence, and how far one falls below 0 does not matter.
    most = np.nanmax([*everyone, _LEAST_RATE])
    ax.set_ylim(-0.2 * most, 1.1 * most)
    return _with_legend(ax, "upper right")


@untraced
@documented(_OPTIONS)
def calibration(
    calibrations: Calibration | Mapping[Any, Calibration],
    *,
    log: bool = False,
    annotate: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Each bin's share of positives against its mean probability. Fuller bins have larger dots.

    Args:
        calibrations: One `Calibration`, or a mapping of name to `Calibration`.
        log: Whether both axes are on log scales, which suits rare positives. A bin with no
            positive is then left out.

    Returns:
        The Axes.

    Raises:
        TypeError: If one is no `Calibration`.
        ValueError: If one holds many models or groups.

    >>> import gpumetrics as gm
    >>> calibration(gm.calibration([0, 1], [0.25, 0.75])).lines[-1].get_label()
    'ECE 0.250'
    """
    ax = _axes(ax, "Predicted probability", "Observed share of positives", xlim=_UNIT, ylim=_UNIT)
    _diagonal(ax)
    for name, table in _named(calibrations, Calibration):
        if table.count.ndim > 1:
            raise ValueError(
                "This Calibration has many models or groups. Pass a mapping of single ones."
            )
        filled = table.count > 0
        x, y, count = table.predicted[filled], table.observed[filled], table.count[filled]
        (line,) = ax.plot(x, y, label=_label(name, f"ECE {table.ece:#.3g}" * annotate))
        ax.scatter(x, y, 6 + 70 * count / count.max(initial=0), color=line.get_color(), zorder=3)
    _log_scales(ax, "xy" * log)
    return _with_legend(ax, "upper left")


@untraced
@documented(_OPTIONS)
def confusion_matrix(
    counts: Counts, *, labels: tuple[str, str] = ("positive", "negative"), ax: Axes | None = None
) -> Axes:
    """The four cells, each shaded by its share of its actual class.

    Args:
        counts: One confusion matrix.
        labels: The names of the positive class and of the negative one.

    Returns:
        The Axes.

    Raises:
        TypeError: If `counts` is no `Counts`.
        ValueError: If it holds many matrices.

    >>> from gpumetrics import Counts
    >>> confusion_matrix(Counts(tp=3, fp=1, fn=1, tn=5)).texts[0].get_text().split()
    ['3', '75.0%']
    """
    _require(counts, Counts)
    if counts.shape:
        raise ValueError(f"counts has shape {counts.shape}. Index it to pick one matrix.")
    cells = counts.tp, counts.fn, counts.fp, counts.tn
    shares = np.array([[counts.tpr, counts.fnr], [counts.fpr, counts.tnr]])
    ax = _axes(ax, "Predicted", "Actual")
    ax.grid(False)
    ax.pcolormesh([-0.5, 0.5, 1.5], [-0.5, 0.5, 1.5], shares, cmap="Blues", vmin=0, vmax=1)
    for cell, ((row, column), share) in zip(cells, np.ndenumerate(shares), strict=True):
        text = format_cell(cell) + ("" if math.isnan(share) else f"\n{share:.1%}")
        ax.text(column, row, text, ha="center", va="center", color="w" if share > 0.55 else "k")
    names = list(map(_literal, labels))
    ax.set_xticks([0, 1], names)
    ax.set_yticks([0, 1], names, rotation=90, va="center")
    ax.set(ylim=(1.5, -0.5), aspect="equal")
    return ax


def _draw(
    ax: Axes,
    curves: Drawn,
    threshold: Marked,
    coordinates: Callable[[Counts], tuple[Array, Array]],
    summary: Callable[[Curve], str] | None = None,
    drawstyle: str = "default",
) -> None:
    for name, curve in _named(curves, Curve):
        few = (
            thin(stored_curve(curve), _STEPS)
            if len(curve) > 6 * _STEPS
            else stored_curve(curve).to_numpy()
        )
        label = _label(name, summary(curve) if summary else "")
        (line,) = ax.plot(*coordinates(_from_origin(few)), label=label, drawstyle=drawstyle)
        for marked in _marked(threshold, name):
            _dot(ax, *coordinates(curve.at([marked])), line)


def _marked(threshold: Marked, name: Hashable) -> list[float]:
    """The threshold to mark on one curve, if it has one."""
    marked = threshold.get(name) if isinstance(threshold, Mapping) else threshold
    return [] if marked is None else one_threshold(marked).values


def _dot(ax: Axes, x: Any, y: Any, line: Any) -> None:
    ax.plot(x, y, "o", color=line.get_color(), markeredgecolor="w", markersize=8, zorder=3)


def _from_origin(curve: StoredCurve) -> Counts:
    """The counts at each point, after those at which nothing is flagged."""
    counts, totals = curve.counts, curve.at(-math.inf)
    tp, fp = np.insert(counts.tp, 0, 0), np.insert(counts.fp, 0, 0)
    fn, tn = np.insert(counts.fn, 0, totals.tp), np.insert(counts.tn, 0, totals.fp)
    return Counts(tp=tp, fp=fp, fn=fn, tn=tn)


def _diagonal(ax: Axes) -> None:
    """In many points, since it bends on a log scale."""
    points = np.append(0, np.geomspace(_LEAST_RATE, 1, 100))
    ax.plot(points, points, gid="diagonal", **_GUIDE)


def _least_drawn(ax: Axes, axis: str) -> float:
    """The least coordinate above 0."""
    lines = [line for line in ax.lines if line.get_gid() != "diagonal"]
    values = np.concatenate(
        [[1], *(np.asarray(line.get_xydata())[:, "xy".index(axis)] for line in lines)]
    )
    return float(values[values > 0].min())


def _log_scales(ax: Axes, axes: str) -> None:
    """For axes of rates. If there are two, they get the same range."""
    least = min((_least_drawn(ax, axis) for axis in axes), default=1)
    for axis in axes:
        getattr(ax, f"set_{axis}scale")("log", nonpositive="mask")
        getattr(ax, f"set_{axis}lim")(min(max(least / 1.5, _LEAST_RATE), 0.01), 1.2)
        getattr(ax, f"{axis}axis").set_major_formatter(lambda rate, _: f"{100 * rate:g}%")


def _axes(ax: Axes | None, xlabel: str, ylabel: str, **limits: Any) -> Axes:
    if ax is None:
        try:
            from matplotlib import pyplot
        except ImportError as error:
            raise ImportError("Plots need Matplotlib: pip install matplotlib") from error
        ax = pyplot.subplots(figsize=(5, 4.5), layout="constrained")[1]
    ax.set(xlabel=xlabel, ylabel=ylabel, **limits)
    ax.grid(alpha=0.25)
    return ax


def _with_legend(ax: Axes, place: str) -> Axes:
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc=place)
    return ax


def _named(given: Any, kind: type) -> Iterator[tuple[Hashable, Any]]:
    if isinstance(given, Curves):
        given = dict(
            enumerate(given) if given.groups is None else zip(given.groups, given, strict=False)
        )
    for name, one in given.items() if isinstance(given, Mapping) else [(None, given)]:
        _require(one, kind)
        yield name, one


def _require(given: Any, kind: type) -> None:
    if not isinstance(given, kind):
        maker = "confusion" if kind is Counts else kind.__name__.lower()
        is_many = kind is Curve and isinstance(given, Curves)
        remedy = "Choose among them by index" if is_many else f"Make one with gpumetrics.{maker}"
        raise TypeError(
            f"This plot takes a {kind.__name__}, not a {type(given).__name__}. {remedy}."
        )


def _label(name: Hashable, summary: str) -> str:
    if name is None:
        return summary
    return f"{_literal(name)} ({summary})" if summary else _literal(name)


def _literal(name: object) -> str:
    """Matplotlib reads $ as the start of a formula, and hides a label that starts with _."""
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text
