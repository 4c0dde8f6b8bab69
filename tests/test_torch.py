"""Meters over torch.distributed."""

import pytest

import gpumetrics as gm
from tests.processes import torchrun

synced = pytest.importorskip("gpumetrics.torch").synced


def test_three_gloo_ranks():
    assert torchrun(3, "tests/ranks.py").count("rank passed") == 3


def test_without_a_process_group_it_copies(on):
    meter = gm.ConfusionMeter(0.5)
    meter.update(on([1]), on([0.75]))
    copy = synced(meter)
    meter.update(on([1]), on([0.75]))
    assert (copy.compute().tp, meter.compute().tp) == (1, 2)
    with pytest.raises(TypeError, match="not Counts"):
        synced(meter.compute())
