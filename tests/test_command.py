"""The command from its arguments to its output, against scikit-learn."""

import gzip
import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

from gpumetrics._command import info, reader
from gpumetrics._command.main import main
from tests.processes import ROOT

_rng = np.random.default_rng(0)
LABELS = _rng.random(120) < 0.4
A = _rng.normal(size=120) + 1.5 * LABELS
B = _rng.normal(size=120) + 0.5 * LABELS
WEIGHTS = _rng.integers(1, 5, 120)
SITES = _rng.choice([2, 10, 33], 120)
TEXT = "outcome,a,b,weight,site\n" + "".join(
    ",".join(map(str, row)) + "\n" for row in zip(LABELS, A, B, WEIGHTS, SITES, strict=True)
)
REPORT = "report data.csv --label outcome --score a"


@pytest.fixture(autouse=True)
def _beside_the_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data.csv").write_text(TEXT)


@pytest.fixture
def output(capsys):
    def run(arguments):
        assert main(arguments.split()) == 0
        out, err = capsys.readouterr()
        assert not err
        return json.loads(out, parse_constant=pytest.fail) if "--json" in arguments else out

    return run


@pytest.fixture
def failure(capsys):
    def run(arguments, status):
        assert main(arguments.split()) == status
        out, err = capsys.readouterr()
        assert not out
        assert err.startswith("gpumetrics: ")
        assert err.removesuffix("\n").isprintable()
        return err

    return run


def process(*arguments, **streams):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, stderr=subprocess.PIPE, timeout=120, **streams)


def cells(labels, flags, weights=None):
    matrix = metrics.confusion_matrix(labels, flags, sample_weight=weights)
    return dict(zip(["tn", "fp", "fn", "tp"], matrix.ravel().tolist(), strict=True))


def test_the_default_is_youdens_threshold(output):
    (model,) = output(f"{REPORT} --json")["models"]
    fpr, tpr, thresholds = metrics.roc_curve(LABELS, A)
    assert model["threshold"] == thresholds[np.argmax(tpr - fpr)]
    assert model["counts"] == cells(LABELS, model["threshold"] <= A)
    area = model["metrics"]["roc_auc"]["value"]
    assert area == pytest.approx(metrics.roc_auc_score(LABELS, A), abs=1e-15)
    assert "youden" in output(REPORT).lower()


def test_a_report_repeats_unless_the_seed_changes(output):
    first = output(f"{REPORT} --json")
    assert first == output(f"{REPORT} --json") != output(f"{REPORT} --json --seed 1")


def test_tuning_under_constraints(output):
    found = output(f"{REPORT} --optimize PPV --at-least recall=0.9 --at-most fpr=0.9 --json")
    precision, recall, _ = metrics.precision_recall_curve(LABELS, A)
    value = found["models"][0]["metrics"]["ppv"]["value"]
    assert value == pytest.approx(precision[recall >= 0.9].max())


def test_thresholds_weights_and_segments(output):
    found = output(
        f"{REPORT} --score b --threshold B=-0.25 --threshold a=1 --weight weight --by site "
        "--level 0.9 --json"
    )
    assert found["level"] == 0.9
    for model, flags in zip(found["models"], [A >= 1, B >= -0.25], strict=True):
        assert model["counts"] == cells(LABELS, flags, WEIGHTS)
        assert [segment["segment"] for segment in model["segments"]] == [2, 10, 33]
        for segment in model["segments"]:
            own = segment["segment"] == SITES
            assert cells(LABELS[own], flags[own], WEIGHTS[own]).items() <= segment.items()


def test_the_source_is_reported(output):
    Path("more.csv").write_text("a,outcome\n,true\n0.5,\n0.5,false\n")
    found = output(
        "report *.csv --label outcome --score a --threshold 0 --pos-label no --drop-missing --json"
    )
    assert found["source"] == {
        "file": "data.csv to more.csv",
        "files": 2,
        "positive_label": "False",
        "dropped_rows": 2,
    }
    assert (found["rows"], found["positives"]) == (121, np.count_nonzero(~LABELS) + 1)


def test_text_from_the_file_stays_text(output, failure):
    Path("data.csv").write_text(TEXT.replace(",33\n", ",<script>\x1b[2J\n"))
    assert "\x1b" not in output(f"{REPORT} --threshold 0 --by site --html page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "<script>" in failure(f"{REPORT} --score site", 1)
    Path("data.csv").write_text('{"outcome": 1, "a": 1}\n["\u202e"]', encoding="utf-8")
    failure(REPORT, 1)


@pytest.mark.parametrize("page", ["data.csv", "./data.csv", "soft.html", "hard.html"])
@pytest.mark.parametrize("source", ["data.csv", "*.csv", "-"])
def test_the_input_is_never_overwritten(failure, monkeypatch, source, page):
    os.symlink("data.csv", "soft.html")
    os.link("data.csv", "hard.html")
    with open("data.csv") as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert "overwrite" in failure(f"report {source} --label outcome --score a --html {page}", 2)
    assert Path("data.csv").read_text() == TEXT


def test_nor_is_a_file_that_may_feed_a_pipe(failure, monkeypatch):
    with open(os.devnull) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        assert "overwrite" in failure("report - --label outcome --score a --html data.csv", 2)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "required"),
        ("report data.csv --label outcome", 2, "--score"),
        (f"{REPORT} --threshold nan", 2, "not a number"),
        (f"{REPORT} --threshold 0 --optimize mcc", 2, "not allowed with"),
        (f"{REPORT} --threshold 0 --at-least ppv=0.5", 2, "leave out --threshold"),
        (f"{REPORT} --threshold 0 --threshold 1", 2, "--threshold a=T"),
        (f"{REPORT} --score b --threshold a=0", 2, "--threshold b=T"),
        (f"{REPORT} --optimize auc", 2, "mcc"),
        (f"{REPORT} --at-least 0.95", 2, "sensitivity=0.95"),
        (f"{REPORT} --level 95", 2, "between 0 and 1"),
        (f"{REPORT} --seed -1", 2, "whole number"),
        (f"{REPORT} --encoding zip", 2, "not an encoding"),
        (f"{REPORT} --html nowhere/page.html", 2, "no folder nowhere"),
        (f"{REPORT} --score c", 1, "Columns: 'outcome', 'a', 'b', 'weight', 'site'"),
        ("report *.tsv --label outcome --score a", 1, "*.tsv: no such file"),
        ("report . --label outcome --score a", 1, "is a folder"),
    ],
)
def test_mistakes(failure, arguments, status, message):
    assert message in failure(arguments, status)


@pytest.mark.parametrize("package", ["duckdb", "pyarrow", "matplotlib"])
def test_an_absent_package_is_named_before_any_reading(failure, output, monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    remedy = f"of the extra 'report'. Run: pip install {package}"
    assert remedy in failure("report absent.csv --label y --score s --html page.html", 1)
    assert remedy in output("info")


def test_info_says_why_there_is_no_gpu(output, monkeypatch):
    monkeypatch.setattr(info, "why_unavailable", lambda device: "No driver.")
    text = output("info")
    assert "numpy backend (CPU): works" in text
    assert "cupy backend (GPU): does not work. No driver." in text


@pytest.mark.parametrize("interrupt", [KeyboardInterrupt(), RuntimeError("Query interrupted")])
def test_an_interrupt_is_quiet_and_leaves_nothing(capsys, monkeypatch, tmp_path, interrupt):
    def stop(self, batch):
        raise interrupt

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    monkeypatch.setattr(reader.Collector, "add", stop)
    assert main(REPORT.replace("data.csv", "-").split()) == 130
    assert capsys.readouterr() == ("", "")
    assert os.listdir() == ["data.csv"]


def test_as_a_process_on_a_pipe_and_without_heavy_imports():
    arguments = REPORT.replace("data.csv", "-").split()
    done = process(
        *["-X", "importtime", "-m", "gpumetrics", *arguments, "--threshold=0", "--json"],
        input=gzip.compress(TEXT.encode()),
        stdout=subprocess.PIPE,
    )
    assert json.loads(done.stdout)["models"][0]["counts"] == cells(LABELS, A >= 0)
    imported = {line.split()[-1] for line in done.stderr.decode().splitlines()}
    assert "numpy" in imported
    assert not imported & {"pandas", "matplotlib"}


def test_a_closed_pipe_is_quiet():
    source, sink = os.pipe()
    os.close(source)
    done = process("-m", "gpumetrics", "info", stdout=sink)
    os.close(sink)
    assert (done.returncode, done.stderr) == (141, b"")
