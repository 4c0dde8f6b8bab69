"""Which of torchmetrics' classes and functions are ours, and how each is made."""

import inspect
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any

from torchmetrics import classification
from torchmetrics.functional import classification as functional

from gpumetrics._metrics import areas
from gpumetrics._untraced import untraced
from gpumetrics.torchmetrics import _curves as curves
from gpumetrics.torchmetrics import _ratios as ratios
from gpumetrics.torchmetrics._metric import Accelerated, Reader

PACKAGE = "gpumetrics.torchmetrics"

# Each name stands for a task wrapper, a Binary and any Multilabel class, and their functions.
# A class comes after the one that it extends.
_READERS = {
    "StatScores": ratios.stat_scores,
    "ConfusionMatrix": ratios.confusion_matrix,
    "Accuracy": ratios.averaged(lambda counts, _: counts.accuracy),
    "HammingDistance": ratios.averaged(lambda counts, _: 1 - counts.accuracy, undefined=1),
    "Precision": ratios.averaged(lambda counts, _: counts.precision),
    "Recall": ratios.averaged(lambda counts, _: counts.recall),
    "Specificity": ratios.averaged(lambda counts, _: counts.specificity),
    "NegativePredictiveValue": ratios.averaged(lambda counts, _: counts.npv),
    "FBetaScore": ratios.averaged(lambda counts, metric: counts.fbeta(metric.beta)),
    "F1Score": ratios.averaged(lambda counts, _: counts.f1),
    "JaccardIndex": ratios.averaged(lambda counts, _: counts.jaccard),
    "MatthewsCorrCoef": ratios.matthews_corrcoef,
    "CohenKappa": ratios.cohen_kappa,
    "PrecisionRecallCurve": curves.for_each_label(curves.precision_recall),
    "ROC": curves.for_each_label(curves.roc),
    "AUROC": curves.averaged(lambda metric: areas.roc_area(vars(metric).get("max_fpr")), "AUROC"),
    "AveragePrecision": curves.averaged(lambda _: areas.PRECISION, "Average precision"),
    "EER": curves.for_each_label(curves.eer),
    "RecallAtFixedPrecision": curves.for_each_label(curves.best_of_pr("recall", "precision")),
    "PrecisionAtFixedRecall": curves.for_each_label(curves.best_of_pr("precision", "recall")),
    "SensitivityAtSpecificity": curves.for_each_label(
        curves.best_of_roc("sensitivity", "specificity")
    ),
    "SpecificityAtSensitivity": curves.for_each_label(
        curves.best_of_roc("specificity", "sensitivity")
    ),
    "CalibrationError": curves.calibration_error,
}
_FUNCTION_NAMES = {name.replace("_", ""): name for name in functional.__all__}

CLASSES: dict[str, type] = {}
REPLACEMENTS: dict[int, Any] = {}
"""Our class or function, under the `id` of torchmetrics'."""


def _add_class(original: type, base: type | None, **members: Any) -> type:
    name, bases = original.__name__, (original,) if base is None else (base, original)
    members |= {"__module__": PACKAGE, "__doc__": original.__doc__}
    CLASSES[name] = REPLACEMENTS[id(original)] = type(original)(name, bases, members)
    return CLASSES[name]


def _add_function(original: Any, compute: Callable[[dict[str, Any]], Any]) -> None:
    """`compute` gets the arguments by name, with torchmetrics' defaults."""
    parameters = inspect.signature(original).parameters
    defaults = {name: parameter.default for name, parameter in parameters.items()}
    required = {name for name, default in defaults.items() if default is inspect.Parameter.empty}

    @untraced
    @wraps(original)
    def function(*arguments: Any, **options: Any) -> Any:
        given = dict(zip(defaults, arguments, strict=False), **options)
        if len(given) < len(arguments) + len(options) or not required <= set(given) <= set(
            defaults
        ):
            return original(*arguments, **options)  # which raises
        return compute(defaults | given)

    function.__module__ = f"{PACKAGE}.functional.classification"
    REPLACEMENTS[id(original)] = function


@lru_cache(64, typed=True)
def _configured(kind: type, **options: Any) -> Accelerated:
    """A metric that only holds some options, which its constructor has checked."""
    return kind(**{k: list(v) if type(v) is tuple else v for k, v in options.items()})


def _as_function(kind: type) -> Callable[[dict[str, Any]], Any]:
    def compute(options: dict[str, Any]) -> Any:
        preds, target = options.pop("preds"), options.pop("target")
        listed: Any = options.get("thresholds")
        if hasattr(listed, "__len__"):
            options["thresholds"] = tuple(listed if type(listed) is list else listed.tolist())
        return _configured(kind, **options)._of_batch(preds.device, False, preds, target)

    return compute


def _by_task(original: Any, name: str) -> Callable[[dict[str, Any]], Any]:
    tasks = {}
    for task in ("binary", "multilabel"):
        if function := getattr(functional, f"{task}_{name}", None):
            tasks[task] = REPLACEMENTS[id(function)], set(inspect.signature(function).parameters)

    def compute(options: dict[str, Any]) -> Any:
        task = str(getattr(options["task"], "value", options["task"])).lower()
        if task not in tasks or (task == "multilabel" and options["num_labels"] is None):
            return original(**options)
        function, taken = tasks[task]
        return function(**{name: value for name, value in options.items() if name in taken})

    return compute


def _add(name: str, reader: Reader) -> None:
    function_name = _FUNCTION_NAMES[name.lower()]
    for task in ("Binary", "Multilabel"):
        if original := getattr(classification, task + name, None):
            parent = REPLACEMENTS.get(id(original.__base__), Accelerated)
            kind = _add_class(original, parent, _reader=staticmethod(reader), _original=original)
            _add_function(
                getattr(functional, f"{task.lower()}_{function_name}"), _as_function(kind)
            )
    by_task, wrapper = getattr(functional, function_name), getattr(classification, name)
    _add_function(by_task, _by_task(by_task, function_name))

    @wraps(wrapper.__new__)
    def for_task(_: type, *arguments: Any, **options: Any) -> Any:
        original = wrapper(*arguments, **options)
        if id(type(original)) not in REPLACEMENTS:
            return original
        metric = object.__new__(REPLACEMENTS[id(type(original))])
        metric.__setstate__(original.__getstate__())
        return metric

    _add_class(wrapper, None, __new__=for_task)


for _name, _reader in _READERS.items():
    _add(_name, _reader)
