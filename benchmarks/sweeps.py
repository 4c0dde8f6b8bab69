"""Many models, labels or groups, whose answer is a mean, and bootstraps, whose is the interval."""

import numpy as np
import torch

import gpumetrics as gm
from benchmarks.contenders import (
    OURS,
    Lazy,
    job,
    polarbearings,
    polars,
    scors,
    sklearn,
    torcheval,
    torchmetrics,
)

rapidstats = Lazy("rapidstats")
RESAMPLES = 1000


def polars_rank_sum(y, s, groups):
    positives, rows = polars.col("y").sum().cast(float), polars.len()
    ranks = polars.col("s").rank().filter("y").sum()
    area = (ranks - positives * (positives + 1) / 2) / (positives * (rows - positives))
    by_group = polars.DataFrame({"y": y.cast(bool), "s": s, "group": groups}).group_by("group")
    return by_group.agg(area=area)["area"].fill_nan(None).mean()


def polarbearings_by_group(y, s, groups):
    by_group = polars.DataFrame({"y": y, "s": s, "group": groups}).group_by("group")
    return by_group.agg(area=polarbearings.roc_auc("y", "s"))["area"].fill_nan(None).mean()


def our_groups(y, s, groups, **options):
    return np.nanmean(gm.roc_auc(y, s, groups=groups, **options))


def torchmetrics_by_model(y, s, _):
    labels = y[:, None].expand(-1, len(s))
    return torchmetrics.multilabel_auroc(s.T, labels, len(s), validate_args=False).item()


job(
    "models",
    {
        OURS: lambda y, s, _, **o: gm.roc_auc(y, s, axis=1, **o).mean(),
        "scors": lambda y, s, _: np.mean([scors.roc_auc(y, scores) for scores in s]),
        "torcheval": lambda y, s, _: (
            torcheval.binary_auroc(s, y.expand_as(s), num_tasks=len(s)).mean().item()
        ),
        "torchmetrics": torchmetrics_by_model,
    },
)
BY_GROUP = {OURS: our_groups, "Polars": polars_rank_sum, "polarbearings": polarbearings_by_group}
job("groups", BY_GROUP)
job("text groups", BY_GROUP, form="polars")
# The labels and the scores are both of shape (rows, labels).
job(
    "label counts",
    {
        OURS: lambda y, s, _, **o: gm.confusion(y, s, 0.5, axis=0, **o).tp.mean(),
        "scikit-learn": lambda y, s, _: sklearn.multilabel_confusion_matrix(y, s >= 0.5)[
            :, 1, 1
        ].mean(),
        "torchmetrics": lambda y, s, _: (
            torchmetrics.multilabel_stat_scores(
                s, y, s.shape[1], average=None, validate_args=False
            )[:, 0]
            .double()
            .mean()
            .item()
        ),
    },
)
job(
    "label areas",
    {
        OURS: lambda y, s, _, **o: gm.roc_auc(y, s, axis=0, **o).mean(),
        "scors": lambda y, s, _: np.mean(
            [scors.roc_auc(*pair) for pair in zip(y.T, s.T, strict=True)]
        ),
        "torcheval": lambda y, s, _: (
            torcheval.binary_auroc(s.T, y.T, num_tasks=s.shape[1]).mean().item()
        ),
        "torchmetrics": lambda y, s, _: torchmetrics.multilabel_auroc(
            s, y.long(), s.shape[1], validate_args=False
        ).item(),
    },
)


def rapidstats_bootstrap(method, metric, y, s):
    # With no chunksize, its Poisson method overflows the stack.
    bootstrap = rapidstats.Bootstrap(
        RESAMPLES, method="percentile", sampling_method=method, seed=0, chunksize=100
    )
    if metric == "roc_auc":
        return bootstrap.roc_auc(y, s)[::2]
    return bootstrap.confusion_matrix(y, s >= 0.5).mcc[::2]


def looped_bootstrap(area, y, s):
    picks = (torch.randint(len(y), y.shape, device=y.device) for _ in range(RESAMPLES))
    return np.quantile(
        torch.stack([area(s[rows], y[rows]) for rows in picks]).cpu(), [0.025, 0.975]
    )


def our_bootstrap(metric, y, s, **rows):
    threshold = None if metric == "roc_auc" else 0.5
    options = {"threshold": threshold, "method": "bootstrap", "n_resamples": RESAMPLES, "rng": 0}
    estimate = gm.interval(y, s, metric, **options, **rows)
    return estimate.low, estimate.high


for metric in ("roc_auc", "mcc"):
    job(f"bootstrap {metric}", {OURS: lambda y, s, _, m=metric, **o: our_bootstrap(m, y, s, **o)})
    for method in ("poisson", "multinomial"):
        run = {
            f"rapidstats {method}": lambda y, s, _, a=(method, metric): rapidstats_bootstrap(
                *a, y, s
            )
        }
        job(f"bootstrap {metric}", run, form="polars")
job(
    "looped bootstrap",
    {
        OURS: lambda y, s, _: our_bootstrap("roc_auc", y, s),
        "torcheval": lambda y, s, _: looped_bootstrap(torcheval.binary_auroc, y, s),
    },
)
# No peer has a paired test or a corrected winner, so these are only timed.
job("compare", {OURS: lambda y, s, _, **o: gm.compare(y, s, **o)[1].difference})
job("select", {OURS: lambda y, s, _, **o: gm.select(y, s, rng=0, **o).apparent})


def our_report(y, s, w, **options):
    (model,) = gm.report(y, s, sample_weight=w, rng=0, **options).models.values()
    return model.estimates["roc_auc"].value


# A report is mostly intervals, which no peer has for weights or a tuned threshold.
job("report", {OURS: our_report})
