"""The drop-in beside torchmetrics itself."""

import copy
import inspect
import io
import math
import pickle
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot

from gpumetrics._backends.cpu.backend import NUMPY
from tests.processes import run, torchrun

torch = pytest.importorskip("torch")
torchmetrics = pytest.importorskip("torchmetrics")
ours = pytest.importorskip("gpumetrics.torchmetrics")
theirs = torchmetrics.classification
from tests.fixtures.drop_in_v2 import CASES, KINDS, together  # noqa: E402
from tests.fixtures.drop_in_v2 import batch as saved_batch  # noqa: E402

NAMES = [name for name in ours.__all__ if name.startswith(("Binary", "Multilabel"))]
REQUIRED = {"num_labels": 3, "beta": 2.0, "min_precision": 0.6, "min_recall": 0.6}
REQUIRED |= {"min_specificity": 0.6, "min_sensitivity": 0.6}
VARIANTS = {
    "threshold": [0.3],
    "ignore_index": [-100],
    "average": ["micro", "weighted", None],
    "multidim_average": ["samplewise"],
    "thresholds": [11, [0.1, 0.45, 0.5, 0.8]],
    "max_fpr": [0.3],
    "normalize": ["true", "pred", "all"],
    "weights": ["quadratic"],
    "norm": ["l2", "max"],
}


def cases():
    for name in NAMES:
        parameters = inspect.signature(getattr(theirs, name).__init__).parameters
        required = {key: value for key, value in REQUIRED.items() if key in parameters}
        variants = [{key: v} for key in VARIANTS if key in parameters for v in VARIANTS[key]]
        if "multidim_average" in parameters and "average" in parameters:
            variants += [{"multidim_average": "samplewise", "average": "micro"}]
        if "thresholds" in parameters and "average" in parameters:
            variants += [
                {"thresholds": 11, "average": average} for average in ("micro", "weighted")
            ]
        for options in [{}, *variants]:
            yield pytest.param(name, required | options, id=f"{name}-{options}")


def batches(kind, shape=(20, 3, 4), ignore=None, count=3):
    generator = torch.Generator().manual_seed(0)
    for _ in range(count):
        target = (torch.rand(shape, generator=generator) < 0.4).long()
        logits = torch.randn(shape, generator=generator) + target
        if ignore is not None:
            target[torch.rand(shape, generator=generator) < 0.2] = ignore
        ties = (logits.sigmoid() * 15).round() / 16
        preds = {"logits": logits, "ties": ties, "decisions": (logits > 0).long()}
        yield preds[kind], target


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-6, equal_nan=True)


@pytest.mark.parametrize(("name", "options"), list(cases()))
def test_beside_the_original(name, options):
    has_threshold = "threshold" in inspect.signature(getattr(theirs, name).__init__).parameters
    for kind in ["logits", "ties", *["decisions"] * has_threshold]:
        found, expected = (getattr(module, name)(**options) for module in (ours, theirs))
        results = []
        for step, batch in enumerate(batches(kind, ignore=options.get("ignore_index"))):
            results.append(
                [(metric if step == 1 else metric.update)(*batch) for metric in (found, expected)]
            )
        results.append([found.compute(), expected.compute()])
        if "EER" in name:  # ours is the crossing, and theirs the nearest point
            torch.testing.assert_close(*results[-1], rtol=0, atol=0.1)
            continue
        for pair in results:
            assert_close(*pair)


@pytest.mark.parametrize("name", [name for name in NAMES if "EER" not in name])
@pytest.mark.parametrize("label", [0, 1])
def test_one_class_follows_the_original(name, label):
    parameters = inspect.signature(getattr(theirs, name).__init__).parameters
    options = {key: value for key, value in REQUIRED.items() if key in parameters}
    options |= {"zero_division": 1} if "F1" in name or name.endswith("yPrecision") else {}
    batch = torch.linspace(0.1, 0.4, 12).reshape(4, 3), torch.full((4, 3), label)
    with warnings.catch_warnings(action="ignore"):
        found, expected = (getattr(module, name)(**options)(*batch) for module in (ours, theirs))
    torch.testing.assert_close(found, expected, equal_nan=True, check_dtype=False)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_16_bit_scores_are_their_float32_copy(dtype):
    preds, target = next(batches("logits"))
    for make in (
        ours.BinaryCalibrationError,
        ours.BinaryF1Score,
        ours.BinaryROC,
        partial(ours.MultilabelAUROC, 3, "micro"),
    ):
        assert_close(make()(preds.to(dtype), target), make()(preds.to(dtype).float(), target))


def test_constructors_are_the_originals():
    assert inspect.signature(ours.BinaryAUROC).parameters["max_fpr"].default is None
    assert isinstance(ours.BinaryAUROC(), torchmetrics.Metric)
    assert ours.BinaryHammingDistance().higher_is_better is False
    metric = ours.F1Score("multilabel", 0.25, num_labels=4)
    assert (type(metric), metric.threshold, metric.average) == (
        ours.MultilabelF1Score,
        0.25,
        "micro",
    )
    assert type(ours.AUROC(task="binary")) is ours.BinaryAUROC
    with pytest.raises(ValueError, match="threshold"):
        ours.BinaryAccuracy(threshold=2.0)
    assert type(ours.AUROC(task="multiclass", num_classes=3)) is theirs.MulticlassAUROC
    assert issubclass(ours.AUROC, torchmetrics.Metric)
    for kind in (theirs.BinaryF1Score, ours.BinaryFBetaScore, ours.BinaryStatScores):
        assert isinstance(ours.F1Score("binary"), kind)


def value(metric, *pairs, dtype=torch.float32):
    for preds, target in pairs:
        metric.update(torch.tensor(preds, dtype=dtype), torch.tensor(target))
    return metric.compute().tolist()


def test_exact_where_the_original_is_wrong():
    assert value(ours.BinaryAUROC(), ([0.875, 0.9375], [0, 0]), ([1.5, 2], [1, 1])) == 1
    assert value(ours.BinaryAUROC(), ([20, 21, 22, 23], [0, 0, 1, 1])) == 1
    assert value(ours.BinaryAUROC(), ([6.5, 7, 7.5, 8], [0, 0, 1, 1]), dtype=torch.bfloat16) == 1
    assert value(ours.BinaryMatthewsCorrCoef(), ([0.0] * 10, [1] + [0] * 9)) == 0
    assert value(ours.BinaryEER(), ([0.1, 0.4, 0.35, 0.8, 0.9], [0, 0, 1, 1, 1])) == pytest.approx(
        1 / 3
    )


@pytest.mark.parametrize("outside", [-0.5, 1.5])
def test_logits_are_decided_once_for_all_rows(outside):
    pairs = ([0.25, 0.375], [1, 1]), ([outside], [int(outside > 0)])
    for order in (pairs, pairs[::-1]):
        assert value(ours.BinaryAccuracy(), *order) == 1
    metric = ours.BinaryAccuracy()
    assert [metric(*map(torch.tensor, pair)).item() for pair in pairs[::-1]] == [1, 1]
    assert value(ours.BinaryAccuracy(), ([0.25, 0, 1, 0.5], [0, 0, 1, 0])) == 1


@pytest.mark.parametrize("make", [ours.BinaryAUROC, ours.BinaryF1Score])
def test_bad_input(make):
    with pytest.raises(ValueError, match="preds has a bad"):
        value(make(), ([math.nan, 0.5], [0, 1]))
    with pytest.raises(ValueError, match="other than 0, 1 and ignore_index"):
        value(make(), ([0.25, 0.5], [-1, 1]))
    with pytest.raises(RuntimeError, match="same shape"):
        value(make(), ([[0.25, 0.5]] * 2, [0, 1]))


def test_bad_decisions_and_shapes():
    with pytest.raises(ValueError, match="an integer other than 0 and 1"):
        value(ours.BinaryF1Score(), ([2, 1], [0, 1]), dtype=torch.int64)
    with pytest.raises(ValueError, match="num_labels=3"):
        value(ours.MultilabelF1Score(3), ([[0.5, 0.5]], [[0, 1]]))


def six(module):
    names = "AUROC", "AveragePrecision", "Accuracy", "F1Score", "Precision", "Recall"
    return [getattr(module, f"Binary{name}")() for name in names]


@pytest.mark.parametrize("steps", ["uuu", "fff", "ufu", "fuf", "ulu"])
def test_a_collection_over_epochs(steps):
    """Steps are update, forward, or an update followed by reading the members, as log_dict does."""
    found, expected = (
        ours.MetricCollection(six(ours)),
        torchmetrics.MetricCollection(six(theirs), compute_groups=False),
    )
    for kind in ("logits", "ties"):
        for step, batch in zip(steps, batches(kind), strict=True):
            assert_close(
                *((each if step == "f" else each.update)(*batch) for each in (found, expected))
            )
            if step == "l":
                assert len(found.items()) == 6
        assert_close(found.compute(), expected.compute())
        for metric in (*found.values(copy_state=False), expected):
            metric.reset()


@pytest.mark.parametrize("step", ["update", "forward"])
def test_a_collection_sorts_once(step, monkeypatch):
    metrics, sorts = ours.MetricCollection([*six(ours), ours.BinaryEER()]), []
    original = NUMPY.windowed_curve
    for _ in range(2):
        for batch in batches("logits", count=5):
            getattr(metrics, step)(*batch)
        with monkeypatch.context() as patch:
            patch.setattr(NUMPY, "windowed_curve", lambda *a: sorts.append(1) or original(*a))
            metrics.compute()
        metrics.reset()
    assert len(sorts) == 2


def test_thresholds_that_agree_on_the_first_batch_are_not_grouped():
    metrics = ours.MetricCollection({"low": ours.BinaryRecall(0.3), "high": ours.BinaryRecall(0.4)})
    for score in (0.9, 0.35):
        metrics.update(torch.tensor([score]), torch.tensor([1]))
    assert metrics.compute() == {"low": 1, "high": 0.5}


def test_metrics_that_differ_are_not_grouped():
    class Negated(ours.BinaryAUROC):
        def update(self, preds, target):
            super().update(-preds, target)

    first, *rest = batches("logits")
    seasoned = ours.BinaryAUROC()
    seasoned.update(*first)
    members = {"plain": ours.BinaryAUROC(), "negated": Negated(), "seasoned": seasoned}
    metrics = ours.MetricCollection(
        members | {"low": ours.BinaryRecall(0.1), "high": ours.BinaryRecall(0.9)}
    )
    for batch in rest:
        metrics.update(*batch)
    found = metrics.compute()
    assert_close(found["negated"], 1 - found["plain"])
    assert found["seasoned"] != found["plain"]
    assert found["low"] > found["high"]
    assert_close(Negated()(*first), 1 - ours.BinaryAUROC()(*first))


def through_a_checkpoint(metric):
    metric.persistent(True)
    file, resumed = io.BytesIO(), copy.deepcopy(metric)
    torch.save(torch.nn.Sequential(metric).state_dict(), file)
    resumed.reset()
    torch.nn.Sequential(resumed).load_state_dict(
        torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    )
    return resumed


def merged(metric):
    empty = metric.clone()
    empty.reset()
    empty.merge_state(metric)
    return empty


@pytest.mark.parametrize(
    "clone",
    [
        copy.deepcopy,
        lambda metric: pickle.loads(pickle.dumps(metric)),
        through_a_checkpoint,
        merged,
    ],
)
@pytest.mark.parametrize(
    ("name", "options"),
    [("MultilabelAUROC", {"num_labels": 3}), ("BinaryF1Score", {"multidim_average": "samplewise"})],
)
def test_copies_go_on_by_themselves(name, options, clone):
    first, second, third = batches("logits")
    found, expected = (getattr(module, name)(**options) for module in (ours, theirs))
    assert found.state_dict() == {}
    for metric in (found, expected):
        metric.update(*first)
    twin, expected_twin = clone(found), expected.clone()
    for metric, batch in (
        (found, second),
        (expected, second),
        (twin, third),
        (expected_twin, third),
    ):
        metric.update(*batch)
    assert_close((found.compute(), twin.compute()), (expected.compute(), expected_twin.compute()))


@pytest.mark.parametrize(
    "cast",
    [lambda m: m.to(torch.bfloat16), lambda m: m.half(), lambda m: m[0].set_dtype(torch.half)],
)
@pytest.mark.parametrize(
    "make", [ours.BinaryAccuracy, ours.BinaryAUROC, partial(ours.BinaryAUROC, thresholds=1001)]
)
def test_casting_the_model_rounds_nothing(make, cast):
    preds = torch.linspace(0, 1, 100_000)
    target = ((preds > 0.5) ^ (torch.arange(len(preds)) % 1000 == 0)).long()
    model, plain = torch.nn.Sequential(make()), make()
    for metric in (model[0], plain):
        metric.update(preds, target)
        metric.compute()
    cast(model)
    assert_close(model[0].compute(), plain.compute())
    assert_close(model[0](preds, target), plain(preds, target))
    assert 0.99 < model[0].compute() < 1


@pytest.mark.parametrize("name", NAMES)
def test_before_any_update(name):
    parameters = inspect.signature(getattr(theirs, name).__init__).parameters
    metric = getattr(ours, name)(**{k: v for k, v in REQUIRED.items() if k in parameters})
    with pytest.warns(UserWarning) as caught:  # noqa: PT030
        metric.compute()
    assert "before the ``update``" in str(caught[0].message)


@pytest.mark.filterwarnings("ignore:__array__ implementation")
def test_plots():
    for metric in (ours.BinaryAUROC(), ours.BinaryROC(), ours.BinaryConfusionMatrix()):
        metric.update(*next(batches("logits")))
        _, axes = metric.plot()
        assert axes.has_data()
        pyplot.close()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("BinaryAUROC", {"ignore_index": -100}),
        ("BinaryF1Score", {"ignore_index": -100}),
        ("BinaryRecall", {"multidim_average": "samplewise"}),
        ("MultilabelAveragePrecision", {"num_labels": 3, "average": "micro"}),
        ("BinaryCalibrationError", {}),
        ("MultilabelROC", {"num_labels": 3, "thresholds": 5}),
    ],
)
def test_cuda_tensors_update_without_a_wait(device, cuda_torch, name, options):
    found, expected = (getattr(module, name)(**options) for module in (ours, theirs))
    batch = next(batches("logits", ignore=options.get("ignore_index")))
    on_gpu = [cuda_torch.to_device(tensor) for tensor in batch]
    assert device.cost(lambda: found.update(*on_gpu)).waits == 0
    for _ in range(2):
        expected.update(*batch)
    assert_close(found(*on_gpu), expected(*batch))
    assert_close(found.compute(), expected.compute())
    found.reset()
    on_gpu[0][0] = math.nan
    found.update(on_gpu[0], on_gpu[1].clamp(min=0))
    with pytest.raises(ValueError, match="preds has a bad"):
        found.compute()


@pytest.mark.parametrize(
    ("make", "launches", "waits"),
    [(ours.BinaryF1Score, 4, 1), (partial(ours.MultilabelAUROC, 20), 6, 2)],
)
def test_the_cost_of_forward_on_a_gpu(device, cuda_torch, monkeypatch, make, launches, waits):
    """PyTorch's own operations count too, and the states are on the device."""
    metric, batch = make(), list(map(cuda_torch.to_device, next(batches("logits", (64, 20)))))
    metric.update(*batch)
    queued, queue = [], cuda_torch._queue
    monkeypatch.setattr(cuda_torch, "_queue", lambda *work: queued.append(1) or queue(*work))
    cost = device.cost(lambda: queued.clear() or metric(*batch))
    assert cost.launches + len(queued) <= launches
    assert cost.waits <= waits


def test_the_benchmark_of_steps():
    table = run("-m", "benchmarks", "--cases=steps", "--scale=0", "--seconds=0", "--only=BinaryF1")
    assert table.count("| `BinaryF1Score(") == 2


def test_two_ranks():
    assert torchrun(2, "tests/adapters/torchmetrics_ranks.py").count("rank passed") == 2


def test_lightning_with_early_stopping_on_two_processes():
    pytest.importorskip("lightning")
    output = run("examples/lightning_metrics.py")
    epochs, auroc, native = map(float, output.split()[-5::2])
    assert (epochs < 20, auroc > 0.9) == (True, True)
    assert np.float32(auroc) == pytest.approx(native, abs=1e-6)


def test_a_collection_inside_a_compiled_step():
    found = ours.MetricCollection(six(ours))
    expected = torchmetrics.MetricCollection(six(theirs), compute_groups=False)

    @torch.compile(backend="eager")
    def step(logits, target):
        found.update(2 * logits, target)
        return found(logits, target), dict(found.items())

    torch.compiler.reset()
    for logits, target in batches("logits"):
        expected.update(2 * logits, target)
        assert_close(step(logits, target)[0], expected(logits, target))
    assert_close(found.compute(), expected.compute())


def functions():
    for case in cases():
        _, options = case.values
        if len(options.keys() - REQUIRED.keys()) < 2:
            yield case


@pytest.mark.parametrize(("name", "options"), list(functions()))
def test_functions_beside_the_originals(name, options):
    names = {n.replace("_", ""): n for n in torchmetrics.functional.classification.__all__}
    task, _, by_task = names[name.lower()].partition("_")
    batch = next(batches("logits", ignore=options.get("ignore_index")))
    for function, more in ((names[name.lower()], {}), (by_task, {"task": task})):
        found, expected = (
            getattr(m.functional.classification, function) for m in (ours, torchmetrics)
        )
        assert found is not expected
        if options.keys() <= inspect.signature(expected).parameters.keys():
            results = (each(*batch, **options, **more) for each in (found, expected))
            torch.testing.assert_close(
                *results, rtol=1e-5, atol=0.1 if "EER" in name else 1e-6, equal_nan=True
            )


def test_functions_pass_on_what_is_not_theirs():
    preds, target = torch.eye(3), torch.tensor([0, 1, 1])
    assert_close(
        ours.functional.accuracy(preds, target, "multiclass", num_classes=3), torch.tensor(2 / 3)
    )
    with pytest.raises(TypeError, match="unexpected keyword"):
        ours.functional.classification.binary_auroc(preds[0], target, cut=3)
    with pytest.raises(ValueError, match="threshold"):
        ours.functional.accuracy(preds[0], target, "binary", threshold=2.0)


def test_every_import_path():
    from gpumetrics.torchmetrics.classification.auroc import BinaryAUROC, MulticlassAUROC
    from gpumetrics.torchmetrics.functional.classification.accuracy import binary_accuracy
    from gpumetrics.torchmetrics.utilities.data import dim_zero_cat

    from gpumetrics.torchmetrics.functional.classification import accuracy

    assert (BinaryAUROC, MulticlassAUROC) == (ours.BinaryAUROC, theirs.MulticlassAUROC)
    assert binary_accuracy is ours.functional.classification.binary_accuracy
    assert accuracy is ours.functional.accuracy is not torchmetrics.functional.accuracy
    assert dim_zero_cat is torchmetrics.utilities.data.dim_zero_cat
    assert (ours.Metric, ours.__version__) == (torchmetrics.Metric, torchmetrics.__version__)
    assert pickle.loads(pickle.dumps(binary_accuracy)) is binary_accuracy
    names = {}
    exec("from gpumetrics.torchmetrics import *", names)
    assert (names["MeanMetric"], names["AUROC"]) == (torchmetrics.MeanMetric, ours.AUROC)
    with pytest.raises(ModuleNotFoundError):
        import gpumetrics.torchmetrics.nothing  # noqa: F401
    with pytest.raises(ImportError):
        from gpumetrics.torchmetrics import Nothing  # noqa: F401


def subclasses(module):
    class WithState(module.classification.BinaryF1Score):
        def __init__(self):
            super().__init__()
            self.add_state("batches", torch.tensor(0), "sum")

        def update(self, preds, target):
            super().update(preds, target)
            self.batches += 1

        def compute(self):
            return super().compute() + self.batches + self.tp.sum()

    class Brier(module.classification.BinaryAUROC):
        def compute(self):
            preds, target = map(module.utilities.dim_zero_cat, (self.preds, self.target))
            return ((preds - target) ** 2).mean()

    class ByHand(module.classification.BinaryAUROC):
        def update(self, preds, target):
            self.preds.append(preds[:, 0].sigmoid().flatten())
            self.target.append(target[:, 0].flatten())

    class Column(module.classification.BinaryRecall):
        column = 0

        def update(self, preds, target):
            super().update(preds[:, self.column], target[:, self.column])

    other = Column().clone()
    other.column = 1
    return module.MetricCollection(
        {"a": WithState(), "b": Brier(), "c": ByHand(), "d": Column(), "e": other}
    )


def explicit_groups(module):
    class FirstColumn:
        def update(self, preds, target):
            super().update(preds[:, 0], target[:, 0])

    class Precision(FirstColumn, module.classification.BinaryPrecision): ...

    class Recall(FirstColumn, module.classification.BinaryRecall): ...

    members = {"p": Precision(), "r": Recall()}
    return module.MetricCollection(members, compute_groups=[["p", "r"]])


PROGRAMS = {
    "subclasses": subclasses,
    "explicit groups": explicit_groups,
    "running": lambda m: m.wrappers.Running(m.Accuracy("binary"), 2),
    "running curve": lambda m: m.wrappers.Running(m.AUROC("binary", thresholds=9), 2),
    "classwise": lambda m: m.ClasswiseWrapper(m.F1Score("multilabel", num_labels=3, average=None)),
    "min and max": lambda m: m.MinMaxMetric(m.AUROC("binary")),
    "outputs": lambda m: m.MultioutputWrapper(m.MatthewsCorrCoef("binary"), 4),
    "bootstrap": lambda m: m.BootStrapper(
        m.AveragePrecision("binary"), 3, sampling_strategy="multinomial"
    ),
    "transformed": lambda m: m.wrappers.LambdaInputTransformer(m.AUROC("binary"), torch.neg),
    "arithmetic": lambda m: (m.Precision("binary") + m.AUROC("binary")) / 2,
}


@pytest.mark.parametrize("steps", ["uuu", "fff"])
@pytest.mark.parametrize("make", PROGRAMS.values(), ids=PROGRAMS)
def test_whole_programs(make, steps):
    def program(module):
        torch.manual_seed(0)
        metric, log = make(module), []
        for kind in ("logits", "ties"):
            for step, batch in zip(steps, batches(kind), strict=True):
                log.append((metric if step == "f" else metric.update)(*batch))
            log.append(metric.compute())
            metric.reset()
        return log

    assert_close(program(ours), program(torchmetrics))


@pytest.mark.parametrize("name", ["F1Score", "AUROC", "ConfusionMatrix", "CalibrationError"])
def test_options_and_states_are_the_originals(name):
    def program(module):
        tracker, log = module.MetricTracker(getattr(module, name)("binary"), maximize=True), []
        for threshold, ignored in ((0.8, -1), (0.2, -100)):
            tracker.increment()
            metric = tracker[-1]
            metric.ignore_index = ignored
            if hasattr(metric, "threshold"):
                metric.threshold = threshold
            for batch in batches("logits", ignore=ignored):
                tracker.update(*batch)
            own = {"logit_shift", "row_audit", "raw_preds"}
            log.append({k: v for k, v in metric.metric_state.items() if k not in own})
        return log, tracker.compute_all()

    assert_close(program(ours), program(torchmetrics))


@pytest.mark.parametrize("stray", [1.0000001, -1e-9, 1.5])
def test_one_stray_score_does_not_make_logits_of_probabilities(stray):
    pairs = [([0.1, 0.9], [0, 1])] * 99 + [([0.1, stray], [0, int(stray > 0)])]
    assert value(ours.BinaryAccuracy(), *pairs) >= 0.995
    assert value(ours.BinaryCalibrationError(), *pairs) == pytest.approx(0.1, abs=0.01)
    assert value(ours.BinaryAUROC(thresholds=[0.0, 0.5, 1.0]), *pairs) >= 0.98


@pytest.mark.parametrize(
    "make",
    [
        ours.BinaryF1Score,
        ours.BinaryAUROC,
        ours.BinaryCalibrationError,
        lambda: subclasses(ours)["a"],
    ],
)
def test_a_refused_batch_leaves_no_trace(make):
    found, expected, (first, second, _) = make(), make(), batches("logits")
    assert_close(found(*first), expected(*first))
    for bad in ((first[0] * math.nan, first[1]), (first[0], first[1] + 1)):
        with pytest.raises(ValueError, match=r"bad value|other than 0"):
            found(*bad)
    assert_close(found(*second), expected(*second))
    assert_close(found.compute(), expected.compute())
    assert found.update_count == 2


def test_a_refilled_buffer():
    metric, preds, target = ours.BinaryAUROC(), torch.zeros(1), torch.zeros(1, dtype=torch.long)
    for score, label in ((0.25, 0), (0.75, 1)):
        metric.update(preds.fill_(score), target.fill_(label))
    assert metric.compute() == 1


def test_certainty_is_in_the_last_bin():
    pair = [0.6, 0.6, 1, 1], [1, 1, 0, 1]
    assert value(ours.BinaryCalibrationError(n_bins=2), pair) == pytest.approx(0.05)


@pytest.mark.filterwarnings("ignore:.*is undefined")
@pytest.mark.parametrize("make", [ours.MultilabelAUROC, ours.MultilabelAveragePrecision])
def test_a_label_that_is_wholly_ignored(make):
    assert value(make(2, ignore_index=-1), ([[0.1, 0.5], [0.9, 0.5]], [[0, -1], [1, -1]])) == 1


@pytest.mark.parametrize(("name", "options"), CASES)
def test_states_pass_from_the_original(name, options):
    first, second = (saved_batch("logits", step, **options) for step in (0, 1))
    loaded, merged, expected = (getattr(m, name)(**options) for m in (ours, ours, theirs))
    expected.update(*first)
    expected.persistent(True)
    loaded.update(*saved_batch("probabilities", 2, **options))
    loaded.load_state_dict(expected.state_dict())
    merged.merge_state(expected.clone())
    for metric in (loaded, merged, expected):
        metric.update(*second)
    assert_close([loaded.compute(), merged.compute()], [expected.compute()] * 2)


@pytest.fixture(scope="module")
def released():
    return pickle.loads((Path(__file__).parents[1] / "fixtures/drop_in_v2.pickle").read_bytes())


def assert_goes_on(saved, make, kind, options):
    unpickled, loaded, expected = pickle.loads(saved[0]), make(), make()
    loaded.load_state_dict(copy.deepcopy(saved[1]))
    for step in (0, 1):
        expected.update(*saved_batch(kind, step, **options))
    for step in (2, 3):
        assert_close([unpickled.compute(), loaded.compute()], [expected.compute()] * 2)
        for metric in (unpickled, loaded, expected):
            metric.update(*saved_batch(kind, step, **options))
    resaved = make()
    resaved.load_state_dict(unpickled.state_dict(), strict=False)
    with warnings.catch_warnings(action="ignore"):
        assert_close(
            [copy.deepcopy(unpickled).compute(), resaved.compute()], [expected.compute()] * 2
        )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("name", "options"), CASES)
def test_what_a_release_saved_opens(released, name, options, kind):
    assert_goes_on(released[name, kind], partial(getattr(ours, name), **options), kind, options)


@pytest.mark.parametrize("name", ["ours", "theirs"])
def test_a_collection_that_a_release_saved_opens(released, name):
    assert_goes_on(released[name], partial(together, ours.MetricCollection), "logits", {})
    unused = pickle.loads(released["unused"])
    assert_close(
        unused(*saved_batch("logits", 0)), theirs.MultilabelAUROC(3)(*saved_batch("logits", 0))
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("precision", ["32-true", "64-true", "bf16-mixed", "bf16-true", "16-true"])
def test_lightning_at_each_precision(precision):
    lightning = pytest.importorskip("lightning")

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.scale = torch.nn.Parameter(torch.ones(1))
            self.metrics = ours.MetricCollection(six(ours))

        def validation_step(self, rows):
            self.metrics(rows[0] * self.scale, rows[1])
            self.log_dict(self.metrics)

    target = torch.arange(1000) % 2
    preds = (4.0 * target - 2).index_fill(0, torch.tensor(0), 2.0)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(preds, target), 250)
    trainer = lightning.Trainer(
        precision=precision, accelerator="cpu", logger=False, enable_progress_bar=False
    )
    (logged,) = trainer.validate(Model(), loader, verbose=False)
    assert (logged["BinaryAccuracy"], logged["BinaryAUROC"]) == pytest.approx((0.999, 0.999))
