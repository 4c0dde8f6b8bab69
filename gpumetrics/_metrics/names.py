"""The names that data frames and xarray give to tasks, axes and the parts of a key.

Arrays pair by position. So where two have the same names in another order, they are refused.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

Names: TypeAlias = dict[str, list[Any]]
"""Plain names, under what they are the names of: "tasks", say, or "columns of groups"."""

_MOST_SHOWN = 6


def check_order(
    ours: Mapping[str, Sequence[Any]],
    argument: str,
    theirs: Mapping[str, Sequence[Any]],
    other: str,
) -> None:
    """Refuse an argument whose names show that it would be paired wrongly with the other."""
    for what in ours.keys() & theirs.keys():
        if _disagree(list(ours[what]), list(theirs[what])):
            raise ValueError(
                f"The {what} are named {_some(ours[what])} in {argument}, but "
                f"{_some(theirs[what])} in {other}. They pair by position, so give them one "
                "order, as with frame[names], or with xarray's transpose and reindex_like."
            )


def _disagree(ours: list[Any], theirs: list[Any]) -> bool:
    if ours == theirs:
        return False
    shared = set(ours) & set(theirs)
    if [name for name in ours if name in shared] != [name for name in theirs if name in shared]:
        return True
    # Numbers may be only a frame's default names, which say nothing unless they are reordered.
    return len(ours) == len(theirs) and any(
        isinstance(name, str) and name in shared and name != other
        for name, other in zip(ours, theirs, strict=True)
    )


def _some(names: Sequence[Any]) -> str:
    shown = ", ".join(map(repr, names[:_MOST_SHOWN]))
    return f"[{shown}{', ...' * (len(names) > _MOST_SHOWN)}]"
