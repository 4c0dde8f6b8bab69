"""What each of two processes checks of the drop-in. test_torchmetrics.py launches this."""

import warnings

import torch
import torch.distributed as dist
import torchmetrics

import gpumetrics.torchmetrics as ours


class Counting(ours.BinaryPrecision):
    def __init__(self, **options):
        super().__init__(**options)
        self.add_state("batches", torch.tensor(0), "sum")

    def update(self, preds, target):
        super().update(preds, target)
        self.batches += 1

    def compute(self):
        return super().compute() + self.batches


def make(**options):
    samplewise = ours.BinaryRecall(multidim_average="samplewise", **options)
    kinds = ours.BinaryAUROC, ours.BinaryAveragePrecision, ours.BinaryF1Score, ours.BinaryAccuracy
    labels = ours.MultilabelAUROC(9, average="micro", **options)
    return torchmetrics.MetricCollection(
        [samplewise, labels, Counting(**options), *(kind(**options) for kind in kinds)]
    )


def batch(seed):
    generator = torch.Generator().manual_seed(seed)
    # Only the first shows that the scores are logits.
    preds = torch.rand(4, 9, generator=generator) - int(seed == 0)
    return preds, (torch.rand(4, 9, generator=generator) < 0.5).long()


def main():
    warnings.filterwarnings("ignore", ".*before the ``update``")
    dist.init_process_group("gloo")
    metrics, rank = make(), dist.get_rank()
    for seeds in ([[0, 1], [2]], [[3, 4], []]):
        alone = make(sync_on_compute=False)
        for owner, own in enumerate(seeds):
            for seed in own:
                for collection in [alone, metrics] if owner == rank else [alone]:
                    collection.update(*batch(seed))
        torch.testing.assert_close(metrics.compute(), alone.compute())
        metrics.reset()

    both = [torch.cat(parts) for parts in zip(batch(0), batch(1), strict=True)]
    stepwise = ours.BinaryAUROC(dist_sync_on_step=True)
    torch.testing.assert_close(stepwise(*batch(rank)), ours.BinaryAUROC()(*both))
    doubled = ours.BinaryStatScores(dist_sync_fn=lambda tensor, group: [tensor, tensor])
    assert doubled(*batch(1)).mul(2).tolist() == doubled.compute().tolist()
    dist.destroy_process_group()
    print("rank passed")


if __name__ == "__main__":
    main()
