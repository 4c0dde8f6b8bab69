"""Counts as plain-text tables."""

import math
from collections.abc import Sequence

import numpy as np

from gpumetrics._metrics.cells import NAMES, Cells
from gpumetrics._metrics.metric import distinct_metrics

HEADLINE = ("sensitivity", "specificity", "ppv", "npv", "mcc")
_ROWS_AT_EACH_END = 10


def format_counts(counts: Cells) -> str:
    """One confusion matrix with all its metrics, or a line for each of many."""
    return _many(counts) if counts.shape else _one(counts)


def matrix_lines(counts: Cells) -> list[list[str]]:
    tp, fp, fn, tn = (f"{name} {format_cell(getattr(counts, name))}" for name in NAMES)
    return [["", "predicted +", "predicted -"], ["actual +", tp, fn], ["actual -", fp, tn]]


def _one(counts: Cells) -> str:
    metrics = [[m.name, f"{getattr(counts, m.name):.4f}"] for m in distinct_metrics()]
    half = math.ceil(len(metrics) / 2)
    left, right = aligned(metrics[:half]), aligned(metrics[half:])
    right += [""] * (half - len(right))
    ratios = [f"{a}    {b}".rstrip() for a, b in zip(left, right, strict=True)]
    return "\n".join([*aligned(matrix_lines(counts)), "", *ratios])


def _many(counts: Cells) -> str:
    size = math.prod(counts.shape)
    shown = {*range(_ROWS_AT_EACH_END), *range(size - _ROWS_AT_EACH_END, size)}
    lines = [["", *NAMES, *HEADLINE]]
    for position in sorted(position for position in shown if 0 <= position < size):
        index = tuple(map(int, np.unravel_index(position, counts.shape)))
        one = counts[index]
        cells = [format_cell(getattr(one, name)) for name in NAMES]
        ratios = [f"{getattr(one, name):.4f}" for name in HEADLINE]
        lines.append([", ".join(map(str, index)), *cells, *ratios])
    if size > 2 * _ROWS_AT_EACH_END:
        lines.insert(1 + _ROWS_AT_EACH_END, ["..."] * len(lines[0]))
    return "\n".join(aligned(lines))


def format_cell(value: float) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.0f}" if 1e5 <= value < 1e15 else f"{value:,.6g}"


def aligned(lines: Sequence[Sequence[str]]) -> list[str]:
    """Pad the first column on the right and the others on the left."""
    first, *others = (max(map(len, column)) for column in zip(*lines, strict=True))
    return [
        "  ".join([label.ljust(first), *map(str.rjust, values, others)]) for label, *values in lines
    ]
