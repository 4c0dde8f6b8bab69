"""What is timed, and the speed-up over the fastest peer that each case aims for."""

from dataclasses import dataclass

import torch

from benchmarks import drop_in
from benchmarks.data import Recipe
from benchmarks.held import Cell

K, M = 1000, 1000_000


@dataclass
class Case:
    name: str
    job: str
    recipe: Recipe
    target: float | None = None
    ceiling: str | None = None
    """On a GPU, what to set the time against: "copy" or "sort"."""


def _batches(count, rows):
    return Recipe(count * rows, labels=torch.int64, batches=count)


CPU = [
    Case("counts and MCC, 10M", "mcc", Recipe(10 * M), 15),
    Case("AUROC, 10M", "roc_auc", Recipe(10 * M), 10),
    Case("AUROC, 10M logits", "roc_auc", Recipe(10 * M, "logits"), 8),
    Case("AUROC, 10M float64", "roc_auc", Recipe(10 * M, dtype=torch.float64), 8),
    Case("average precision, 10M", "average_precision", Recipe(10 * M), 8),
    Case("AUROC, 10M, float32 weights", "roc_auc", Recipe(10 * M, weights=torch.float32), 6),
    Case("AUROC, 10M, float64 weights", "roc_auc", Recipe(10 * M, weights=torch.float64), 3),
    Case("whole curve, 10M", "curve", Recipe(10 * M), 15),
    Case("whole curve and its two rates, 10M", "rates", Recipe(10 * M)),
    Case("counts at 200 thresholds, 1M", "thresholds", Recipe(M), 8),
    Case("best MCC threshold, 1M", "best_mcc", Recipe(M), 6),
    Case("counts and MCC, 1,000", "mcc", Recipe(K), 4),
    Case("AUROC, 1,000", "roc_auc", Recipe(K), 1.5),
    Case("1,000 meter updates of 1,024", "updates", _batches(K, 1024), 4),
    Case("epoch of 1,000 x 4,096", "epoch", _batches(K, 4096), 10),
    Case("MetricCollection of six, 1,000 x 4,096", "collection", _batches(K, 4096), 8),
    Case("AUROC, 200 models x 50,000", "models", Recipe(50 * K, models=200), 10),
    Case("AUROC, 1M in 10,000 groups", "groups", Recipe(M, groups=10 * K), 4),
    Case(
        "AUROC, 10M in 100,000 text keys from Polars",
        "text groups",
        Recipe(10 * M, groups=100 * K, text_keys=True),
        2,
    ),
    Case("bootstrap AUROC, 1,000 x 100,000", "bootstrap roc_auc", Recipe(100 * K), 15),
    Case("bootstrap MCC, 1,000 x 100,000", "bootstrap mcc", Recipe(100 * K), 100),
    Case("compare by AUROC, 2 x 10M", "paired roc_auc", Recipe(10 * M, models=2)),
    Case(
        "compare by average precision, 2 x 10M",
        "paired average_precision",
        Recipe(10 * M, models=2),
    ),
    Case("AUROC, 30,000", "roc_auc", Recipe(30 * K)),
    Case("AUROC, 3M on 9 values", "roc_auc", Recipe(3 * M, "ties")),
    Case("average precision, 1,000", "average_precision", Recipe(K)),
    Case("AUROC, 1,000, float32 weights", "roc_auc", Recipe(K, weights=torch.float32)),
]

GPU = [
    Case("counts and MCC, 1e9", "mcc", Recipe(1000 * M), 10, "copy"),
    Case("counts at 200 thresholds, 1e8", "thresholds", Recipe(100 * M), 10, "copy"),
    Case(
        "counts at 200 thresholds, 1e8 skewed", "thresholds", Recipe(100 * M, "skewed"), 10, "copy"
    ),
    Case("calibration, 1e8", "calibration", Recipe(100 * M), None, "copy"),
    Case("AUROC, 1e8", "roc_auc", Recipe(100 * M), 5, "sort"),
    Case("AUROC, 1e8 logits", "roc_auc", Recipe(100 * M, "logits"), 5, "sort"),
    Case("AUROC, 1e8 on 9 values", "roc_auc", Recipe(100 * M, "ties"), 5, "sort"),
    Case("average precision, 1e8", "average_precision", Recipe(100 * M), 5, "sort"),
    Case(
        "average precision, 1e8 logits", "average_precision", Recipe(100 * M, "logits"), 5, "sort"
    ),
    Case("AUROC, 1e8 bfloat16", "roc_auc", Recipe(100 * M, dtype=torch.bfloat16), 20),
    Case("AUROC, 1e8 bfloat16 logits", "roc_auc", Recipe(100 * M, "logits", torch.bfloat16), 20),
    Case("AUROC, 1e8 bfloat16 on 9 values", "roc_auc", Recipe(100 * M, "ties", torch.bfloat16), 15),
    Case("AUROC, 1e8 float16 logits", "roc_auc", Recipe(100 * M, "logits", torch.float16)),
    Case("AUROC, 1e8 float64", "roc_auc", Recipe(100 * M, dtype=torch.float64)),
    Case("AUROC, 1e8, float32 weights", "roc_auc", Recipe(100 * M, weights=torch.float32), 2.5),
    *(Case(f"AUROC, 1e{power}", "roc_auc", Recipe(10**power), 2) for power in (3, 4, 5, 6)),
    Case("AUROC, 1e5 logits", "roc_auc", Recipe(100 * K, "logits")),
    Case("AUROC, 1,000 models x 1e5", "models", Recipe(100 * K, models=K), 6),
    Case("AUROC, 10,000 models x 1,000", "models", Recipe(K, models=10 * K)),
    Case("AUROC, 4 models x 500,000", "models", Recipe(500 * K, models=4)),
    Case("AUROC, 1e7 in 1e5 groups", "groups", Recipe(10 * M, groups=100 * K)),
    Case("whole curve, 1e8", "curve", Recipe(100 * M)),
    Case("best MCC threshold, 1e8", "best_mcc", Recipe(100 * M), 4),
    Case("1,000 meter updates of 4,096", "updates", _batches(K, 4096), 5),
    Case("epoch of 1,000 x 4,096", "epoch", _batches(K, 4096)),
    Case("MetricCollection of six, 1,000 x 4,096", "collection", _batches(K, 4096), 5),
    Case("bootstrap AUROC, 1,000 x 1e6", "looped bootstrap", Recipe(M), 20),
    Case("bootstrap MCC, 1,000 x 1e6", "bootstrap mcc", Recipe(M)),
]

DROP_IN = [
    Cell(name, rows, scores="float64", labels="int64") for rows in (K, M) for name in drop_in.NAMES
]
COMMAND = [
    Cell(job, 10 * M, scores="float64", labels="int64") for job in ("command", "command on Parquet")
]
