"""Exact evaluation in JAX. Batches keep one shape for `jit`, and `where` drops the padding.

python examples/jax_loop.py
"""

import jax
import jax.numpy as jnp
import numpy as np
from toy_problem import BATCH, FEATURES, TEST_ROWS, make_rows, summary

import gpumetrics as gm


@jax.jit
def predict(parameters, features):
    weights, bias = parameters
    return features.astype(jnp.bfloat16) @ weights.astype(jnp.bfloat16) + bias.astype(jnp.bfloat16)


@jax.jit
def train_step(parameters, features, labels):
    def loss(parameters):
        logits = predict(parameters, features).astype(jnp.float32)
        return jnp.mean(jax.nn.softplus(logits) - labels * logits)

    return jax.tree.map(lambda p, gradient: p - gradient, parameters, jax.grad(loss)(parameters))


def batches(features, labels):
    """Each batch's features, labels, and which of its rows are real."""
    for start in range(0, len(labels), BATCH):
        rows = np.arange(start, start + BATCH)
        padded = rows.clip(max=len(labels) - 1)
        yield jax.device_put((features[padded], labels[padded], rows == padded))


def main():
    parameters = jnp.zeros(FEATURES), jnp.zeros(())
    for features, labels, _ in batches(*make_rows(64 * BATCH, seed=0)):
        parameters = train_step(parameters, features, labels)

    meter = gm.CurveMeter()
    for features, labels, real in batches(*make_rows(TEST_ROWS, seed=1)):
        meter.update(labels, predict(parameters, features), where=real)  # outside jit
    curve = meter.compute()
    print(summary(curve.at(0.0), curve))


if __name__ == "__main__":
    main()
