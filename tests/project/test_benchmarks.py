"""The benchmark runs at tiny sizes, and its libraries agree. Nothing here asserts a speed."""

import json

import pytest

from tests.processes import run


@pytest.mark.parametrize(
    "cases", ["cpu", "cuda", pytest.param("grid", marks=pytest.mark.slow), "drop-in"]
)
def test_rehearsal(cases, tmp_path):
    pytest.importorskip("torch")
    options = "--device=cpu", f"--cases={cases}", "--scale=0.0001", "--seconds=0", "--cells=48"
    table = run("-m", "benchmarks", *options, f"--json={tmp_path}/out.json")
    report = json.loads((tmp_path / "out.json").read_text())
    assert all(f"| {result['case']} |" in table for result in report["overheads"])
    for result in report["results"]:
        assert f"| {result['case']} |" in table
        assert not result["wrong"]


@pytest.mark.slow
@pytest.mark.usefixtures("device")
def test_rehearsal_of_the_gpu_run():
    pytest.importorskip("torch")
    table = run("-m", "tests.software_device", "tests/rehearse_gpu_benchmark.py", "--check")
    assert table.count("every kernel agrees with NumPy") == 2
    assert "| calibration, 1e8 |" in table
