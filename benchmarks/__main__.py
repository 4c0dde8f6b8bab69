"""Times gpumetrics beside its peers, checks that the answers agree, and prints a table."""

import argparse
import json
import math
import os
import platform
import sys
import warnings
from importlib import metadata
from pathlib import Path

import torch

from benchmarks import cases, gpu
from benchmarks.contenders import BASELINE, OURS
from benchmarks.measure import measure

PACKAGES = "numpy", "torch", "scikit-learn", "torchmetrics", "torcheval", "rapidstats", "scors"


def main():
    options = parse_options()
    on_gpu = options.device == "cuda"
    passed = gpu.run_checks() if options.check else True
    report = {"machine": describe_machine(on_gpu), "results": []}
    if on_gpu:
        report |= gpu.extras(options.scale, options.seconds)

    warnings.simplefilter("ignore")  # the peers' deprecations
    for case in cases.GPU if (options.cases or options.device) == "cuda" else cases.CPU:
        if options.only.lower() in case.name.lower():
            print(f"timing {case.name}", file=sys.stderr, flush=True)
            report["results"].append(measure(case, options.device, options.scale, options.seconds))
    if options.json:
        options.json.write_text(json.dumps(report, indent=1))
    print_report(report, on_gpu)
    return 0 if passed and not any(result["wrong"] for result in report["results"]) else 1


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    default = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "cuda"], default=default)
    parser.add_argument("--cases", choices=["cpu", "cuda"], help="run the other device's cases")
    parser.add_argument("--only", default="", help="run the cases whose names contain this")
    parser.add_argument("--scale", type=float, default=1, help="multiply every size by this")
    parser.add_argument("--seconds", type=float, default=0.5, help="time for each measurement")
    parser.add_argument("--json", type=Path, help="write every time and answer to this file")
    parser.add_argument("--check", action="store_true", help="first test and sanitise on the GPU")
    return parser.parse_args()


def describe_machine(on_gpu):
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    names = [*PACKAGES, *(name for name in installed if on_gpu and name.startswith("cupy"))]
    versions = ", ".join(f"{name} {installed[name]}" for name in names if name in installed)
    device = (
        torch.cuda.get_device_name() if on_gpu else f"{os.cpu_count()} {platform.machine()} CPUs"
    )
    return f"{device}; Python {platform.python_version()}, {versions}"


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
        cells.append(f"{result['target']}x" if result["target"] else "")
        if on_gpu:
            cells += [duration(seconds.get(BASELINE)), against_ceiling(result, report)]
        print(table_row(cells))

    print()
    if ratios := [math.log(r["speed_up"]) for r in report["results"] if r["speed_up"]]:
        print(f"Geometric mean: {math.exp(sum(ratios) / len(ratios)):.1f}x")
    if on_gpu:
        print(f"Device-to-device copy: {report['copy_bytes_per_second'] / 1e12:.2f} TB/s")
        print(f"Bare uint32 sort, for 1e8 keys: {duration(report['sort_seconds_per_key'] * 1e8)}")
        print(f"Host time of a meter update: {duration(report['update_host_seconds'])}")
        print(f"First call on a cold cache: {duration(report['cold_start_seconds'])}")
    skipped = {skip for result in report["results"] for skip in result["skipped"].items()}
    for name, reason in sorted(skipped):
        print(f"skipped {name}: {reason}")
    for result in report["results"]:
        for name in result["different"]:
            theirs, ours = (result["answers"][who] for who in (name, OURS))
            verdict = "WRONG" if result["wrong"] else "differs"
            print(f"{verdict}: {result['case']}: {name} gives {theirs}, {OURS} {ours}")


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
