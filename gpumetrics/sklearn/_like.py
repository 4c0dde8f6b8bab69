"""What all the drop-in's functions share: scikit-learn's parameters, and its other problems."""

from collections.abc import Callable
from functools import wraps
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeVar, cast

from gpumetrics._backends.keys import widen
from gpumetrics._docstrings import documented
from gpumetrics._inputs.arrays import adopt
from gpumetrics._metrics.arrays import to_host
from gpumetrics.sklearn._arguments import NotBinaryError

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "y_true": """One column of labels: bools, whole numbers or strings. Or, where
        scikit-learn takes one, a multilabel matrix of 0 and 1.""",
    "y_pred": "The predicted labels, of the same kind.",
    "y1": "One rater's labels: a column of at most two bools, whole numbers or strings.",
    "y2": "The other rater's.",
    "y_score": "Finite scores, higher meaning more positive.",
    "y_proba": "The probability of the positive label, or a column for each label, ascending.",
    "sample_weight": "A finite, non-negative weight for each row, not all 0.",
    "labels": "Which labels to report, in order. By default those that occur, ascending.",
    "average": """How to combine the labels' scores: "binary" gives that of `pos_label`, "macro" the
        mean, "weighted" the mean by true rows, "micro" that of pooled counts, "samples" the mean
        over a matrix's rows, and None each.""",
    "zero_division": 'The value of an undefined score. "warn" gives 0, with a warning.',
    "beta": "How many times as much recall counts as precision.",
    "replace_undefined_by": "The result where it is undefined, which also warns.",
}


def like_sklearn(function: Function) -> Function:
    """Describe a function's parameters, and hand its namesake the problems that are not binary."""

    @wraps(documented(_OPTIONS)(function))
    def or_namesake(*arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except NotBinaryError as error:
            if not find_spec("sklearn"):
                raise ValueError(
                    f"{error} gpumetrics.sklearn computes binary and multilabel problems only. "
                    "Install scikit-learn, and it will take the others."
                ) from None
            problem = str(error)
        arguments, options = (
            tuple(map(_on_host, arguments)),
            {k: _on_host(v) for k, v in options.items()},
        )
        try:
            return getattr(import_module("sklearn.metrics"), function.__name__)(
                *arguments, **options
            )
        except ValueError as error:
            error.add_note(problem)
            raise

    return cast(Function, or_namesake)


def _on_host(value: Any) -> Any:
    is_on_gpu = getattr(value, "is_cuda", False) is True or hasattr(
        type(value), "__cuda_array_interface__"
    )
    return widen(to_host(adopt(value, "An argument")[0])) if is_on_gpu else value
