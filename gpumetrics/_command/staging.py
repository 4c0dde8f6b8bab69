"""Any input as a plain file that can be read twice: Parquet, or text in UTF-8."""

import io
import lzma
import os
import re
import shutil
import sys
import tempfile
from typing import IO, Any

import pyarrow as pa
from tqdm import tqdm

from gpumetrics._command.errors import BadFileError
from gpumetrics._command.paths import STDIN

PROGRESS: dict[str, Any] = {"delay": 1.0, "leave": False, "disable": None, "unit_scale": True}

_SIGNATURES = {
    "parquet": rb"PAR1(?![\w\s,;|])",
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "bz2": rb"BZh\d1AY",
    "xz": rb"\xfd7zXZ",
    "archive": rb"PK\x03\x04|\xd0\xcf\x11\xe0|(?s:.{257})ustar[\x00 ]",
    "json": rb'(\xef\xbb\xbf)?((#|//|```).*\n)?\s*(\[\s*)?\{\s*"',
}


def kind_of(path: str) -> str:
    """By its first bytes, since standard input has no extension and others may be wrong."""
    with open(path, "rb") as file:
        start = file.read(1024)
    return next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, start)), "delimited")


def rereadable(path: str, scratch: str) -> str:
    if path == STDIN:
        return copy(sys.stdin.buffer, scratch)
    if os.path.isfile(path):
        return path
    with open(path, "rb") as pipe:
        return copy(pipe, scratch)


def plain_file(path: str, encoding: str | None, scratch: str) -> str:
    if (kind := kind_of(path)) in ("gzip", "zstd", "bz2", "xz"):
        # DuckDB reads two of these itself, but takes a truncated or damaged file for a whole one.
        try:
            with lzma.open(path) if kind == "xz" else pa.input_stream(path, kind) as stream:
                path = copy(stream, scratch)
        except (OSError, EOFError, lzma.LZMAError) as error:
            raise BadFileError(f"cannot be unpacked as {kind}: {error}.") from None
    if (kind := kind_of(path)) == "archive":
        raise BadFileError("is a workbook or an archive. Save it as CSV, or unpack it.")
    if encoding is None or kind == "parquet":
        return path
    with open(path, encoding=encoding) as text:
        return copy(text, scratch)


def copy(source: IO[Any], scratch: str) -> str:
    """Text is written in UTF-8."""
    text = isinstance(source, io.TextIOBase)
    descriptor, path = tempfile.mkstemp(dir=scratch)
    with (
        open(descriptor, "w", encoding="utf-8") if text else open(descriptor, "wb") as target,
        tqdm.wrapattr(target, "write", desc="copying", **PROGRESS) as watched,
    ):
        shutil.copyfileobj(source, watched, 1 << 20)
    return path
