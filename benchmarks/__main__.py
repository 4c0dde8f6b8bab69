"""Times gpumetrics beside its peers, checks that the answers agree, and prints a table."""

import argparse
import json
import math
import os
import platform
import re
import shutil
import statistics
import subprocess
import sys
import warnings
from functools import partial
from importlib import metadata
from pathlib import Path

import torch

from benchmarks import cases, chart, gpu, grid, overheads, scaling, steps
from benchmarks.contenders import BASELINE, OURS
from benchmarks.measure import measure

PACKAGES = "numpy", "torch", "scikit-learn", "torchmetrics", "torcheval", "rapidstats", "scors"
PACKAGES += "polars", "polarbearings"


def main():
    options = parse_options()
    on_gpu = options.device == "cuda" and options.cases in ("cpu", "cuda")
    passed = gpu.run_checks() if options.check else True
    report = {"machine": describe_machine(on_gpu), "results": [], "overheads": []}
    if on_gpu:
        report |= gpu.extras(options.scale, options.seconds)

    warnings.simplefilter("ignore")  # the peers' deprecations
    if options.cases == "scaling":
        print(report["machine"], "", *map(table_row, scaling.table(options.scale)), sep="\n")
        return 0
    if options.cases == "steps":
        print(report["machine"], end="\n\n")
        steps.report(options.device, options.scale, options.seconds, options.only)
        return 0
    for name, run in work(options):
        if re.search(options.only, name, re.IGNORECASE):
            print(f"timing {name}", file=sys.stderr, flush=True)
            report["results"].append(run())
    for case in overheads.CASES if options.cases == "cpu" else ():
        if re.search(options.only, case.name, re.IGNORECASE):
            print(f"timing {case.name}", file=sys.stderr, flush=True)
            report["overheads"].append(case.measure(options.scale, options.seconds))
    if options.json:
        options.json.write_text(json.dumps(report, indent=1))
    if options.chart:
        chart.draw(report["results"], options.chart)
    print_report(report, on_gpu)
    if on_gpu and torch.cuda.is_available():
        steps.report(
            "cuda",
            options.scale,
            options.seconds,
            options.only or r"(BinaryF1Score|labelAUROC)\(\)",
        )
    return 0 if passed and not any(result["wrong"] for result in report["results"]) else 1


def work(options):
    """Each case's name, and a function that measures it."""
    if options.cases in ("cpu", "cuda"):
        for case in cases.GPU if options.cases == "cuda" else cases.CPU:
            yield case.name, partial(measure, case, options.device, options.scale, options.seconds)
        return
    fixed = {"drop-in": cases.DROP_IN, "command": cases.COMMAND}
    for cell in fixed.get(options.cases) or grid.sample(options.cells, options.seed):
        cell = cell.with_rows(max(round(cell.rows * options.scale), 100))
        yield str(cell), partial(grid.measure, cell, options.seconds)


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    add(
        "--cases",
        choices=["cpu", "cuda", "steps", "grid", "drop-in", "command", "scaling"],
        help="by default the device's; the last four run on the CPU",
    )
    add("--only", default="", help="run the cases whose names match this pattern")
    add("--cells", type=int, default=240, help="how many to draw from the grid")
    add("--seed", type=int, default=0, help="which to draw from the grid")
    add("--scale", type=float, default=1, help="multiply every size by this")
    add("--seconds", type=float, help="time for each measurement: 0.5, or in the grid 0.05")
    add("--json", type=Path, help="write every time and answer to this file")
    add("--chart", type=Path, help="draw each speed-up against its rows in this file")
    add("--check", action="store_true", help="first test and sanitise on the GPU")
    options = parser.parse_args()
    options.cases = options.cases or options.device
    if options.seconds is None:
        options.seconds = 0.05 if options.cases == "grid" else 0.5
    return options


def describe_machine(on_gpu):
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    names = [*PACKAGES, *(name for name in installed if on_gpu and name.startswith("cupy"))]
    versions = ", ".join(f"{name} {installed[name]}" for name in names if name in installed)
    device = (
        torch.cuda.get_device_name() if on_gpu else f"{os.cpu_count()} {platform.machine()} CPUs"
    )
    return f"{device}; commit {commit()}; Python {platform.python_version()}, {versions}"


def commit():
    command = ["git", "describe", "--always", "--dirty"]
    found = shutil.which("git") and subprocess.run(command, capture_output=True, text=True).stdout
    return (found or "unknown").strip()


def print_report(report, on_gpu):
    header = ["work", OURS, "fastest peer", "speed-up", "target"]
    header += [BASELINE, "against the ceiling"] if on_gpu else []
    print(report["machine"], "", table_row(header), table_row(["---"] * len(header)), sep="\n")
    for result in report["results"]:
        seconds, peer = result["seconds"], result["fastest_peer"]
        cells = [result["case"], duration(seconds[OURS])]
        cells += (
            [f"{peer}, {duration(seconds[peer])}", f"{result['speed_up']:.1f}x"]
            if peer
            else ["", ""]
        )
        cells.append(f"{result['target']}x" if result.get("target") else "")
        if on_gpu:
            cells += [duration(seconds.get(BASELINE)), against_ceiling(result, report)]
        print(table_row(cells))

    if report["overheads"]:
        print_overheads(report["overheads"])
    print()
    # `binarize` is one comparison, beside which any library is either slow or the same thing.
    raced = [r for r in report["results"] if r["speed_up"] and r["job"] != "binarize"]
    for title, results in {
        "All cases": raced,
        "Under 10,000 rows": [result for result in raced if result["rows"] < 10_000],
        "From 10,000 rows": [result for result in raced if result["rows"] >= 10_000],
    }.items():
        if ratios := [result["speed_up"] for result in results]:
            print(
                f"{title}: geometric mean {statistics.geometric_mean(ratios):.1f}x, lowest "
                f"{min(ratios):.1f}x; of {len(ratios)}, {sum(r < 2 for r in ratios)} under 2x and "
                f"{sum(r < 1 for r in ratios)} under 1x"
            )
    if on_gpu:
        print(f"Device-to-device copy: {report['copy_bytes_per_second'] / 1e12:.2f} TB/s")
        print(f"Bare uint32 sort, for 1e8 keys: {duration(report['sort_seconds_per_key'] * 1e8)}")
        print(f"Host time of a meter update: {duration(report['update_host_seconds'])}")
        print(f"First call on a cold cache: {duration(report['cold_start_seconds'])}")
    skipped = {skip for result in report["results"] for skip in result.get("skipped", {}).items()}
    for name, reason in sorted(skipped):
        print(f"skipped {name}: {reason}")
    for result in report["results"]:
        for name in result["different"]:
            theirs, ours = (result["answers"][who] for who in (name, OURS))
            verdict = "WRONG" if result["wrong"] else "differs"
            print(f"{verdict}: {result['case']}: {name} gives {theirs}, {OURS} {ours}")


def print_overheads(results):
    header = ["work", OURS, "against", "times as long", "target"]
    print("", table_row(header), table_row(["---"] * len(header)), sep="\n")
    for result in results:
        ours, plain = result["seconds"], result["plain"]
        against = f"{result['against']}, {duration(plain)}"
        print(
            table_row(
                [
                    result["case"],
                    duration(ours),
                    against,
                    f"{ours / plain:.1f}",
                    str(result["target"]),
                ]
            )
        )


def against_ceiling(result, report):
    seconds = result["seconds"][OURS]
    if result["ceiling"] == "copy":
        return f"{result['bytes'] / seconds / report['copy_bytes_per_second']:.0%} of copy"
    if result["ceiling"] == "sort":
        return f"{seconds / result['rows'] / report['sort_seconds_per_key']:.2f}x the sort"
    return ""


def duration(seconds):
    if seconds is None:
        return ""
    value, unit = (seconds * 1e6, "µs") if seconds < 1e-3 else (seconds * 1e3, "ms")
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f} {unit}"


def table_row(cells):
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    sys.exit(main())
