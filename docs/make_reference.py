"""Writes reference.md from the docstrings, with griffe2md: `python docs/make_reference.py`."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import griffe
import griffe2md

from gpumetrics._metrics.metric import Ratio

PAGE = Path(__file__).with_name("reference.md")
MODULES = [
    "gpumetrics",
    "gpumetrics.plot",
    "gpumetrics.torch",
    "gpumetrics.dask",
    "gpumetrics.sklearn",
]
OPTIONS = {
    "heading_level": 3,
    "line_length": 100,
    "members_order": "source",
    "show_bases": False,
    "show_object_full_path": False,
    "show_root_full_path": False,
    "show_root_members_full_path": False,
    "summary": False,
}
INTRODUCTION = """\
# Reference

`python docs/make_reference.py` writes this page from the docstrings, which `help()` shows too.
The ratios of `Counts` are in [their own table](metrics.md#counts), and the names in
`gpumetrics.torchmetrics` have [torchmetrics' own parameters](migrating.md).
"""


def render():
    package = griffe.load("gpumetrics", docstring_parser="google", search_paths=[PAGE.parents[1]])
    parts = [INTRODUCTION]
    for name in MODULES:
        module = import_module(name)
        parts.append(f"## `{name}`\n")
        for member in sorted(module.__all__, key=lambda member: (member[0].isupper(), member)):
            described = package[f"{name}.{member}".partition(".")[2]]
            described = described.final_target if described.is_alias else described
            parts.append(_section(described, getattr(module, member)))
    return "\n".join(parts)


def _section(described, public):
    _take_docstring(described, public)
    if "__init__" not in vars(public):
        described.members.pop("__init__", None)  # one that is only there for type checkers
    names = [name for name in described.all_members if _is_for_users(public, name)]
    for name in names:
        if described.all_members[name].is_function:
            _take_docstring(described.all_members[name], getattr(public, name))
    text = griffe2md.render_object_docs(described, OPTIONS | {"members": names or False})
    text = text.replace("```python", "```text")  # these are signatures, and do not run
    # The types link to private modules, and the descriptions say more.
    text = re.sub(r" \(<code>.*?</code>\)(?= \N{EN DASH})", "", text)
    text = re.sub(r"<code>\[(\w+Error)\]\(.*?\)</code>", r"`\1`", text)
    text = re.sub(r"<code>.*?</code> \N{EN DASH} ", "", text)
    return re.sub(r"^>>> .*\n(?:.+\n)*", r"```text\n\g<0>```\n", text, flags=re.M).rstrip() + "\n"


def _take_docstring(described, public):
    """The shared options are only there at run time."""
    described.docstring = griffe.Docstring(
        inspect.getdoc(public) or "", parent=described, parser="google"
    )


def _is_for_users(public, name):
    is_ratio = isinstance(inspect.getattr_static(public, name, None), Ratio)
    return name[0] != "_" and not is_ratio


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
