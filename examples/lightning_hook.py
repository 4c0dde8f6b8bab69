"""Exact validation metrics in Lightning, on two processes.

python examples/lightning_hook.py
"""

import lightning
import torch
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.utils.data import DataLoader, TensorDataset
from toy_problem import BATCH, FEATURES, TEST_ROWS, make_rows, summary

import gpumetrics as gm
from gpumetrics.torch import EvaluationSampler, synced


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(FEATURES, 1)
        self.meter = gm.CurveMeter()

    def training_step(self, batch):
        features, labels = batch
        return binary_cross_entropy_with_logits(self.layer(features)[:, 0], labels.float())

    def validation_step(self, batch):
        features, labels = batch
        self.meter.update(labels, self.layer(features))

    def on_validation_epoch_end(self):
        curve = synced(self.meter).compute()
        self.meter.reset()
        self.log("auroc", curve.roc_auc)  # the same on every rank already
        print(summary(curve.at(0.0), curve), flush=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.05)


def main():
    torch.manual_seed(0)
    training, testing = (
        TensorDataset(*map(torch.from_numpy, make_rows(rows, seed)))
        for seed, rows in enumerate([64 * BATCH, TEST_ROWS])
    )
    trainer = lightning.Trainer(
        accelerator="gpu" if torch.cuda.device_count() >= 2 else "cpu",
        devices=2,
        precision="bf16-mixed",
        max_epochs=1,
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    validation = DataLoader(testing, BATCH, sampler=EvaluationSampler(testing))
    trainer.fit(Classifier(), DataLoader(training, BATCH), validation)


if __name__ == "__main__":
    main()
