"""A state as plain values, and back. What a released version wrote must always load.

The format holds only dicts, lists, strings, numbers and None, so `torch.load(weights_only=True)`
and JSON both take it. An array is its little-endian bytes in base64.
"""

import binascii
import datetime
import json
import zlib
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict, replace
from numbers import Number
from typing import Any

import numpy as np

from gpumetrics._backends.audit import Audit
from gpumetrics._backends.protocol import StoredRows
from gpumetrics._inputs.faults import raise_if_interrupted
from gpumetrics._meters.state import Counted, State
from gpumetrics._metrics.arrays import Array
from gpumetrics._metrics.group_keys import numpy_time, plain_keys

# Version 2 added rows of narrow scores, calibration's tables and several axes, so 1 is a subset of
# it. Version 3 added groups, samples and names, which `_from_version_2` fills in.
FORMAT_VERSION = 3

# Pickle's protocol 2, which torch.save uses, cannot hold a string of 4 GB.
_ROWS_PER_PIECE = 1 << 27


def save(settings: dict[str, Any], state: State) -> dict[str, Any]:
    raise_if_interrupted(state.audit)
    audit = asdict(state.audit)
    del audit["interruptions"]
    body = {
        "format_version": FORMAT_VERSION,
        "settings": settings,
        "family": state.family,
        "tasks": None if state.tasks is None else list(state.tasks),
        "audit": {k: list(v) if isinstance(v, tuple) else v for k, v in audit.items()},
        "tables": [
            {"bins": bins, "weighted": weighted, "cells": _save_array(table)}
            for (bins, weighted), table in state.tables.items()
        ],
        "rows": [
            asdict(replace(piece.map(_save_array), names=_save_keys(piece.names)))
            for rows in state.rows
            for piece in _pieces(rows, bool(settings["samplewise"]))
        ],
        "counted": [
            {"cells": _save_array(table), "weighted": weighted, "keys": _save_keys(keys)}
            for table, weighted, keys in state.counted
        ],
        "is_grouped": state.is_grouped,
        "key_kind": state.key_kind,
        "names": deepcopy(state.names),
    }
    return {**body, "checksum": _checksum(body)}


def load(saved: Mapping[str, Any]) -> tuple[dict[str, Any], State]:
    """The settings and the state, from what `save` gave."""
    if not isinstance(saved, Mapping):
        raise TypeError(f"state must be what state_dict() gave, not a {type(saved).__name__}.")
    version = saved.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ValueError(
            f"state has format version {version}, but this gpumetrics reads up to "
            f"{FORMAT_VERSION}. Upgrade gpumetrics."
        )
    body = {key: value for key, value in saved.items() if key != "checksum"}
    if saved.get("checksum") != _checksum(body):
        raise ValueError(
            "state is damaged, or did not come from a meter's state_dict(): its checksum does not "
            "match. Load an intact copy."
        )
    body = body if version == FORMAT_VERSION else _from_version_2(body)
    audit = {k: tuple(v) if isinstance(v, list) else v for k, v in body["audit"].items()}
    return body["settings"], State(
        body["family"],
        None if body["tasks"] is None else tuple(body["tasks"]),
        Audit(**audit),  # type: ignore[arg-type]
        {(t["bins"], t["weighted"]): _load_array(t["cells"]) for t in body["tables"]},
        [
            replace(StoredRows(**rows).map(_load_array), names=_load_keys(rows.get("names")))
            for rows in body["rows"]
        ],
        [
            Counted(_load_array(part["cells"]), part["weighted"], _load_keys(part["keys"]))
            for part in body["counted"]
        ],
        body["is_grouped"],
        body["key_kind"],
        deepcopy(body["names"]),
    )


def _from_version_2(body: dict[str, Any]) -> dict[str, Any]:
    """Its meters took no groups, and pooled what lay at one place along the first axis."""
    is_grouped = False if body["tables"] or body["rows"] else None
    settings = body["settings"] | {
        "samplewise": False if isinstance(body["settings"]["axis"], list) else None
    }
    return body | {
        "settings": settings,
        "counted": [],
        "is_grouped": is_grouped,
        "key_kind": None,
        "names": {},
    }


def _pieces(rows: StoredRows, are_samples: bool) -> list[StoredRows]:
    axis, shape = 0 if are_samples else -1, rows.classes.shape
    step = max(1, _ROWS_PER_PIECE * shape[axis] // max(1, rows.classes.size))
    parts = [slice(start, start + step) for start in range(0, shape[axis], step)]
    return [rows[part] if are_samples else rows[..., part] for part in parts]


def _save_keys(keys: Array | None) -> Any:
    if keys is None:
        return None
    return (
        _save_array(keys) if keys.dtype.kind in "biufmMSU" else list(map(_save_key, keys.tolist()))
    )


def _load_keys(saved: Any) -> Array | None:
    if isinstance(saved, list):
        return np.fromiter(map(_load_key, saved), object, len(saved))
    return saved and _load_array(saved)


def _save_key(key: Any) -> Any:
    """An object of any other type becomes its text, under which it still meets its like."""
    if type(key) is str:
        return key
    if isinstance(key, tuple):
        return list(map(_save_key, key))
    if isinstance(key, datetime.datetime) and key.tzinfo and not getattr(key, "nanosecond", 0):
        return {"instant": key.isoformat()}
    if isinstance(key, datetime.date | datetime.timedelta):
        key = numpy_time(key)
    if isinstance(key, np.datetime64 | np.timedelta64):
        return {"time": _save_array(np.array(key))}
    if isinstance(key, bytes):
        return {"bytes": key.hex()}
    (plain,) = plain_keys(np.fromiter([key], object))
    return {"fraction": plain} if isinstance(key, Number) and isinstance(plain, str) else plain


def _load_key(saved: Any) -> Any:
    match saved:
        case list():
            return tuple(map(_load_key, saved))
        case {"instant": text}:
            return datetime.datetime.fromisoformat(text)
        case {"time": array}:
            time = _load_array(array)[()]
            return time if isinstance(time.item(), int) else time.item()
        case {"bytes": digits}:
            return bytes.fromhex(digits)
        case {"fraction": text}:
            from fractions import Fraction  # slow to import, and rarely needed

            return Fraction(text)
    return saved


def _save_array(array: Array) -> dict[str, Any]:
    dtype = array.dtype.newbyteorder("<")
    data = binascii.b2a_base64(array.astype(dtype, copy=False).tobytes(), newline=False)
    return {"dtype": dtype.str, "shape": list(array.shape), "base64": data.decode("ascii")}


def _load_array(saved: dict[str, Any]) -> Array:
    array = np.frombuffer(binascii.a2b_base64(saved["base64"]), saved["dtype"])
    return array.astype(array.dtype.newbyteorder("=")).reshape(saved["shape"])


def _checksum(body: Mapping[str, Any]) -> int:
    checksum = 0
    for text in json.JSONEncoder(sort_keys=True, skipkeys=True, default=repr).iterencode(body):
        checksum = zlib.crc32(text.encode(), checksum)
    return checksum
