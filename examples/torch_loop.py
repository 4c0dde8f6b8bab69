"""Exact evaluation under autocast, on any number of GPUs or CPU processes.

torchrun --standalone --nproc-per-node 2 examples/torch_loop.py
"""

import os

import torch
import torch.distributed as dist

# PyTorch would import this later, and it would then keep the process group's threads alive past
# destroy_process_group, which can abort Python as it exits.
import torch.distributed.nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset
from toy_problem import BATCH, FEATURES, TEST_ROWS, make_rows, summary

import gpumetrics as gm
from gpumetrics.torch import EvaluationSampler, synced


def train(model, loader, device):
    model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for features, labels in loader:
        with torch.autocast(device.type, torch.bfloat16):
            logits = model(features.to(device))[:, 0]
            loss = binary_cross_entropy_with_logits(logits, labels.to(device).float())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


@torch.no_grad()
def evaluate(model, loader, device):
    # The scores are logits, so the threshold is 0.
    counts, curve = gm.ConfusionMeter(0.0), gm.CurveMeter()
    for features, labels in loader:
        with torch.autocast(device.type, torch.bfloat16):
            logits = model(features.to(device))
        labels = labels.to(device)
        counts.update(labels, logits)
        curve.update(labels, logits)
    return synced(counts).compute(), synced(curve).compute()


def main():
    on_gpu = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if on_gpu else "cpu")
    dist.init_process_group("nccl" if on_gpu else "gloo", device_id=device if on_gpu else None)
    torch.manual_seed(0)
    model = torch.nn.Linear(FEATURES, 1).to(device)
    training, testing = (
        TensorDataset(*map(torch.from_numpy, make_rows(rows, seed)))
        for seed, rows in enumerate([64 * BATCH, TEST_ROWS])
    )

    train(model, DataLoader(training, BATCH, sampler=DistributedSampler(training)), device)
    # Evaluate the bare model: its DDP wrapper may communicate in the forward pass, and would
    # then wait for ever on a rank that has one batch fewer.
    loader = DataLoader(testing, BATCH, sampler=EvaluationSampler(testing))
    print(summary(*evaluate(model.eval(), loader, device)), flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
