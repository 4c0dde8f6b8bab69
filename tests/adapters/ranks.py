"""What each of three gloo processes checks. test_torch.py launches this."""

import importlib.util
import math
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

import gpumetrics as gm
from gpumetrics.torch import EvaluationSampler, synced
from tests.support import METERS, model, result


def batches_of(rank):
    """Rank 0 has three float32 batches, one weighted; rank 1 one in bfloat16; rank 2 none."""
    for index in range([3, 1, 0][rank]):
        labels, scores = map(torch.from_numpy, model(300 + 50 * index, 10 * rank + index))
        weights = torch.arange(len(labels)) if index == 2 else None
        yield labels, scores.bfloat16() if rank else scores, weights


def uneven_ranks_of_mixed_precision(rank):
    for make in METERS:
        own, everything = make(), make()
        for other in range(3):
            for batch in batches_of(other):
                for meter in [everything, own] if other == rank else [everything]:
                    meter.update(*batch)
        before = own.state_dict()
        assert result(synced(own)) == result(synced(own)) == result(everything)
        assert own.state_dict() == before


def idle_ranks(rank):
    meter, by_task = gm.CurveMeter(), gm.ConfusionMeter(0.5, axis=0)
    assert math.isnan(synced(meter).compute().roc_auc)
    if rank == 0:
        meter.update([0, 1, 0, 1], [0.125, 0.375, 0.5, 0.875])
        by_task.update([1], [[0.25, 0.75]])
    assert synced(meter).compute().roc_auc == 3 / 4
    assert synced(by_task).compute().tp.tolist() == [0, 1]


def calibration_and_narrow_rows_of_tasks(rank):
    labels, scores = (torch.from_numpy(column.reshape(3, 20, 2)) for column in model(120))
    losses, curves = gm.CalibrationMeter(from_logits=True), gm.CurveMeter(axis=0)
    losses.update(labels[rank].ravel(), scores[rank].ravel())
    curves.update(labels[rank], scores[rank].half())
    expected = gm.calibration(labels, scores, from_logits=True, axis="all")
    assert synced(losses).compute().log_loss == pytest.approx(expected.log_loss)
    areas = gm.roc_auc(labels, scores.half(), axis=(0, 1)).tolist()
    assert [curve.roc_auc for curve in synced(curves).compute()] == areas


def keys_and_samples_that_differ_by_rank(rank):
    """Rank 2 is idle."""
    labels, scores = (torch.from_numpy(column.reshape(2, 30)) for column in model(60))
    numbers = torch.arange(60).reshape(2, 30) % 7 + torch.tensor([[0], [4]])
    words = [[f"user {number}" for number in row] for row in numbers.tolist()]
    for each, keys in (
        ([numbers[0], numbers[1].int()], numbers.ravel()),
        (words, words[0] + words[1]),
    ):
        counts, curves = gm.ConfusionMeter(0), gm.CurveMeter()
        for meter in (counts, curves) * (rank < 2):
            meter.update(labels[rank], scores[rank], groups=each[rank])
        expected = gm.curve(labels.ravel(), scores.ravel(), groups=keys)
        assert synced(counts).groups.tolist() == expected.groups.tolist()
        assert synced(counts).compute() == expected.at(0)
        assert synced(curves).compute().best() == expected.best()
    counts, curves = (
        gm.ConfusionMeter(0, axis=1, samplewise=True),
        gm.CurveMeter(axis=1, samplewise=True),
    )
    for meter in (counts, curves) * (rank < 2):
        meter.update(labels[rank].reshape(3, 10), scores[rank].reshape(3, 10))
    expected = gm.confusion(labels.reshape(6, 10), scores.reshape(6, 10), 0, axis=1)
    assert synced(counts).compute() == synced(curves).compute().at(0) == expected
    counts = gm.ConfusionMeter(0)
    counts.update([1], [1.0], groups=["a" if rank == 1 else 1])
    with pytest.raises(TypeError, match="Convert them to one kind"):
        synced(counts)


def trouble_on_one_rank_raises_on_all(rank):
    for make in METERS:
        meter = make()
        meter.update([-1 if rank == 2 else 0, 1], [math.nan if rank == 1 else 0.25, 0.75])
        with pytest.raises(ValueError, match=r"1 missing value.*-1 and 0"):
            synced(meter).compute()
        meter.reset()
        meter.update([1], [1] if rank == 2 else [0.5])
        with pytest.raises(TypeError, match="cannot mix"):
            synced(meter)
    with pytest.raises(ValueError, match="differ in threshold"):
        synced(gm.ConfusionMeter(rank // 2))


def a_group_with_no_padding(rank):
    group = dist.new_group([1, 2])
    labels, scores, meter = [1, 0, 1], [0.25, 0.5, 0.75], gm.CurveMeter()
    if rank == 0:
        with pytest.raises(ValueError, match="not in the group"):
            synced(meter, group)
        return
    for row in EvaluationSampler(labels, group):
        meter.update(labels[row], scores[row])
    assert synced(meter, group).compute().roc_auc == 1 / 2


def a_dtensor_is_refused_with_advice_that_works(rank):
    mesh = init_device_mesh("cpu", (3,))
    labels, scores = map(torch.from_numpy, model(300))
    sharded, expected = distribute_tensor(scores, mesh, [Shard(0)]), gm.roc_auc(labels, scores)
    for options in ({"y_score": sharded}, {"y_score": scores, "where": sharded > 0}):
        with pytest.raises(TypeError, match=r"DTensor.*\.to_local\(\).*\.full_tensor\(\)"):
            gm.roc_auc(labels, **options)
    meter = gm.CurveMeter()
    meter.update(labels.chunk(3)[rank], sharded.to_local())
    assert synced(meter, mesh.get_group()).compute().roc_auc == expected
    assert gm.roc_auc(labels, sharded.full_tensor()) == expected
    on_its_way = sharded.redistribute(placements=[Replicate()], async_op=True).to_local()
    assert type(on_its_way) is not torch.Tensor
    assert gm.roc_auc(labels, on_its_way) == expected


def accelerate_may_not_shard_again(rank):
    if importlib.util.find_spec("accelerate"):
        from accelerate.data_loader import prepare_data_loader

        loader = torch.utils.data.DataLoader(range(101), 16, sampler=EvaluationSampler(range(101)))
        with pytest.raises(RuntimeError, match=r"Do not pass this loader to prepare\(\)"):
            list(prepare_data_loader(loader, num_processes=3, process_index=rank))


def main():
    made_early = EvaluationSampler(range(7))
    dist.init_process_group(
        "gloo" if torch.cuda.is_available() else None, timeout=timedelta(seconds=120)
    )
    rank = dist.get_rank()
    assert (list(made_early), len(made_early)) == [([0, 3, 6], 3), ([1, 4], 2), ([2, 5], 2)][rank]
    uneven_ranks_of_mixed_precision(rank)
    idle_ranks(rank)
    calibration_and_narrow_rows_of_tasks(rank)
    keys_and_samples_that_differ_by_rank(rank)
    trouble_on_one_rank_raises_on_all(rank)
    a_group_with_no_padding(rank)
    a_dtensor_is_refused_with_advice_that_works(rank)
    accelerate_may_not_shard_again(rank)
    dist.barrier()
    dist.destroy_process_group()
    print("rank passed")


if __name__ == "__main__":
    main()
