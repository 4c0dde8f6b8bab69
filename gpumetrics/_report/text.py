"""A report for the terminal."""

import textwrap

from gpumetrics._metrics.tables import aligned
from gpumetrics._report.sections import Section, Table
from gpumetrics._report.sections import printable as printable

_WIDTH = 100


def render(sections: list[Section]) -> str:
    blocks = []
    for section in sections:
        title = printable(section.title)
        blocks.append(f"{title}\n{'=' * len(title)}\n" + "\n\n".join(map(_part, section.parts)))
    return "\n\n".join(blocks)


def _part(part: str | Table) -> str:
    if isinstance(part, str):
        return "\n".join(
            textwrap.fill(line, _WIDTH, break_long_words=False, break_on_hyphens=False)
            for line in part.split("\n")
        )
    return "\n".join(aligned([list(map(printable, row)) for row in part]))
