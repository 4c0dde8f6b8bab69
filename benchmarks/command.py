"""The whole command on a file, against a script that finds only the point values."""

import json
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

from benchmarks.contenders import JOBS, OURS, Contender
from benchmarks.held import POSITIVE, as_numpy, polars

SCRIPT = """
import sys, pandas
from sklearn import metrics
path = sys.argv[1]
table = pandas.read_csv(path) if path.endswith("csv") else pandas.read_parquet(path)
y, s = table["label"], table["score"]
y = y == "spam" if y.dtype.kind not in "bif" else y == 1
fpr, tpr, thresholds = metrics.roc_curve(y, s)
metrics.confusion_matrix(y, s >= thresholds[(tpr - fpr).argmax()])
print(metrics.auc(fpr, tpr), metrics.average_precision_score(y, s))
"""

_folder = cache(tempfile.TemporaryDirectory)


def _write(kind, labels, scores, *_):
    table = polars.DataFrame({"label": as_numpy(labels), "score": as_numpy(scores)})
    path = Path(_folder().name, f"rows.{kind}")
    getattr(table, f"write_{kind}")(path)
    return str(path), ["--pos-label", POSITIVE] * (table["label"].dtype == polars.String)


def _ours(path, options):
    command = "-m", "gpumetrics", "report", path, "--label=label", "--score=score", "--json"
    report = json.loads(subprocess.check_output([sys.executable, *command, *options]))
    return [report["models"][0]["metrics"][m]["value"] for m in ("roc_auc", "average_precision")]


def _script(path, _):
    return list(map(float, subprocess.check_output([sys.executable, "-c", SCRIPT, path]).split()))


for job, kind in {"command": "csv", "command on Parquet": "parquet"}.items():
    JOBS[job] += [
        Contender(library, "", run, False, partial(_write, kind))
        for library, run in ((OURS, _ours), ("scikit-learn", _script))
    ]
