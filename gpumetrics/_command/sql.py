"""Pieces of DuckDB's SQL. Columns go by position, so no name from a file is ever an identifier."""

import glob
import os
from collections.abc import Iterable

EITHER_MARK = ".,"
AMBIGUOUS = r"\s*[+-]?[1-9]\d{0,2}[.,]\d{3}\s*"
"""A number whose mark may be a decimal one, or may set off thousands."""


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def file(path: str) -> str:
    """Just this local file, though DuckDB takes any name for a glob or a URL."""
    return literal(glob.escape(os.path.abspath(path)))


def text_columns(names: Iterable[str]) -> str:
    return "{" + ", ".join(f"{literal(name)}: 'VARCHAR'" for name in names) + "}"


def aliases(count: int) -> list[str]:
    return [f"c{place}" for place in range(count)]


def number(text: str, mark: str, is_certain: bool) -> str:
    """The double that some text spells with this decimal mark, or NULL.

    Thousands may be set off in a number that shows the mark too, or if the user named the mark.
    """

    def parsed(cell: str) -> str:
        if mark == EITHER_MARK:
            cell = f"CASE WHEN NOT regexp_full_match({cell}, '{AMBIGUOUS}') THEN {cell} END"
        elif mark == ",":
            cell = f"CASE WHEN NOT contains({cell}, '.') THEN {cell} END"
        point = cell if mark == "." else f"replace({cell}, ',', '.')"
        return f"TRY_CAST({point} AS DOUBLE)"

    # Only the cells that fail the plain cast pay for tidying.
    tidy = f"replace({text}, '\N{MINUS SIGN}', '-')"
    tidy = rf"regexp_replace({tidy}, '^\pZ+|\pZ+$', '', 'g')"
    tidy = rf"regexp_replace({tidy}, '\pZ*%$', 'e-2')"
    if mark != EITHER_MARK:
        other = "." if mark == "," else ","
        fraction = rf"([{mark}]\d+){'?' * is_certain}"
        grouped = rf"[+-]?[1-9]\d{{0,2}}([{other}\pZ]\d{{3}})+{fraction}"
        bare = rf"regexp_replace({tidy}, '[{other}\pZ]', '', 'g')"
        tidy = f"CASE WHEN regexp_full_match({tidy}, '{grouped}') THEN {bare} ELSE {tidy} END"
    return f"coalesce({parsed(text)}, {parsed(tidy)})"
