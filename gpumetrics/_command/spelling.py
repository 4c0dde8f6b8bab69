"""The ways in which people write one name, one label, or nothing."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

Class = Decimal | str

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "\\n"}
_TRUTHS = {"true": Decimal(1), "yes": Decimal(1), "false": Decimal(0), "no": Decimal(0)}
# 1,000 may be a thousand, so it is not among these.
_NUMBER = re.compile(r"[+-]?\d+(\.\d*|,(?!\d{3}$)\d+)?(e[+-]?\d{1,3})?")
_TOTAL = re.compile(
    r"\W*((grand |sub-?)?totals?|sum|average|mean|overall|summe|gesamt|totale|итого|合計|合计)"
    r"\W*(\(.*\))?"
)
_LONGEST_SHOWN = 60


def fold(text: str) -> str:
    """Text without its letter case, its outer spaces and its choice among equal characters."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def matching(name: str, names: Sequence[str]) -> list[int]:
    """Where a name occurs: as typed, or failing that, however it is spaced and capitalised."""
    if exact := [place for place, other in enumerate(names) if other.strip() == name.strip()]:
        return exact
    bare = _bare(name)
    return [place for place, other in enumerate(names) if _bare(other) == bare]


def class_of(label: str) -> Class:
    """One value for all spellings of a label: TRUE, yes and 1.0 are all 1."""
    text = fold(label)
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else _TRUTHS.get(text, text)


def is_missing(cell: str) -> bool:
    return fold(cell) in _MISSING


def is_total(cell: str) -> bool:
    return _TOTAL.fullmatch(fold(cell[:_LONGEST_SHOWN])) is not None


def shown(text: str) -> str:
    return repr(text[:_LONGEST_SHOWN]) + "..." * (len(text) > _LONGEST_SHOWN)


def listed(texts: Sequence[str], most: int) -> str:
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(shown, texts[:most])) + more


def _bare(name: str) -> str:
    return fold(name.replace("_", " "))
