"""The options that many functions share, described once and put into each one's `help()`."""

import re
from collections.abc import Callable, Mapping
from types import CodeType
from typing import Any, TypeVar

Documented = TypeVar("Documented")

OPTIONS = {
    "y_true": "The labels: bools, 0 and 1, -1 and 1, or any two values with `pos_label`.",
    "y_score": "The scores, higher meaning more positive, on any scale.",
    "sample_weight": "A finite, non-negative weight for each row. Weight 0 drops the row.",
    "pos_label": "The positive label.",
    "where": "A bool for each row. False drops the row, unvalidated.",
    "nan_policy": 'Whether a missing score or label should "raise", or "omit" its row.',
    "axis": """The axis of `y_score` along which rows run, a tuple of axes, or "all". The others
        index models or tasks. Each other column has the same shape, or is shared by all.""",
    "groups": "A key for each row, for a result at each of `np.unique(groups)`.",
    "samplewise": """Whether each batch brings new samples, such as images, along its first axis,
        each with a result of its own. A tuple of axes that leaves out the first must say.""",
    "backend": """"numpy" or "cupy", to override the scores' device.""",
    "threshold": """A number, a sequence (for counts at each), or an `OperatingPoint`. Without one,
        `y_score` must hold hard predictions, coded like the labels.""",
    "max_fpr": """For the ROC area up to this false positive rate, standardised so that chance gives
        0.5 (McClish).""",
    "average": """For one value over the groups, or without groups over the tasks: "macro" for the
        plain mean, "weighted" to weigh by positives, "rows" to weigh by rows (GAUC), or "micro"
        to pool the rows. A mean leaves out the undefined entries, and is NaN if all are.""",
    "at_least": 'Lower bounds on other metrics, such as `{"sensitivity": 0.95}`. NaN fails one.',
    "at_most": 'Upper bounds on other metrics, such as `{"fpr": 0.01}`. NaN fails one.',
    "midpoint": """Whether to move the threshold halfway to the next lower score. The counts are the
        same, and a score that moves a little, as on other hardware, keeps its decision.""",
}

# What any function, but no method, that takes `y_true` raises.
_ROW_ERRORS = """\
    ValueError: If the columns' shapes disagree, a score or label is missing, the labels are not
        binary, a weight is negative or not finite, or an option has no such value.
    TypeError: If a column or an option is of a kind that cannot be read."""

_SECTION = re.compile(r"\n\n(?=Args:|Returns:|Yields:|Raises:|Attributes:|Examples?:|>>> )")


def documented(*more: Mapping[str, str]) -> Callable[[Documented], Documented]:
    """Complete a Google-style docstring from `OPTIONS`, and from `more` such tables.

    Each parameter that `Args` lacks is added, in the signature's order.
    """
    texts = {name: text for table in (OPTIONS, *more) for name, text in table.items()}

    def complete(target: Any) -> Any:
        if target.__doc__:  # python -OO has none
            code = _code_of(target)
            names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
            target.__doc__ = _completed(target.__doc__, names, texts)
        return target

    return complete


def _completed(docstring: str, parameters: tuple[str, ...], texts: Mapping[str, str]) -> str:
    first, *rest = docstring.rstrip().split("\n")
    indent = min((len(line) - len(line.lstrip()) for line in rest if line.strip()), default=0)
    summary, *parts = _SECTION.split("\n".join([first, *(line[indent:] for line in rest)]))
    sections = {part.partition(":")[0]: part for part in parts if not part.startswith(">>> ")}
    examples = [part for part in parts if part.startswith(">>> ")]

    given = re.split(r"\n(?=    \S)", sections.pop("Args", ""))[1:]
    entries = {entry.partition(":")[0].strip(): entry for entry in given}
    shared = {name: f"    {name}: {texts[name]}" for name in parameters if name in texts}
    order = {name: position for position, name in enumerate(parameters)}
    lines = sorted((shared | entries).items(), key=lambda item: order.get(item[0], len(order)))
    arguments = ["\n".join(["Args:", *(line for _, line in lines)])] if lines else []
    if "y_true" in parameters and "self" not in parameters:
        sections["Raises"] = f"{sections.get('Raises', 'Raises:')}\n{_ROW_ERRORS}"
    return "\n\n".join([summary, *arguments, *sections.values(), *examples])


def _code_of(target: Any) -> CodeType:
    function = target.__init__ if hasattr(target, "__mro__") else target
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    return function.__code__
