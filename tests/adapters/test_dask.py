"""gpumetrics.dask gives what one call on all the rows would."""

import math
import os
import tracemalloc
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpumetrics as gm
from tests import strategies
from tests.support import cells, model

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")
pd = pytest.importorskip("pandas")
gmd = pytest.importorskip("gpumetrics.dask")
shuffle = pytest.importorskip("gpumetrics._dask.shuffle")


def results(module, y, s, **options):
    """Unweighted, these must match to the last bit."""
    points = [
        module.best_threshold(y, s, "mcc", **options),
        module.best_threshold(y, s, "fpr", at_least={"recall": 0.5}, **options),
        module.best_threshold(y, s, lambda counts: counts.tn - counts.tp, **options),
    ]
    return [
        module.roc_auc(y, s, **options),
        module.roc_auc(y, s, max_fpr=0.3, **options),
        module.average_precision(y, s, **options),
        *module.confusion(y, s, [0, 0.5], **options).fp,
        *(x for p in points for x in (p.threshold, p.value, p.counts.tp, p.counts.tn)),
    ]


@pytest.mark.parametrize("most_ways", [2, 64])
@pytest.mark.parametrize(
    ("dtype", "weight_dtype"), [(np.float32, None), (np.int64, None), (np.float64, np.float64)]
)
@settings(max_examples=12)
@given(data=st.data(), chunk=st.integers(2, 12))
def test_awkward_rows_in_any_chunks(monkeypatch, most_ways, dtype, weight_dtype, data, chunk):
    monkeypatch.setattr(shuffle, "MOST_WAYS", most_ways)
    columns = data.draw(strategies.rows(dtype, weight_dtype))
    y, s, w, kept = (None if c is None else da.from_array(c, chunk) for c in columns)
    with dask.config.set(scheduler="synchronous"):
        actual = results(gmd, y, s, sample_weight=w, where=kept)
    expected = results(gm, *columns[:2], sample_weight=columns[2], where=columns[3])
    assert actual == pytest.approx(expected, rel=1e-14 if weight_dtype else 0, abs=0, nan_ok=True)


@pytest.mark.parametrize("rows", [300, 200_000])
def test_chunks_of_either_backend(on, rows):
    labels, scores = model(rows)
    y, s = (
        da.from_array(column, rows // 2).map_blocks(on, meta=np.empty(0, column.dtype))
        for column in (labels, scores)
    )
    assert results(gmd, y, s) == results(gm, labels, scores)


def test_columns_line_up_by_position():
    labels, scores = model(1000)
    expected = gm.roc_auc(labels, scores)
    frame = pd.DataFrame({"y": labels, "s": scores}, index=np.arange(1000) % 7)
    in_three, in_four = (dd.from_pandas(frame, n, sort=False) for n in (3, 4))
    for y, s in [
        (da.from_array(labels, 300), da.from_array(scores[:, None], 170)),
        (labels.tolist(), da.from_array(scores, 170)),
        (in_three.y, in_four.s),
        (in_three.y.values, in_three.s.values),
        (in_three[["y"]], da.from_array(scores, 170)),
    ]:
        assert gmd.roc_auc(y, s) == expected


def test_parquet_with_text_labels_nulls_and_empty_partitions(tmp_path):
    labels, scores = model(5000, dtype=np.float64)
    frame = pd.DataFrame({"y": np.where(labels, "yes", "no"), "s": scores, "note": "x" * 500})
    frame["row"] = frame.index
    frame.loc[::9, "y"] = None
    dd.from_pandas(frame, 10).to_parquet(tmp_path)
    read, frame = (table[table.row >= 1200] for table in (dd.read_parquet(tmp_path), frame))
    options = {"pos_label": "yes", "nan_policy": "omit"}
    assert results(gmd, read.y, read.s, **options) == results(gm, frame.y, frame.s, **options)


@pytest.mark.parametrize("name", ["confusion", "roc_auc"])
def test_bad_input_gets_the_usual_words(name):
    extra = [0.5] * (name == "confusion")
    y, s = np.array([0, 1, -1, 1, 0, 1]), np.array([math.nan, 1, 2, 3, 4, math.nan])
    for labels in (y, y[:5]):
        with pytest.raises(ValueError, match="y_") as expected:
            getattr(gm, name)(labels, s, *extra)
        with pytest.raises(ValueError, match="y_") as actual:
            getattr(gmd, name)(da.from_array(labels, 2), da.from_array(s, 2), *extra)
        assert str(actual.value) == str(expected.value)
    with pytest.raises(TypeError, match="data in memory"):
        getattr(gmd, name)(y, s, *extra)


def generated(chunks, rows, shape="random"):
    def scores(index):
        values = np.random.default_rng(index).random(rows)
        return {
            "random": values,
            "sorted": (index + values) / chunks,
            "one common value": np.where(values < 0.9, 0.5, values),
        }[shape]

    s = da.concatenate(
        [da.from_delayed(dask.delayed(scores)(index), (rows,), float) for index in range(chunks)]
    )
    return s * 1e6 % 1 < s, s


@pytest.mark.parametrize("shape", ["random", "sorted", "one common value"])
def test_memory_stays_near_one_chunk(shape):
    y, s = generated(100, 40_000, shape)
    expected = gm.roc_auc(*dask.compute(y, s))
    tracemalloc.start()
    try:
        with dask.config.set(scheduler="synchronous"):
            assert gmd.roc_auc(y, s) == expected
        assert tracemalloc.get_traced_memory()[1] < s.nbytes / 2
    finally:
        tracemalloc.stop()


@pytest.fixture
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "silence_logs": 50}
    with (
        distributed.LocalCluster(dashboard_address="127.0.0.1:0", **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def die_once(marker, counts):
    """A metric that takes its worker down the first time, after the rows have been partitioned."""
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return counts.mcc
    os._exit(1)


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_on_a_cluster_that_loses_a_worker(client, tmp_path):
    y, s = generated(8, 20_000)
    labels, scores = dask.compute(y, s)
    assert results(gmd, y, s) == results(gm, labels, scores)
    users = (s * 1e9 % 50).astype(int)
    gauc = gm.roc_auc(labels, scores, groups=users.compute(), average="rows")
    assert gmd.roc_auc(y, s, groups=users, average="rows") == gauc
    workers = set(client.nthreads())
    point = gmd.best_threshold(y, s, partial(die_once, tmp_path / "died"))
    assert point == gm.best_threshold(labels, scores, "mcc")
    assert workers - set(client.nthreads())


def assert_same_for_segments(lazy, given, rel=0.0):
    """Every function, and every average, gives on Dask what it does in memory."""

    def both(name, **options):
        with dask.config.set(scheduler="synchronous"):
            return getattr(gmd, name)(**lazy, **options), getattr(gm, name)(**given, **options)

    for average in (None, "macro", "weighted", "rows", "micro"):
        found, expected = both("roc_auc", average=average)
        assert type(found) is type(expected)
        np.testing.assert_allclose(found, expected, rel, strict=True)
    np.testing.assert_allclose(*both("average_precision"), rel, strict=True)
    found, point = both("best_threshold", metric="mcc", midpoint=True)
    np.testing.assert_array_equal(found.groups, point.groups)
    np.testing.assert_array_equal(found.threshold, point.threshold)
    assert found.names == point.names
    assert rel or found == point
    for threshold in (0, [0, 1], point):
        found, expected = both("confusion", threshold=threshold)
        np.testing.assert_allclose(cells(found), cells(expected), rel, strict=True)


@pytest.mark.parametrize("most_ways", [2, 64])
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(
    ("shape", "chunks", "axis"),
    [
        ((240,), 50, None),
        ((120, 2), (15, 2), 0),  # each task is longer than a chunk
        ((30, 8), (6, 8), 0),
        ((5, 48), (2, 10), 1),
        ((4, 2, 5, 6), (1, 2, 3, 6), (0, 2, 3)),
        ((4, 2, 5, 6), (3, 1, 5, 4), (-1, -2)),
        ((40, 6), (9, 4), "all"),
    ],
    ids=str,
)
def test_tasks_and_groups_in_any_chunks(monkeypatch, most_ways, grouped, shape, chunks, axis):
    monkeypatch.setattr(shuffle, "MOST_WAYS", most_ways)
    labels, scores = (column.reshape(shape) for column in model(240, levels=40))
    given = {"y_true": labels, "y_score": scores, "where": scores != 3}
    lazy = {name: da.from_array(column, chunks) for name, column in given.items()}
    if grouped:
        axes = range(len(shape)) if axis in (None, "all") else np.atleast_1d(axis) % len(shape)
        given["groups"] = np.random.default_rng(0).zipf(1.5, [shape[a] for a in sorted(axes)]) % 9
        lazy["groups"] = da.from_array(given["groups"], 7)
    assert_same_for_segments(lazy | {"axis": axis}, given | {"axis": axis})


def users_frame(rows=600):
    labels, scores = model(rows, dtype=np.float64)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": labels, "a": scores, "b": np.sin(scores), "w": rng.random(rows)})
    frame["user"] = [f"user {number}" for number in np.sort(rng.zipf(1.3, rows) % 40)]
    frame["day"] = pd.Timestamp("2024-02-27") + pd.to_timedelta(rng.integers(4, size=rows), "D")
    return frame.assign(row=frame.index, k=rng.integers(30, size=rows))


@pytest.mark.parametrize("keys", ["user", "day", ["day", "user"]], ids=str)
@pytest.mark.parametrize("held", ["frame", "array", "memory"])
def test_models_and_keys_from_a_frame(tmp_path, keys, held):
    frame = users_frame()
    dd.from_pandas(frame, 6).to_parquet(tmp_path)
    read, frame = (table[table.row >= 150] for table in (dd.read_parquet(tmp_path), frame))
    scores, lazy_scores = frame[["a", "b"]], read[["a", "b"]]
    if held == "array":
        scores, lazy_scores = scores.to_numpy(), da.from_array(scores.to_numpy(), (200, 1))
    lazy = {
        "y_true": read.y,
        "y_score": lazy_scores,
        "groups": (frame if held == "memory" else read)[keys],
    }
    given = {"y_true": frame.y, "y_score": scores, "groups": frame[keys]}
    assert_same_for_segments(lazy | {"axis": 0}, given | {"axis": 0})


def test_weights_of_whole_segments_add_up_as_in_memory(monkeypatch):
    monkeypatch.setattr(shuffle, "MOST_WAYS", 2)
    frame = users_frame().assign(a=lambda frame: frame.a.round(1))
    lazy = dd.from_pandas(frame, 7)
    found = gmd.roc_auc(lazy.y, lazy.a, sample_weight=lazy.w, groups=lazy.day)
    assert (
        found.tolist()
        == gm.roc_auc(frame.y, frame.a, sample_weight=frame.w, groups=frame.day).tolist()
    )


@pytest.mark.parametrize("grouped", [False, True])
def test_tasks_and_groups_in_chunks_of_either_backend(on, grouped):
    labels, scores = (column.reshape(100, 2) for column in model(200))
    given = {"y_true": labels, "y_score": scores} | (
        {"groups": np.arange(100) % 3} if grouped else {}
    )
    lazy = {n: da.from_array(c, 50).map_blocks(on, meta=c[:0]) for n, c in given.items()}
    assert_same_for_segments(lazy | {"axis": 0}, given | {"axis": 0})


def test_no_rows_give_no_groups():
    lazy = dd.from_pandas(users_frame(), 3)
    lazy = lazy[lazy.k < 0]
    assert gmd.roc_auc(lazy.y, lazy.a, groups=lazy.user).shape == (0,)
    assert gmd.confusion(lazy.y, lazy.a, 0, groups=lazy.user).shape == (0,)
    assert gmd.best_threshold(lazy.y, lazy.a, groups=lazy.k).groups.shape == (0,)


@pytest.mark.parametrize("name", ["confusion", "roc_auc"])
def test_faults_of_many_tasks_are_counted_once(name):
    extra = [0.5] * (name == "confusion")
    y, s = np.array([0, 1, 2, 1, 0, 2]), np.arange(18.0).reshape(6, 3)
    with pytest.raises(ValueError, match="2 labels outside"):
        getattr(gmd, name)(da.from_array(y, 2), da.from_array(s, 2), *extra, axis=0)
    with pytest.raises(ValueError, match="groups has 1 missing"):
        getattr(gmd, name)(
            y % 2, da.from_array(s, 2), *extra, axis=0, groups=np.where(y, y, [np.nan] + [0] * 5)
        )


@pytest.mark.parametrize("source", ["pandas", "parquet"])
@pytest.mark.parametrize("step", ["none", "set_index", "merge"])
def test_columns_of_a_shuffled_frame_stay_paired_or_are_refused(tmp_path, source, step):
    frame = users_frame(3000)
    lazy, expected = dd.from_pandas(frame, 8), gm.roc_auc(frame.y, frame.a)
    if source == "parquet":
        lazy.to_parquet(tmp_path)
        lazy = dd.read_parquet(tmp_path)
    if step == "set_index":
        lazy = lazy.set_index("k")
    if step == "merge":
        lazy = lazy.merge(
            dd.from_pandas(pd.DataFrame({"k": range(30)}), 4), on="k", broadcast=False
        )
    assert gmd.roc_auc(lazy.y, lazy.map_partitions(lambda part: part.a)) == expected
    matrix = lazy[["y", "a"]].astype(float).values
    assert gmd.roc_auc(matrix[:, 0], matrix[:, 1]) == expected
    if step != "none":
        with pytest.raises(ValueError, match=r"disk shuffle.*persist"):
            gmd.roc_auc(lazy.y.values, lazy.a.values)
        lazy = lazy.persist()
    assert gmd.roc_auc(lazy.y.values, lazy.a.values) == expected


def test_a_chunked_xarray():
    xarray = pytest.importorskip("xarray")
    labels, scores = (
        xarray.DataArray(c.reshape(20, 20), dims=("row", "label")) for c in model(400)
    )
    y, s = labels.chunk(7), scores.chunk(9)
    assert gmd.roc_auc(y, s, axis=0).tolist() == gm.roc_auc(labels, scores, axis=0).tolist()
    assert gmd.roc_auc(y[:, 0], s[:, 0]) == gm.roc_auc(labels[:, 0], scores[:, 0])
    with pytest.raises(ValueError, match="axes are named"):
        gmd.roc_auc(y, s.T, axis=0)


def test_frames_with_their_columns_in_another_order_are_refused():
    lazy = dd.from_pandas(users_frame(), 3)
    with pytest.raises(ValueError, match="columns are named"):
        gmd.roc_auc(lazy[["a", "b"]] > 0, lazy[["b", "a"]], axis=0)


@pytest.mark.parametrize("segments", ["groups", "sorted groups", "long tasks", "short tasks"])
def test_memory_stays_near_one_chunk_with_segments(segments):
    y, s = generated(60, 120_000)
    options = {"axis": 0}
    if segments == "groups":
        options = {"groups": (s * 1e9 % 5000).astype(int)}
    elif segments == "sorted groups":
        options = {"groups": da.arange(len(s), chunks=s.chunks) // 1000}
    else:
        y, s = (column.reshape(-1, 3 if segments == "long tasks" else 600) for column in (y, s))
    expected = gm.roc_auc(*dask.compute(y, s), **dask.compute(options)[0])
    tracemalloc.start()
    try:
        with dask.config.set(scheduler="synchronous"):
            np.testing.assert_array_equal(gmd.roc_auc(y, s, **options), expected)
        assert tracemalloc.get_traced_memory()[1] < s.nbytes / 2
    finally:
        tracemalloc.stop()
