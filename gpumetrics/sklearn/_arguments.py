"""scikit-learn's rules for options and for the shapes of columns."""

from contextlib import suppress
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from gpumetrics._backends.keys import NUMERIC
from gpumetrics._backends.protocol import Column
from gpumetrics._inputs.arrays import adopt
from gpumetrics._inputs.columns import describe, is_text, read_weights
from gpumetrics._inputs.labels import plain_label
from gpumetrics._inputs.shapes import advice_on_two_columns

Label: TypeAlias = Any
"""A bool, a whole number or a string."""


class NotBinaryError(ValueError):
    """Input that only scikit-learn can take, such as more than two classes."""


class ArgumentError(ValueError, TypeError):
    """An argument of the wrong kind. Like scikit-learn's error for one, it is of both types."""


def refuse(argument: str, value: Any, wanted: str) -> ArgumentError:
    return ArgumentError(f"{argument} must be {wanted}, not {value!r}.")


def check_choice(argument: str, value: Any, *choices: str | None) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise refuse(argument, value, f"one of {', '.join(map(repr, choices))}")


def check_flag(argument: str, value: Any) -> None:
    if type(value) is not bool and type(value) is not np.bool_:
        raise refuse(argument, value, "True or False")


def is_nan(value: Any) -> bool:
    return isinstance(value, Real) and value != value


def is_within(value: Any, lowest: float, highest: float) -> bool:
    return isinstance(value, float | int | Real) and lowest <= float(value) <= highest


def read_pos_label(pos_label: Any) -> Label:
    if pos_label is None or type(pos_label) is int:
        return pos_label
    if not isinstance(pos_label, str | np.bool_ | Real) or is_nan(pos_label):
        raise refuse("pos_label", pos_label, "a number, a bool or a string")
    return plain_label(pos_label)


def check_pos_label(pos_label: Label, labels: list[Label]) -> None:
    """If the rows hold only one label, `pos_label` may be the one that they lack."""
    if pos_label is None:
        raise refuse("pos_label", pos_label, "the positive label")
    if len(labels) == 2 and pos_label not in labels:
        raise ValueError(f"pos_label={pos_label!r} is not a label. Pass one of {labels}.")


def read_labels(labels: Any) -> list[Label] | None:
    if labels is None:
        return None
    _check_array_like(labels, "labels")
    values = np.asarray(labels.tolist() if hasattr(labels, "tolist") else labels)
    if values.ndim != 1:
        raise ValueError(f"labels must be a flat sequence, but has shape {values.shape}.")
    return values.tolist()


def read_array(values: Any, argument: str) -> Column:
    """An array of any shape, with no nulls. The backends find NaN."""
    _check_array_like(values, argument)
    if hasattr(values, "__dask_graph__"):
        values = np.asarray(values)  # as scikit-learn does
    array, missing = adopt(values, argument)
    if missing is not None:
        raise missing_values(argument, np.count_nonzero(missing))
    if array.dtype.kind in "mM":
        return array.astype(np.int64)
    if array.dtype == np.longdouble:
        return array.astype(np.float64)
    if array.dtype.kind == "c":
        raise ValueError(f"{argument} holds {describe(array)}. Convert it to real numbers.")
    return array


def read_column(values: Any, argument: str) -> Column:
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype in NUMERIC:
        return values
    return as_column(read_array(values, argument), argument)


def as_column(array: Column, argument: str) -> Column:
    shape = array.shape
    if len(shape) == 1:
        return array
    if shape[1:] == (1,):
        return array.reshape(shape[:1])
    raise NotBinaryError(
        f"{argument} has shape {shape}, but must be one column. {advice_on_two_columns(argument)}"
    )


def read_sample_weight(sample_weight: Any, truth: Column, flat: bool = True) -> Column | None:
    """The weights, which may have the shape `(rows, 1)` unless they must be `flat`."""
    if sample_weight is None:
        return None
    weights = read_array(sample_weight, "sample_weight")
    if weights.shape != truth.shape and (flat or weights.shape != (*truth.shape, 1)):
        raise ValueError(
            f"sample_weight has shape {weights.shape}. Pass one weight for each row, in the shape "
            f"{truth.shape}."
        )
    return read_weights(as_real(weights.reshape(truth.shape), "sample_weight"))


def may_drop_rows(weights: Column | None) -> bool:
    """Whether a weight may be 0. scikit-learn checks such a row, and the backends do not."""
    return weights is not None and not (type(weights) is np.ndarray and weights.all())


def as_real(array: Column, argument: str) -> Column:
    if array.dtype in NUMERIC:
        return array
    if array.dtype.kind == "O":  # huge integers, or numbers as text
        with suppress(TypeError, ValueError):
            return array.names.astype(float)[array.codes] if is_text(array) else array.astype(float)
    raise ArgumentError(f"{argument} must hold numbers, but holds {describe(array)}.")


def check_lengths(truth: Column, other: Column, names: tuple[str, str]) -> None:
    rows, other_rows = truth.shape[0], other.shape[0]
    if rows != other_rows or not rows:
        raise ValueError(
            f"{names[0]} has {rows:,} rows and {names[1]} has {other_rows:,}. Pass the same "
            "number, at least 1, in both."
        )


def missing_values(argument: str, count: Any) -> ValueError:
    return ValueError(f"{argument} has {count:,} missing (NaN or null). Fill or drop those rows.")


def _check_array_like(values: Any, argument: str) -> None:
    if hasattr(values, "tocsr"):
        raise NotBinaryError(f"{argument} is a sparse matrix. Pass a dense array.")
    sized = hasattr(values, "__len__") or hasattr(values, "shape") or hasattr(values, "__array__")
    if not sized or np.isscalar(values):
        raise refuse(argument, values, "an array or a list")
