"""Every public call and lazy result once, to be compared between one setting and another."""

import pickle

import numpy as np

import gpumetrics as gm
from gpumetrics import sklearn
from tests.support import host, model

ROWS = 240


def everything(move, wrap=lambda function: function):
    """The results, by name, for arrays that went through `move`."""
    labels, scores = model(ROWS)
    rng = np.random.default_rng(1)
    arrays = {
        "y": labels,
        "s": scores,
        "column": scores[:, None],
        "chances": 1 / (1 + np.exp(-scores)),
        "models": np.stack([scores, scores + rng.normal(size=ROWS).astype(np.float32)]),
        "where": scores < 2,
        "weights": rng.integers(1, 4, ROWS) / 2,
        "groups": rng.integers(4, size=ROWS),
        "clusters": np.arange(ROWS) // 4,
    }
    return wrap(_results)(**{name: move(array) for name, array in arrays.items()})


def _results(y, s, column, chances, models, where, weights, groups, clusters):
    resampling = {"rng": 0, "n_resamples": 20}
    results = {
        "binarize": (gm.binarize(models, 0), gm.binarize(s, [0, 1])),
        "confusion": gm.confusion(y, column, [0, 1], where=where).mcc,
        "areas": (gm.roc_auc(y, s), gm.average_precision(y, s, sample_weight=weights)),
        "tasks": gm.roc_auc(y, models, axis=1),
        "groups": gm.roc_auc(y, s, groups=groups),
        "best": gm.best_threshold(y, models, "mcc", axis=1).threshold,
        "decisions": gm.binarize(
            models, gm.best_threshold(y, models, axis=1, midpoint=True), axis=1
        ),
        "means": [gm.roc_auc(y, models, axis=1, average=how) for how in ("weighted", "micro")],
        "quantiles": gm.calibration(y, chances, strategy="quantile").edges,
        "calibration": gm.calibration(y, chances).ece,
        "curve": of_curve(gm.curve(y, s)),
        "curves": of_curves(gm.curve(y, models, axis=1, groups=groups)),
        "intervals": gm.interval(y, s, groups=groups, sample_weight=weights).low,
        "interval": gm.interval(y, s, clusters=clusters, **resampling).value,
        "compare": gm.compare(y, models)[1].p_value,
        "select": gm.select(y, models, "f1", **resampling).threshold,
        "report": gm.report(y, s, groups=groups, **resampling).models["score"].threshold,
        "sklearn": (sklearn.roc_curve(y, s), sklearn.log_loss(y, chances), sklearn.f1_score(y, y)),
    }
    for meter in (gm.ConfusionMeter(0), gm.CurveMeter()):
        for _ in range(2):
            meter.update(y, column)
        meter.merge(pickle.loads(pickle.dumps(meter)))
        computed = meter.compute()
        results[repr(meter)] = getattr(computed, "counts", computed).tp
    by_key, by_sample = gm.ConfusionMeter(0), gm.CurveMeter(axis=1, samplewise=True)
    by_key.update(y, s, groups=groups)
    by_sample.update(y, models)
    results["growing meters"] = by_key.groups, by_key.compute().tp, by_sample.compute().roc_auc
    return results


def of_curves(curves):
    return {
        "areas": (curves.roc_auc, curves.average("average_precision", "micro", 0)),
        "points": (curves.at(0).tp, curves.best().threshold),
        "one": (curves[1][2].thresholds, curves.to_numpy()[0, 0].roc_auc),
    }


def of_curve(curve):
    counts = curve.counts
    sums = "positives", "negatives", "predicted_positives", "predicted_negatives", "total"
    return {
        "arrays": (curve.thresholds, curve.roc(), curve.to_numpy().thresholds),
        "values": (curve.roc_auc, curve.average_precision, curve.partial_roc_auc(0.2)),
        "points": (curve.ks, curve.eer, curve.at([0, 1]).tp, curve.best("f1").threshold),
        "top": (curve.top([5, 9]).tp, counts.net_benefit(0.1)),
        "sums": [getattr(counts, name) for name in sums],
        "ratios": (counts.mcc, counts.fbeta(2), counts.at_prevalence(0.1).tp, counts.to_dict()),
        "counts": (counts[3].tp, counts[[1, 2]].fp, counts[::2].total, (counts + counts).tn),
        "text": (len(str(counts)), len(repr(counts)), counts == counts, next(iter(counts)).fn),
        "pickle": pickle.loads(pickle.dumps(curve)).counts.tp,
    }


def assert_same(found, expected, name=""):
    if isinstance(expected, dict):
        for key in expected:
            assert_same(found[key], expected[key], f"{name} {key}")
    elif isinstance(expected, list | tuple):
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other, name)
    else:
        np.testing.assert_allclose(host(found), expected, rtol=1e-12, err_msg=name)
