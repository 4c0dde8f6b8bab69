"""`gpumetrics report`: from files to a Report, and from that to text."""

import dataclasses
import os
from argparse import Namespace
from pathlib import Path
from typing import Any, cast

import gpumetrics
from gpumetrics._command import info
from gpumetrics._command.errors import UsageError
from gpumetrics._command.paths import STDIN, check_output, expand
from gpumetrics._command.request import Request
from gpumetrics._command.spelling import matching
from gpumetrics._report.build import MOST_MODELS


def run(options: Namespace) -> str:
    """Everything that can be refused without reading is refused first."""
    if absent := info.why_absent(info.READING + (() if options.html is None else info.PLOTTING)):
        raise ValueError(f"This needs {absent}")
    from gpumetrics._command.reader import read

    if len(options.score) > MOST_MODELS:
        raise UsageError(f"A report takes up to {MOST_MODELS} scores, not {len(options.score):,}.")
    threshold = _threshold(options)
    paths = expand(options.files)
    if options.html is not None:
        check_output(options.html, paths)
    request = Request(
        label=options.label,
        scores=tuple(options.score),
        weight=options.weight,
        by=options.by,
        pos_label=options.pos_label,
        drop_missing=options.drop_missing,
        decimal=options.decimal,
        encoding=options.encoding,
    )
    table = read(paths, request)
    report = gpumetrics.report(
        table.labels,
        table.scores,
        threshold=threshold,
        optimize=options.optimize,
        at_least=options.at_least and dict(options.at_least),
        at_most=options.at_most and dict(options.at_most),
        groups=cast(Any, table.segments),
        sample_weight=table.weights,
        level=options.level,
        rng=options.seed,
    )
    source: dict[str, str | int] = {"file": _title(paths), "positive_label": table.positive_label}
    if len(paths) > 1:
        source["files"] = len(paths)
    if options.drop_missing:
        source["dropped_rows"] = table.dropped_rows
    report = dataclasses.replace(report, source=source)
    if options.html is not None:
        Path(options.html).write_text(report.to_html(), encoding="utf-8")
    return report.to_json() if options.json else str(report)


def _threshold(options: Namespace) -> float | dict[str, float] | None:
    if options.threshold is None:
        return None
    if options.at_least or options.at_most:
        raise UsageError("--at-least and --at-most pick a threshold, so leave out --threshold.")
    names, numbers = zip(*options.threshold, strict=True)
    if names == ("",):
        return numbers[0]
    places = [matching(score, names) for score in options.score]
    if sorted(places) != [[place] for place in range(len(names))]:
        each = " ".join(f"--threshold {score}=T" for score in options.score)
        raise UsageError(f"Give one --threshold T for all scores, or one for each: {each}")
    return {score: numbers[place] for score, (place,) in zip(options.score, places, strict=True)}


def _title(paths: list[str]) -> str:
    title = paths[0] if len(paths) == 1 else f"{paths[0]} to {paths[-1]}"
    # A name may hold bytes that are not text, which no page could be written with.
    return "standard input" if title == STDIN else os.fsencode(title).decode(errors="replace")
