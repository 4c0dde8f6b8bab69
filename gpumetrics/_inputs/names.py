"""Reading the names of a data frame's columns, and of an xarray's axes and coordinates."""

from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np

from gpumetrics._inputs.shapes import Layout
from gpumetrics._metrics.group_keys import plain_keys
from gpumetrics._metrics.names import Names, check_order


def is_named(values: Any) -> bool:
    return _has_names(type(values))  # type: ignore[arg-type]


@lru_cache(64)
def _has_names(kind: type) -> bool:
    return hasattr(kind, "columns") or hasattr(kind, "dims")


def columns_of(frame: Any) -> list[Any]:
    # Arrow's `columns` are the data, and a column of pandas' may be named "column_names".
    return list(frame.column_names if hasattr(type(frame), "column_names") else frame.columns)


def task_names(y_score: Any, layout: Layout, **others: Any) -> Names:
    """The names of the scores' tasks. Raises if two arguments have their names in other orders."""
    given = {"y_score": y_score} | others
    named = {name: _axes(values, layout) for name, values in given.items() if is_named(values)}
    for (other, theirs), (argument, ours) in combinations(named.items(), 2):
        differing = [w for w in ours.keys() & theirs.keys() if not _equal(ours[w], theirs[w])]
        ours, theirs = (
            {what: plain_names(side[what]) for what in differing} for side in (ours, theirs)
        )
        check_order(ours, argument, theirs, other)
    # Beside plain scores, labels of their shape name the tasks.
    whole = (axes for name, axes in named.items() if given[name].shape == layout.shape)
    scores = named.get("y_score") or next(whole, {})
    names = {}
    dims = scores.get("axes")
    for number, axis in enumerate(layout.task_axes):
        what = f"positions along {dims[axis]!r}" if dims else "columns" if axis else "rows"
        if what in scores:
            names[f"tasks along axis {number}" if number else "tasks"] = plain_names(scores[what])
    if dims and len(layout.task_axes) > 1:
        names["axes of tasks"] = plain_names([dims[axis] for axis in layout.task_axes])
    return names


def key_names(groups: Any) -> Names:
    """The names of the parts of a key, if those are the columns of a frame."""
    is_frame = is_named(groups) and hasattr(groups, "columns") and groups.shape[1] > 1
    return {"columns of groups": plain_names(columns_of(groups))} if is_frame else {}


def _axes(values: Any, layout: Layout) -> dict[str, Any]:
    """A frame's index is left out unless it names tasks, since rows pair by position."""
    if not hasattr(type(values), "columns"):
        indexes = {f"positions along {dim!r}": index for dim, index in values.indexes.items()}
        return {"axes": values.dims} | indexes
    has_index = 0 in layout.task_axes and hasattr(type(values), "index")
    return {"columns": columns_of(values)} | ({"rows": values.index} if has_index else {})


def _equal(ours: Any, theirs: Any) -> bool:
    return bool(ours.equals(theirs) if hasattr(ours, "equals") else ours == theirs)


def plain_names(names: Any) -> list[Any]:
    """Tuples become text, which comes back from JSON as it went."""
    plain = plain_keys(np.fromiter(names, object, len(names)))
    return [str(name) if isinstance(name, tuple) else name for name in plain]
