"""Many models, and many groups. The answer is the mean AUROC."""

import numpy as np

import gpumetrics as gm
from benchmarks.contenders import OURS, Lazy, job, scors, torcheval, torchmetrics

polars = Lazy("polars")


def polars_rank_sum(y, s, groups):
    positives, rows = polars.col("y").sum().cast(float), polars.len()
    ranks = polars.col("s").rank().filter("y").sum()
    area = (ranks - positives * (positives + 1) / 2) / (positives * (rows - positives))
    by_group = polars.DataFrame({"y": y, "s": s, "group": groups}).group_by("group")
    return by_group.agg(area=area)["area"].fill_nan(None).mean()


def torchmetrics_by_model(y, s, _):
    labels = y[:, None].expand(-1, len(s))
    return torchmetrics.multilabel_auroc(s.T, labels, len(s), validate_args=False).item()


job(
    "models",
    {
        OURS: lambda y, s, _: gm.roc_auc(y, s, axis=1).mean(),
        "scors": lambda y, s, _: np.mean([scors.roc_auc(y, scores) for scores in s]),
        "torcheval": lambda y, s, _: (
            torcheval.binary_auroc(s, y.expand_as(s), num_tasks=len(s)).mean().item()
        ),
        "torchmetrics": torchmetrics_by_model,
    },
)
job(
    "groups",
    {
        OURS: lambda y, s, groups: np.nanmean(gm.roc_auc(y, s, groups=groups)),
        "Polars": polars_rank_sum,
    },
)
