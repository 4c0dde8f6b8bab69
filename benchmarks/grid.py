"""A seeded sample of every function, way in, size, type and shape of data.

Every library starts from the same objects, so a peer's time includes the conversion that it needs.
"""

import random
import sys

import numpy as np

from benchmarks import command, drop_in  # noqa: F401  (they register their jobs)
from benchmarks.contenders import BASELINE, JOBS, OURS
from benchmarks.held import CONTAINERS, LABELS, POSITIVE, SCORES, SHAPES, Cell, converter
from benchmarks.measure import median_seconds

# Each size, and how often it is drawn. A cell has from that many rows to twice as many.
SIZES = {100: 3, 1000: 3, 10_000: 4, 100_000: 4, 1_000_000: 3, 5_000_000: 1, 25_000_000: 0.4}
PREVALENCES = 0.001, 0.02, 0.3, 0.5, 0.99
# On more rows than this, only the two peers that were fastest on so many are timed.
PILOT_ROWS = 300_000

# The drop-in's functions take turns as one job.
DROP_IN = "drop-in"
ROTA = [
    *("mcc", "roc_auc", "average_precision", "curve", "best_mcc", "thresholds", "calibration"),
    *(DROP_IN, "partial_auc", "binarize", "models", "groups", "updates", "epoch", DROP_IN),
    *("mcc", "roc_auc", "bootstrap roc_auc", "bootstrap mcc", "compare", "select", "report"),
    *(DROP_IN, "command", "label counts", "label areas", "text groups"),
]
FIXED_EXTRAS = {"models": "models", "compare": "models", "select": "models", "groups": "groups"}
FIXED_EXTRAS |= {"label counts": "rows x labels", "label areas": "rows x labels"}
FIXED_EXTRAS |= {"text groups": "text keys"}
UNMASKED = {"binarize", "updates", "epoch", "command"}
UNWEIGHTED = UNMASKED | {"bootstrap roc_auc", "bootstrap mcc"}
PROBABILITIES_ONLY = {"thresholds", "calibration", "label counts", *drop_in.LOSSES}
# Their peers would take minutes on more.
MOST_ROWS = {"bootstrap roc_auc": 2e5, "bootstrap mcc": 2e5, "report": 2e6, "command": 2e6}
MOST_ROWS |= dict.fromkeys(["compare", "select", *drop_in.NAMES], 2e6)
MOST_ROWS |= dict.fromkeys(["updates", "epoch", "text groups"], 1e7)


def sample(count, seed):
    rng = random.Random(seed)
    for turn in range(count):
        job = ROTA[turn % len(ROTA)]
        job = rng.choice(drop_in.NAMES) if job == DROP_IN else job
        (size,) = rng.choices(list(SIZES), SIZES.values())
        while 2 * size > MOST_ROWS.get(job, 5e7):
            (size,) = rng.choices(list(SIZES), SIZES.values())
        rows = round(size * 2 ** rng.random())
        while True:
            traits = [list(CONTAINERS), SCORES, list(LABELS), PREVALENCES, SHAPES]
            extra = FIXED_EXTRAS.get(job) or rng.choice(["", "", "weights", "where"])
            cell = Cell(job, rows, *map(rng.choice, traits), extra)
            if _can_exist(cell):
                yield cell
                break


def _can_exist(cell):
    job, container, text = cell.job, cell.container, cell.labels == "string"
    is_drop_in = job in drop_in.NAMES
    return not any(
        [
            cell.scores == "bfloat16" and container != "torch",
            cell.scores == "float16" and container not in ("NumPy", "torch"),
            cell.shape == "strided" and container not in ("NumPy", "torch", "pandas"),
            container == "list" and (cell.scores not in ("float64", "int64") or cell.rows > 2e6),
            text and (container == "torch" or cell.rows > 1e7),
            cell.extra in ("models", "rows x labels") and container not in ("NumPy", "torch"),
            cell.extra == "rows x labels" and text,
            cell.extra == "text keys" and container == "torch",
            cell.extra == "weights" and (job in UNWEIGHTED),
            cell.extra == "where" and (job in UNMASKED or is_drop_in),
            job in PROBABILITIES_ONLY and ("int" in cell.scores or cell.shape == "signed"),
            is_drop_in and cell.scores == "bfloat16",
            job in ("updates", "epoch") and (container not in ("NumPy", "torch") or text),
            job == "command" and (container != "pandas" or cell.shape == "strided"),
        ]
    )


def measure(cell, budget):
    contenders = [
        contender
        for contender in JOBS[cell.job]
        if contender.library != BASELINE and (contender.takes_weights or cell.extra != "weights")
    ]
    seconds, answers = _race(cell.with_rows(min(cell.rows, PILOT_ROWS)), contenders, budget)
    if cell.rows > PILOT_ROWS:
        finalists = [OURS, *sorted(set(seconds) - {OURS}, key=seconds.get)[:2]]
        seconds, _ = _race(cell, [c for c in contenders if c.library in finalists], budget)
    ours = seconds.pop(OURS)
    peer = min(seconds, key=seconds.get, default=None)
    # scikit-learn sums float32 input in float32, and a bootstrap differs by chance.
    judges = [] if "bootstrap" in cell.job else {"scikit-learn", "Polars"} & set(answers)
    different = [n for n in judges if not np.allclose(answers[n], answers[OURS], 2e-3, 1e-6, True)]
    return {
        "case": str(cell),
        "job": DROP_IN if cell.job in drop_in.NAMES else cell.job,
        "rows": cell.rows,
        "seconds": {OURS: ours} | seconds,
        "fastest_peer": peer,
        "speed_up": peer and seconds[peer] / ours,
        "answers": {name: np.asarray(answer, float).tolist() for name, answer in answers.items()},
        "different": different,
        "wrong": bool(different),
    }


def _race(cell, contenders, budget):
    # Enough inputs that neither a cache nor a branch predictor can learn them.
    datasets = [cell.make(seed) for seed in range(min(max(500_000 // cell.rows, 1), 16))]
    seconds, answers = {}, {}
    for contender in contenders:
        inputs = [contender.prepare(*data) for data in datasets] if contender.prepare else datasets
        run = contender.run if contender.prepare else _runner(cell, contender)
        try:
            answers[contender.library] = run(*inputs[0])
            seconds[contender.library] = median_seconds(run, inputs, "cpu", budget)
        except BaseException as error:  # Rust's panics are no Exceptions
            if contender.library == OURS or isinstance(error, KeyboardInterrupt):
                raise
            answers.pop(contender.library, None)
            print(f"  {contender.library} cannot: {str(error)[:90]!r}", file=sys.stderr)
    return seconds, answers


def _runner(cell, contender):
    if contender.library != OURS:
        convert = converter(cell, contender.form)
        return lambda *columns: contender.run(*convert(*columns))
    options = {"pos_label": POSITIVE} if cell.labels == "string" else {}
    if cell.extra == "where":
        return lambda y, s, extra, where: contender.run(y, s, extra, where=where, **options)
    return lambda y, s, extra, _: contender.run(y, s, extra, **options)
