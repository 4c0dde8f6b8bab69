"""Hypothesis strategies for awkward rows."""

import ml_dtypes
import numpy as np
from hypothesis import strategies as st


def values(dtype):
    """Any value of the type but NaN, with its edges likely."""
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        edges = [low, low + 1, 0, 1, high // 2, high // 2 + 1, high - 1, high]
        return st.sampled_from(edges) | st.integers(low, high)
    info = ml_dtypes.finfo(dtype)
    sizes = [
        0,
        info.smallest_subnormal,
        info.smallest_normal,
        0.5,
        1,
        1 + info.eps,
        info.max,
        np.inf,
    ]
    edges = [sign * float(size) for size in sizes for sign in (1, -1)]
    infinity = int(np.array(np.inf, dtype).view(f"u{dtype.itemsize}"))
    magnitudes = st.integers(0, infinity).map(
        lambda bits: float(np.array(bits, f"u{dtype.itemsize}").view(dtype))
    )
    return st.sampled_from(edges) | magnitudes | magnitudes.map(lambda size: -size)


@st.composite
def rows(draw, dtype, weight_dtype=None, max_rows=30):
    """(labels, scores, weights, where), with ties likely. Weights add up without rounding."""
    size = draw(st.integers(0, max_rows))

    def column(elements, column_dtype):
        return np.array(draw(st.lists(elements, min_size=size, max_size=size)), column_dtype)

    pool = draw(st.lists(values(np.dtype(dtype)), min_size=1, max_size=12))
    weights = st.sampled_from(
        [0, 1, 2, 3, 96] + [0.25] * (np.dtype(weight_dtype).kind not in "iub")
    )
    return (
        column(st.booleans(), bool),
        column(st.sampled_from(pool), dtype),
        None if weight_dtype is None else column(weights, weight_dtype),
        column(st.sampled_from([True, True, False]), bool) if draw(st.booleans()) else None,
    )
