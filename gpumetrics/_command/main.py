"""The entry point: run a subcommand, and end any failure in one line."""

import io
import os
import sys
from collections.abc import Sequence

from gpumetrics._command import info, report
from gpumetrics._command.errors import UsageError
from gpumetrics._command.options import parse
from gpumetrics._report.text import printable

FAILED, MISUSED, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options = parse(arguments)
        print(info.run() if options.command == "info" else report.run(options), flush=True)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes again on exit, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except Exception as error:
        if str(error) == "Query interrupted":  # DuckDB's RuntimeError for Ctrl-C
            return INTERRUPTED
        print(f"gpumetrics: {printable(_explain(error))}", file=sys.stderr)
        return MISUSED if isinstance(error, UsageError) else FAILED
    return 0


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, ValueError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory for so many rows."
    return f"{type(error).__name__}: {error}"
