"""A line for each segment of the rows."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from gpumetrics._inputs.arrays import adopt
from gpumetrics._inputs.columns import is_text
from gpumetrics._inputs.groups import Groups
from gpumetrics._inputs.text import Coded
from gpumetrics._metrics.catalogue import area_metrics
from gpumetrics._metrics.cells import NAMES
from gpumetrics._metrics.tables import HEADLINE
from gpumetrics._metrics.thresholds import Thresholds
from gpumetrics._report.estimator import counts_at, estimates
from gpumetrics._uncertainty.methods import Methods
from gpumetrics._uncertainty.models import RowModel
from gpumetrics._uncertainty.reading import Columns
from gpumetrics._uncertainty.resampling import progress
from gpumetrics._uncertainty.sample import Sample

MOST_SEGMENTS = 1000
RATES = "prevalence", "predicted_positive_rate", "fpr", "fnr"


class _MissingKey(str):
    """It sorts after every other key, whatever their type."""

    def __lt__(self, other: object) -> bool:
        return False

    def __gt__(self, other: object) -> bool:
        return other is not self


MISSING = _MissingKey("(missing)")


def segment_tables(
    columns: Columns,
    groups: Any,
    thresholds: dict[Hashable, float],
    scored: list[Hashable],
    methods: Methods,
) -> dict[Hashable, dict[str, list[Any]]]:
    """Each model's table, in which the segments of each grouping follow one another.

    Thresholds are taken as fixed. One of NaN leaves out the counts. Only `scored` models get areas.
    """
    if not isinstance(groups, Mapping):
        groups = {getattr(groups, "name", None) or None: groups}
    tables: dict[Hashable, dict[str, list[Any]]] = {name: {} for name in thresholds}
    for by, keys in groups.items():
        grouping = Groups(_with_missing(keys), columns.length, columns.backend)
        if len(grouping.keys) > MOST_SEGMENTS:
            raise ValueError(
                f"groups has {len(grouping.keys):,} keys, but the limit here is {MOST_SEGMENTS:,}. "
                "Merge the rare ones."
            )
        segments = [str(key) if key is MISSING else key for key in grouping.keys.tolist()]
        with progress(len(segments), "segment") as bar:
            for number, sample in enumerate(map(columns.sample_of, grouping.members())):
                place = {"by": by, "segment": segments[number]}
                for name, threshold in thresholds.items():
                    line = place | _line(sample, name, threshold, name in scored, methods)
                    for field, value in line.items():
                        tables[name].setdefault(field, []).append(value)
                bar.update()
        del grouping  # before the next one sorts the rows
    return tables


def _line(
    sample: Sample, name: Hashable, threshold: float, has_areas: bool, methods: Methods
) -> dict[str, Any]:
    model, (negatives, positives) = RowModel(sample, name), sample.rows_by_class()
    line: dict[str, Any] = {"rows": negatives + positives, "positives": positives}
    found = estimates(model, [area.name for area in area_metrics() if has_areas], None, methods)
    if math.isnan(threshold):
        found |= estimates(model, ["prevalence"], Thresholds(math.inf), methods)
    else:
        line |= counts_at(model, threshold).to_dict(*NAMES, *HEADLINE)
        found |= estimates(model, RATES, Thresholds(threshold), methods)
    for metric, estimate in found.items():
        line[metric] = estimate.value
        line[f"{metric}_low"], line[f"{metric}_high"] = estimate.low, estimate.high
    return line


def _with_missing(keys: Any) -> Any:
    """The keys, with `MISSING` for the rows that have none, so that no row is left out."""
    if hasattr(keys, "columns"):
        return keys
    column, missing = adopt(keys, "groups")
    if isinstance(column, np.ndarray) and column.dtype.kind in "fmM":
        missing = (column != column) | (False if missing is None else missing)
    if missing is None or not missing.any():
        return keys
    if not is_text(column):
        names, codes = np.unique(column, return_inverse=True)
        column = Coded(codes, names)
    names = np.fromiter([*column.names.tolist(), MISSING], object)
    return Coded(np.where(missing, len(names) - 1, column.codes.astype(np.int64)), names)
