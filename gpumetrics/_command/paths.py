"""Which files are meant, and keeping output away from them."""

import glob
import os
import sys

from gpumetrics._command.errors import UsageError

STDIN = "-"


def expand(patterns: list[str]) -> list[str]:
    """Each file once. A name that exists is never taken for a glob."""
    paths: dict[str, str] = {}
    for pattern in patterns:
        if os.path.isdir(pattern):
            example = os.path.join(pattern, "*.parquet")
            raise ValueError(f"{pattern} is a folder. Name its files, as in '{example}'.")
        found = [pattern]
        if pattern != STDIN and not os.path.exists(pattern):
            matches = glob.glob(os.path.expanduser(pattern), recursive=True)
            found = sorted(filter(os.path.isfile, matches))
        if not found:
            raise ValueError(f"{pattern}: no such file.")
        for path in found:
            paths.setdefault(os.path.realpath(path), path)
    return list(paths.values())


def check_output(output: str, inputs: list[str]) -> None:
    if output in ("", STDIN) or os.path.isdir(output):
        raise UsageError(f"--html needs a file's name, such as report.html, not {output!r}.")
    if not os.path.isdir(folder := os.path.dirname(output) or os.curdir):
        raise UsageError(f"--html cannot write {output}, since there is no folder {folder}.")
    if not os.path.exists(output):
        return
    existing = os.stat(output)
    for path in inputs:
        if os.path.samestat(existing, os.stat(sys.stdin.fileno() if path == STDIN else path)):
            raise UsageError(f"--html {output} would overwrite the input. Choose another name.")
    # A pipe hides the name of the file that feeds it.
    if STDIN in inputs or not all(map(os.path.isfile, inputs)):
        page = output.lower().endswith((".html", ".htm"))
        if existing.st_size and not page:
            raise UsageError(f"--html {output} might overwrite the input. Name it *.html.")
