import io
import math

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from sklearn import metrics

import gpumetrics as gm
from gpumetrics import plot
from tests.support import model

CURVE_PLOTS = [plot.roc, plot.precision_recall, plot.det, plot.gain, plot.lift, plot.metrics]
Y, S = model(300, levels=40)


def drawn(function, *arguments, **options):
    ax = Figure().add_subplot()
    assert function(*arguments, **options, ax=ax) is ax
    ax.figure.savefig(io.BytesIO(), format="svg")
    return ax


def line(ax, label):
    (found,) = (line for line in ax.lines if line.get_label().startswith(label))
    return found.get_xydata().T


def test_the_lines_are_scikit_learns():
    curves = {"a": gm.curve(Y, S)}
    fpr, tpr, _ = metrics.roc_curve(Y, S, drop_intermediate=False)
    precision, recall, _ = metrics.precision_recall_curve(Y, S)
    flagged = fpr * (1 - Y.mean()) + tpr * Y.mean()
    for function, expected in [
        (plot.roc, [fpr[1:], tpr[1:]]),
        (plot.det, [fpr[1:], 1 - tpr[1:]]),
        (plot.precision_recall, [recall[-2::-1], precision[-2::-1]]),
        (plot.gain, [flagged[1:], tpr[1:]]),
        (plot.lift, [flagged[1:], tpr[1:] / flagged[1:]]),
    ]:
        np.testing.assert_allclose(line(drawn(function, curves), "a")[:, 1:], expected, atol=1e-12)


def test_metrics_against_threshold():
    thresholds, values = line(drawn(plot.metrics, gm.curve(Y, S), metrics=["recall"]), "recall")
    np.testing.assert_allclose(values, [(S[Y] >= np.float32(t)).mean() for t in thresholds])


def test_each_models_point_is_marked():
    curves = {"a": gm.curve(Y, S), "b": gm.curve(Y, -S)}
    ax = drawn(plot.roc, curves, {"a": curves["a"].best(), "b": 0})
    dots = [line.get_xydata().tolist() for line in ax.lines if line.get_marker() == "o"]
    counts = curves["a"].best().counts, gm.confusion(Y, -S, 0)
    assert dots == [[[each.fpr, each.tpr]] for each in counts]


def test_a_long_curve_is_thinned_where_it_lives(on, monkeypatch):
    labels, scores = model(30_000)
    monkeypatch.setattr("gpumetrics._metrics.stored_curve.SHORT", 0)
    curve = gm.curve(on(labels), on(scores))
    monkeypatch.setattr(gm.Curve, "to_numpy", None)
    fpr, tpr = line(drawn(plot.roc, {"a": curve}), "a")
    assert len(fpr) < 4000
    assert np.trapezoid(tpr, fpr) == pytest.approx(curve.roc_auc, abs=1e-5)


def test_calibration_skips_empty_bins():
    result = gm.calibration([0, 1, 1], [0.125, 0.125, 0.75])
    assert line(drawn(plot.calibration, {"a": result}), "a").tolist() == [[0.125, 0.75], [0.5, 1]]


def test_confusion_matrix():
    ax = drawn(plot.confusion_matrix, gm.Counts(tp=1, fp=2, fn=3, tn=4000), labels=("sick", "well"))
    cells = {text.get_position(): text.get_text().split()[0] for text in ax.texts}
    assert cells == {(0, 0): "1", (0, 1): "2", (1, 0): "3", (1, 1): "4,000"}
    assert ax.get_yticklabels()[0].get_text() == "sick"


@pytest.mark.parametrize("function", CURVE_PLOTS)
@pytest.mark.parametrize(
    "rows", [([], []), ([1, 1], [1, 2]), ([0, 1], [5, 5]), ([0, 1, 0], [-math.inf, 1, math.inf])]
)
def test_odd_curves_draw_without_a_warning(function, rows):
    assert drawn(function, gm.curve(*rows), math.inf).lines


@pytest.mark.parametrize("function", [plot.roc, plot.gain, plot.lift])
def test_a_log_scale_shows_the_first_rows_of_a_rare_class(function):
    labels = np.arange(5000) < 10
    ax = drawn(function, {"a": gm.curve(labels, labels * 2 + np.sin(np.arange(5000)))}, log=True)
    x = line(ax, "a")[0]
    assert ax.get_xscale() == "log"
    assert 0 < ax.get_xlim()[0] < x[x > 0].min() < 0.001


def test_a_legend_may_leave_out_the_areas():
    for function in plot.roc, plot.precision_recall:
        ax = drawn(function, {"a": gm.curve(Y, S)}, log=True, annotate=False)
        assert [text.get_text() for text in ax.get_legend().texts] == ["a"]


def test_names_stay_text():
    names = ["_private", r"$\broken{$"]
    ax = drawn(plot.gain, dict.fromkeys(names, gm.curve(Y, S)))
    assert [text.get_text() for text in ax.get_legend().texts] == [" _private", r"\$\broken{\$"]


def test_without_axes_it_makes_a_figure():
    ax = plot.roc(gm.curve(Y, S))
    assert ax.figure is pyplot.gcf()
    pyplot.close(ax.figure)


@pytest.mark.parametrize("function", [*CURVE_PLOTS, plot.calibration, plot.confusion_matrix])
def test_arrays_are_refused_with_the_remedy(function):
    with pytest.raises(TypeError, match="Make one with gpumetrics"):
        drawn(function, Y)


def test_a_decision_curve(on):
    labels, scores = on([0, 0, 1, 1, 1]), on([0.1, 0.4, 0.3, 0.8, 0.9])
    ax = gm.plot.decision_curve({"model": gm.curve(labels, scores)}, 0.2)
    lines = {line.get_label(): line.get_xydata() for line in ax.lines}
    at_a_fifth = {name: np.interp(0.2, *np.transpose(xy)) for name, xy in lines.items()}
    assert at_a_fifth["model"] == pytest.approx(3 / 5 - 1 / 5 / 4)
    assert at_a_fifth["Treat all"] == pytest.approx(3 / 5 - 2 / 5 / 4)
    assert at_a_fifth["Treat none"] == 0
    assert ax.lines[1].get_xydata().tolist() == [[0.2, pytest.approx(0.55)]]
    with pytest.raises(ValueError, match="needs probabilities"):
        gm.plot.decision_curve(gm.curve(labels, scores - 0.5))
