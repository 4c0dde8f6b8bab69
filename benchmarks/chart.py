"""Each case's speed-up against its rows."""

KINDS = {
    "counts, calibration": ("mcc", "thresholds", "calibration"),
    "curves, areas, tuning": ("roc_auc", "partial_auc", "average_precision", "curve", "best_mcc"),
    "tasks, groups, meters": (
        *("models", "label counts", "label areas", "groups", "text groups"),
        *("updates", "epoch"),
    ),
    "bootstraps": ("bootstrap roc_auc", "bootstrap mcc"),
    "drop-in, command": ("drop-in", "command"),
}


def draw(results, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.2), layout="constrained")
    ax = figure.add_subplot(xscale="log", yscale="log", xlabel="Rows")
    for (kind, jobs), marker in zip(KINDS.items(), "os^Dv", strict=True):
        points = [(r["rows"], r["speed_up"]) for r in results if r["speed_up"] and r["job"] in jobs]
        if points:
            ax.scatter(*zip(*points, strict=True), s=18, marker=marker, alpha=0.8, label=kind)
    for ratio in (1, 2, 10):
        ax.axhline(ratio, color="0.2" if ratio == 1 else "0.7", linewidth=0.8, zorder=0)
    ax.set_ylabel("Speed-up over the fastest peer")
    ax.yaxis.set_major_formatter("{x:g}x")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)
