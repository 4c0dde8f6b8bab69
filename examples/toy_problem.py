"""The data that the training examples share."""

import numpy as np

FEATURES = 16
BATCH = 256
# One more than a multiple of two ranks' batches, so that rank 0 gets a batch that rank 1 does not.
TEST_ROWS = 8 * BATCH + 1


def make_rows(count, seed):
    """Features, and labels that are a noisy function of them."""
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((count, FEATURES), np.float32)
    return features, features[:, :4].sum(axis=1) + rng.standard_normal(count) > 1


def summary(counts, curve):
    return f"rows {counts.total}, MCC {counts.mcc:.4f}, AUROC {curve.roc_auc:.4f}"
