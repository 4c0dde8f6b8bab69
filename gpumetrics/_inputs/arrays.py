"""Any array-like as a NumPy array, a `CudaArray` or `Coded` text. No framework is imported."""

import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from numbers import Number
from typing import Any, TypeAlias

import numpy as np

from gpumetrics._backends.cuda.arrays import CudaArray
from gpumetrics._backends.keys import NUMERIC, own_dtype, widen
from gpumetrics._backends.protocol import Backend, Column
from gpumetrics._inputs import bits, tensors, text
from gpumetrics._inputs.text import Coded
from gpumetrics._metrics.arrays import Array, exact_array, to_host

Adopted: TypeAlias = tuple[Column, Array | None]
"""The values, and a host mask of those that are missing but not NaN, if there are any."""

_STRUCT_CODES: dict[type | None, str] = {int: "q", float: "d"}
_PLAIN_NUMBERS = int, float, complex, np.generic
_VIEWS = "string_view", "binary_view"
_ADOPTERS: dict[type, Callable[[Any], Adopted]] = {}


def adopt(values: Any, argument: str, exact: bool = False) -> Adopted:
    """With `exact`, numbers that NumPy would round stay objects, and otherwise they are rounded."""
    kind = type(values)
    if kind is np.ndarray and values.dtype in NUMERIC:
        return values, None
    try:
        column, missing = (_ADOPTERS.get(kind) or _ADOPTERS.setdefault(kind, _adopter(kind)))(
            values
        )
        if not exact and type(column) is np.ndarray and column.dtype.kind == "O":
            column = _nearest(column)
        return column, missing
    except (TypeError, ValueError) as error:
        problem = TypeError if isinstance(error, TypeError) else ValueError
        raise problem(f"{argument} cannot be read as an array. {error}") from error


def on_backend(backend: Backend, column: Column, rows: Array | None = None) -> Column:
    """A column where the backend works, or a copy of some of its rows."""
    with backend.scope():
        values = backend.array(column)
        values = values if rows is None else values[..., rows]
    return adopt(values, "")[0].view(column.dtype)


def copied(backend: Backend, column: Column) -> Column:
    with backend.scope():
        return adopt(backend.array(column).copy(order="K"), "")[0].view(column.dtype)


def _adopter(kind: type) -> Callable[[Any], Adopted]:
    def is_a(module: str, *names: str) -> bool:
        # A framework that was never imported cannot have made the array.
        found = sys.modules.get(module)
        return found is not None and issubclass(kind, tuple(getattr(found, n) for n in names))

    if issubclass(kind, CudaArray | Coded):
        return lambda column: (column, None)
    if issubclass(kind, list | tuple):
        return _from_sequence
    if is_a("torch", "Tensor"):
        return _numeric(tensors.torch_reader(kind))
    if is_a("cupy", "ndarray"):
        return _numeric(tensors.from_cupy)
    if is_a("jax", "Array"):
        return _numeric(tensors.from_jax)
    if is_a("numpy.ma", "MaskedArray"):
        return lambda array: _with_gaps(
            _from_anything(array.compressed()), np.ma.getmaskarray(array)
        )
    if is_a("pandas", "Series", "Index") or is_a("pandas.api.extensions", "ExtensionArray"):
        return _from_pandas
    if is_a("polars", "Series"):
        return _from_polars
    if is_a("pyarrow", "Array", "ChunkedArray"):
        return _from_arrow
    if is_a("pandas", "DataFrame"):
        return lambda frame: _from_frame(frame, lambda: frame.iloc[:, 0])
    if is_a("polars", "DataFrame"):
        return lambda frame: _from_frame(frame, frame.to_series)
    if is_a("pyarrow", "Table", "RecordBatch"):
        return lambda frame: _from_frame(frame, lambda: frame.column(0))
    if hasattr(kind, "__dask_graph__"):
        return _unless_lazy
    return _from_anything


def _numeric(read: Callable[[Any], Column]) -> Callable[[Any], Adopted]:
    return lambda values: (read(values), None)


def _from_pandas(column: Any) -> Adopted:
    if isinstance(column.dtype, np.dtype):
        return _from_anything(column.to_numpy())
    array = getattr(column, "array", column)
    if str(getattr(column.dtype, "pyarrow_dtype", "")).startswith((*_VIEWS, "run_end_encoded")):
        return _from_arrow(array.__arrow_array__())
    missing = np.asarray(array.isna())
    present = array[~missing] if missing.any() else array
    is_text = len(present) and isinstance(present[0], str)
    return _with_gaps(
        (text.from_pandas(present), None) if is_text else _from_anything(present), missing
    )


def _from_polars(column: Any) -> Adopted:
    if column.null_count():
        return _with_gaps(_from_polars(column.drop_nulls()), column.is_null().to_numpy())
    polars, dtype = sys.modules["polars"], column.dtype
    if type(dtype) is polars.Boolean:
        return bits.from_polars(column), None
    if type(dtype).__name__ in ("Date", "Datetime", "Duration"):  # to_numpy crashes Polars 1.0
        kind = f"{'m' if dtype == polars.Duration else 'M'}8[{getattr(dtype, 'time_unit', 'D')}]"
        return column.to_physical().to_numpy().astype(kind), None
    if type(dtype).__name__ in ("Decimal", "Int128", "UInt128"):  # NumPy has no such types
        return _from_objects(np.fromiter(column.to_list(), object, len(column)))
    if not dtype.is_numeric() and len(column) and isinstance(column[0], str):
        return text.from_polars(polars, column), None
    return _from_anything(column.to_numpy())


def _from_arrow(column: Any) -> Adopted:
    arrow = sys.modules["pyarrow"]
    # Most of Arrow's functions lack these layouts.
    if arrow.types.is_run_end_encoded(column.type):
        return _from_arrow(import_module("pyarrow.compute").run_end_decode(column))
    if str(column.type) in _VIEWS:
        column = column.cast(f"large_{str(column.type).removesuffix('_view')}")
    if column.null_count:
        return _with_gaps(_from_arrow(column.drop_null()), np.asarray(column.is_null()))
    if len(column) and isinstance(column[0].as_py(), str):
        return _unless_missing(text.from_arrow(column))
    if column.type == arrow.bool_():
        return bits.from_arrow(column), None
    return _from_anything(column)


def _from_frame(frame: Any, first_column: Callable[[], Any]) -> Adopted:
    if frame.shape[1] != 1:
        return _from_anything(frame)
    # As a matrix, integers with a null would be rounded to floats.
    values, missing = adopt(first_column(), "Its column", exact=True)
    return values[:, None], None if missing is None else missing[:, None]


def _with_gaps(present: Adopted, missing: Array) -> Adopted:
    """Spread the present values out again. Filling with NaN instead would round large integers."""
    values, also_missing = present
    if not missing.any():
        return values.reshape(missing.shape), also_missing
    numbers = values.codes if isinstance(values, Coded) else values
    spread = np.zeros(missing.shape, numbers.dtype)
    spread[~missing] = numbers
    if also_missing is not None:
        missing = missing.copy()
        missing[~missing] = also_missing
    return Coded(spread, values.names) if isinstance(values, Coded) else spread, missing


def _unless_lazy(values: Any) -> Adopted:
    if values.__dask_graph__() is None:  # xarray's, say, around an array in memory
        return adopt(
            values.data if hasattr(values, "data") else np.asarray(values), "It", exact=True
        )
    raise TypeError(
        "It is a Dask collection, which would be loaded whole. Use the same function from "
        "gpumetrics.dask, or call .compute() on it first."
    )


def _from_sequence(values: list[Any] | tuple[Any, ...]) -> Adopted:
    first = type(values[0]) if values else None
    if first is str:
        return _from_objects(np.fromiter(values, object, len(values)))
    if first is int or first is bool:
        with suppress(TypeError, ValueError):  # labels fit in bytes, which are five times quicker
            small = np.frombuffer(bytearray(values), np.uint8)
            are_bools = first is bool and small.max() < 2
            return small.view(bool) if are_bools else small.astype(int), None
    if code := _STRUCT_CODES.get(first):
        with suppress(struct.error, TypeError):  # up to twice as quick as NumPy
            return np.frombuffer(struct.Struct(f"{len(values)}{code}").pack(*values), code), None
    try:
        array = exact_array(values)
    except (RuntimeError, TypeError):  # tensors with gradients, on a GPU, or of bfloat16
        array = np.array([_on_host(item) for item in values])
    # NumPy would have turned a NaN among strings into "nan".
    return _from_anything(np.array(values, object) if array.dtype.kind in "US" else array)


def _on_host(item: Any) -> Array:
    return widen(to_host(adopt(item, "An item")[0]))


def _from_anything(values: Any) -> Adopted:
    if type(values) is np.ndarray and values.dtype in NUMERIC:
        return values, None
    if hasattr(values, "__cuda_array_interface__"):
        return _numeric(tensors.from_cuda_interface)(values)
    array = np.asarray(values)
    if array.dtype.kind == "O" or hasattr(array.dtype, "na_object"):
        return _from_objects(array.astype(object, copy=False))
    if array.dtype.kind in "UST":
        return text.from_numpy(array), None
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return array.view(own_dtype(array.dtype)), None


def _from_objects(array: Array) -> Adopted:
    """Anything with text in it is coded, and numbers become NumPy's."""
    if array.size and isinstance(array.item(0), str | bytes):
        return _unless_missing(text.from_numpy(array))
    items = array.ravel().tolist()
    missing = _are_missing(items).reshape(array.shape)
    if missing.any():
        return _with_gaps(_from_objects(array[~missing]), missing)
    kinds = set(map(type, items))
    if any(issubclass(kind, str | bytes) for kind in kinds):
        return text.from_numpy(array), None
    return array if tuple in kinds else exact_array(items).reshape(array.shape), None


def _nearest(objects: Array) -> Array:
    """Decimals, Fractions and mixed numbers as NumPy's. Anything else stays an object."""

    def nearest(item: Any) -> Any:
        if not issubclass(type(item), Number) or isinstance(item, _PLAIN_NUMBERS):
            return item
        is_whole = -(1 << 63) <= item < 1 << 64 and item == int(item)
        return int(item) if is_whole else float(item)

    items = list(map(nearest, objects.ravel().tolist()))
    array = exact_array(items)
    return (np.array(items) if array.dtype.kind == "O" else array).reshape(objects.shape)


def _unless_missing(column: Coded) -> Adopted:
    absent = _are_missing(column.names.tolist())
    missing = absent.any() and absent[column.codes]
    return column, missing if np.any(missing) else None


def _are_missing(items: list[Any]) -> Array:
    null = getattr(sys.modules.get("pandas"), "NA", None)
    return np.array([item is None or item is null or item != item for item in items], bool)
