"""Rows as a user might hold them, and the plain conversions that each peer then needs."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from benchmarks.contenders import Lazy

pandas, polars = Lazy("pandas"), Lazy("polars")

POSITIVE = "spam"
CONTAINERS = {
    "NumPy": lambda column: column,
    "torch": torch.as_tensor,
    "pandas": lambda column: pandas.Series(column, copy=False),
    "Polars": lambda column: polars.Series(column),
    "list": lambda column: column.tolist(),
}
LABELS = {
    "bool": lambda positive: positive,
    "int64": lambda positive: positive.astype(np.int64),
    "float32": lambda positive: positive.astype(np.float32),
    "string": lambda positive: np.array(["ham", POSITIVE])[positive.view(np.uint8)],
}
SCORES = "float16", "bfloat16", "float32", "float64", "int32", "int64"
SHAPES = "smooth", "ties", "all equal", "sorted", "signed", "strided"
# The package's own metrics and meters: no bootstrap, drop-in, command or bare decision.
NATIVE = {
    *("mcc", "thresholds", "calibration", "updates", "epoch"),
    *("models", "label counts", "label areas", "groups", "text groups"),
    *("roc_auc", "partial_auc", "average_precision", "curve", "best_mcc"),
}


@dataclass(frozen=True)
class Cell:
    job: str
    rows: int
    container: str = "NumPy"
    scores: str = "float32"
    labels: str = "bool"
    prevalence: float = 0.3
    shape: str = "smooth"
    extra: str = ""
    """Also given: "weights", "where", "groups", "text keys", "models" for a matrix of scores, or
    "rows x labels" for matrices of both."""

    def __str__(self):
        traits = self.container, self.scores, self.shape, f"{self.labels} labels", self.extra
        job = f"native {self.job}" if self.job in NATIVE else self.job
        return f"{job}, {self.rows:,}: {', '.join(filter(None, traits))}, {self.prevalence:.1%}"

    def with_rows(self, rows):
        return replace(self, rows=rows)

    def make(self, seed):
        """Labels, scores, the weights or groups, and the mask."""
        rng = np.random.default_rng(seed)
        by_label = self.extra == "rows x labels"
        models = round(self.rows**0.35) if self.extra == "models" or by_label else 1
        rows = max(self.rows // models, 4)
        positive = rng.random((models, rows) if by_label else rows, np.float32) < self.prevalence
        positive[..., :2] = False, True
        precision = np.float64 if self.scores == "float64" else np.float32
        scores = self._shaped(rng.standard_normal((models, rows), precision), positive)
        if self.shape == "sorted":
            order = scores[0].argsort()
            positive, scores = positive[..., order], scores[:, order]
        extra = where = None
        if self.extra == "weights":
            extra = rng.random(rows, precision) + 0.5
        elif self.extra == "groups":
            extra = rng.integers(round(rows**0.5), size=rows)
        elif self.extra == "text keys":
            count = round(rows**0.5)
            extra = np.array([f"user_{n}" for n in range(count)])[rng.integers(count, size=rows)]
        elif self.extra == "where":
            where = (rng.random(rows, np.float32) < 0.8) | (positive != np.roll(positive, 1))
        if by_label:
            positive, scores = positive.T.copy(), scores.T.copy()
        elif self.extra != "models":
            scores = scores[0]
        columns = [LABELS[self.labels](positive), scores, extra, where]
        if self.scores == "bfloat16":
            columns[1] = torch.from_numpy(scores).bfloat16()
        return tuple(None if column is None else self._held(column) for column in columns)

    def _shaped(self, logits, positive):
        logits += np.float32(1.5) * positive - 1
        scores = logits if self.shape == "signed" else 1 / (1 + np.exp(-logits))
        if self.shape == "ties":
            scores = (scores * 8).round() / 8
        if self.shape == "all equal":
            scores[:] = 0.625
        if "int" in self.scores:
            scores = (scores - 0.5) * 100_000
        return scores.astype("float32" if self.scores == "bfloat16" else self.scores, copy=False)

    def _held(self, column):
        if self.shape == "strided":
            stack = torch.stack if isinstance(column, torch.Tensor) else np.stack
            column = stack([column, column], -1)[..., 1]  # as from predict_proba
        return CONTAINERS[self.container](column)


def as_numpy(column):
    if isinstance(column, torch.Tensor):
        return (column.float() if column.dtype == torch.bfloat16 else column).numpy()
    return column.to_numpy() if hasattr(column, "to_numpy") else np.asarray(column)


def as_torch(column):
    return column if isinstance(column, torch.Tensor) else torch.from_numpy(as_numpy(column))


def as_polars(column):
    is_native = isinstance(column, polars.Series | list)
    return polars.Series(column if is_native else as_numpy(column))


def converter(cell, form):
    """From a cell's columns to the labels, scores and extra that a peer of this form takes."""
    convert = as_torch if "torch" in form else as_polars if form == "polars" else as_numpy
    # Some peers take neither 16-bit nor integer scores.
    wide = cell.scores in ("float32", "float64")

    def converted(labels, scores, extra, where):
        if cell.labels == "string":
            is_list = cell.container == "list"
            labels = (np.array(labels, object) if is_list else labels) == POSITIVE
        elif cell.labels == "float32":
            labels = as_numpy(labels) == 1
        if not wide:
            scores = as_torch(scores).float()
        labels, scores = convert(labels), convert(scores)
        if where is not None:
            where = convert(where)
            labels, scores = (
                c.filter(where) if form == "polars" else c[where] for c in (labels, scores)
            )
        if form == "torch_int64":
            labels = labels.long()
        return labels, scores, None if extra is None else convert(extra)

    return converted
