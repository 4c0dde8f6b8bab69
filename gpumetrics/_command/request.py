"""What the user asks of each file."""

from collections.abc import Sequence
from dataclasses import dataclass

from gpumetrics._command.errors import BadFileError
from gpumetrics._command.spelling import listed, matching


@dataclass(frozen=True)
class Request:
    label: str
    scores: tuple[str, ...]
    weight: str | None = None
    by: str | None = None
    pos_label: str | None = None
    drop_missing: bool = False
    decimal: str | None = None
    encoding: str | None = None

    @property
    def numbers(self) -> tuple[str, ...]:
        return self.scores if self.weight is None else (*self.scores, self.weight)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.label, *self.numbers, *([] if self.by is None else [self.by]))

    def locate(self, header: Sequence[str]) -> dict[str, int]:
        """The position of each column that was asked for."""
        places = {}
        for name in self.columns:
            found = matching(name, header)
            if not found:
                raise BadFileError(f"no column is named {name!r}. Columns: {listed(header, 200)}.")
            if len(found) > 1:
                numbers = " and ".join(str(place + 1) for place in found[:2])
                raise BadFileError(f"columns {numbers} are both named {name!r}. Rename one.")
            places[name] = found[0]
        used = [places[name] for name in (self.label, *self.scores)]
        if twice := [header[place] for place in used if used.count(place) > 1]:
            raise BadFileError(f"column {twice[0]!r} is given twice among --label and --score.")
        return places
