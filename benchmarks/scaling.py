"""How time and extra memory grow with the rows."""

import tracemalloc

import gpumetrics as gm
from benchmarks.held import Cell
from benchmarks.measure import median_seconds

SIZES = 10_000_000, 30_000_000, 100_000_000
JOBS = {
    "confusion": lambda y, s: gm.confusion(y, s, 0.5),
    "calibration": gm.calibration,
    "roc_auc": gm.roc_auc,
    "roc_auc with weights": lambda y, s: gm.roc_auc(y, s, sample_weight=s),
    "best_threshold": gm.best_threshold,
    "curve": gm.curve,
    "report": gm.report,
}


def table(scale):
    """A row for each job, with nanoseconds and peak extra bytes a row at each size."""
    sizes = [max(round(size * scale), 100) for size in SIZES]
    lines = {name: [name] for name in JOBS}
    for size in sizes:
        columns = Cell("", size).make(0)[:2]
        for name, run in JOBS.items():
            tracemalloc.start()
            run(*columns)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            seconds = median_seconds(run, [columns], "cpu", 0)
            lines[name].append(f"{1e9 * seconds / size:.1f} ns, {peak / size:.1f} B")
    header = ["a row of", *(f"{size:,}" for size in sizes)]
    return [header, ["---"] * len(header), *lines.values()]
