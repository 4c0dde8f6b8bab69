"""A group's key is its value, whatever type holds it. No two values ever become one key."""

import datetime
from numbers import Integral, Number
from typing import Any

import numpy as np

from gpumetrics._metrics.arrays import Array, exact_array


def plain_keys(keys: Array) -> list[Any]:
    """Numbers, strings and tuples of those: equal for equal keys, and fit for JSON."""
    return keys.tolist() if keys.dtype.kind in "biufU" else [_plain(key) for key in keys]


def as_keys(plain: list[Any]) -> Array:
    """The array for plain keys, whose tuples JSON may have made lists."""
    keys = np.fromiter(map(_plain, plain), object, len(plain))
    return np.array(keys.tolist()) if set(map(type, keys)) == {str} else simplest(keys)


def simplest(keys: Array) -> Array:
    """The same keys, in a type of NumPy's if one holds them, with dates in a coarse unit."""
    if keys.dtype.kind == "O" and len(keys):
        if _is_number(keys[0]) and all(map(_is_number, keys)):
            return exact_array(list(map(_simplest_number, keys)))
        if isinstance(keys[0], np.generic) and len(set(map(type, keys))) == 1:
            keys = np.array(keys.tolist())
    return _in_coarsest_unit(keys) if keys.dtype.kind in "mM" else keys


def kind_of(keys: Array) -> str | None:
    """In words, what some keys are. Keys of one kind can be joined."""

    def kind(key: Any) -> str:
        if isinstance(key, tuple):
            return f"({', '.join(map(kind, key))})"
        return "numbers" if _is_number(key) else "text or dates"

    return kind(keys[0]) if len(keys) else None


def joined_keys(each: list[Array]) -> tuple[Array, list[Array]]:
    """All the keys of several arrays, ascending, and where those of each array lie among them."""
    filled = [keys for keys in each if len(keys)] or each[:1]
    if len(kinds := {keys.dtype.kind for keys in filled}) == 1 and kinds != {"O"}:
        joint, places = np.unique(np.concatenate(filled), return_inverse=True)
    else:
        plain = [key for keys in filled for key in plain_keys(keys)]
        values = [
            key for keys in filled for key in (keys.tolist() if keys.dtype.kind in "biuf" else keys)
        ]
        # A key that was saved as its text gives way to the object that has that text.
        by_plain = dict(zip(plain, values, strict=True))
        by_plain.update(
            pair for pair in zip(plain, values, strict=True) if type(pair[1]) is not str
        )
        try:
            ordered = sorted(by_plain, key=by_plain.__getitem__)
        except TypeError:  # dates of two types, say, whose texts are in the same order
            ordered = sorted(by_plain)
        numbers = {key: number for number, key in enumerate(ordered)}
        joint = np.fromiter(map(by_plain.__getitem__, ordered), object, len(ordered))
        places = np.fromiter(map(numbers.__getitem__, plain), np.intp, len(plain))
    return simplest(joint), np.split(places, np.cumsum([len(keys) for keys in each])[:-1])


def numpy_time(time: Any) -> Any:
    """One of Python's or pandas' dates or durations as NumPy's, in UTC if it has a time zone."""
    if getattr(time, "tzinfo", None):
        time = time.astimezone(datetime.UTC).replace(tzinfo=None)
    kind = np.timedelta64 if isinstance(time, datetime.timedelta) else np.datetime64
    return time.to_numpy() if hasattr(time, "to_numpy") else kind(time)


def _is_number(key: Any) -> bool:
    return isinstance(key, Number | np.bool_) and not isinstance(key, np.timedelta64)


def _simplest_number(number: Any) -> Any:
    """A Decimal or a Fraction as the int that it is, or as the float that is written like it."""
    if isinstance(number, np.generic):
        return number.item()
    if isinstance(number, Integral | float):
        return number
    nearest = float(number)
    if np.isfinite(nearest) and number == int(number):
        return int(number)
    return nearest if number in (nearest, type(number)(repr(nearest))) else number


def _plain(key: Any) -> Any:
    if type(key) is str:
        return key
    if isinstance(key, tuple | list):
        return tuple(map(_plain, key))
    if isinstance(key, datetime.date | datetime.timedelta):
        key = numpy_time(key)
    if isinstance(key, np.datetime64):
        return str(np.datetime_as_string(key, "auto"))
    if isinstance(key, np.timedelta64):
        return str(_in_coarsest_unit(np.array([key]))[0])
    if _is_number(key):
        key = _simplest_number(key)
        return key if isinstance(key, int | float) else "/".join(map(str, key.as_integer_ratio()))
    return str(key.item() if isinstance(key, np.generic) else key)


def _in_coarsest_unit(times: Array) -> Array:
    """Dates or durations. From microseconds up, `tolist` gives Python's and not integers."""
    for unit in ("D", "s", "us"):
        coarse = times.astype(f"{times.dtype.kind}8[{unit}]")
        if (coarse == times).all():
            return coarse
    return times
