"""`help()` on any public function answers in place."""

import inspect
import re
from importlib import import_module

import pytest

MODULES = ["", ".sklearn", ".plot", ".dask", ".torch"]
# Users read these, and do not make them.
RESULTS = {
    "Calibration",
    "Comparison",
    "Curve",
    "Curves",
    "Estimate",
    "OperatingPoint",
    "Report",
    "Selection",
}


def public_functions(module):
    for name in module.__all__:
        public = getattr(module, name)
        if name not in RESULTS:
            yield name, public
        for member, found in inspect.getmembers(public if inspect.isclass(public) else None):
            is_ours = str(getattr(found, "__module__", "")).startswith("gpumetrics")
            if member[0] != "_" and is_ours and inspect.isroutine(found) and callable(found):
                yield f"{name}.{member}", found


@pytest.mark.parametrize("module", MODULES)
def test_every_parameter_and_result_is_described(module):
    if module in (".dask", ".torch"):
        pytest.importorskip(module[1:])
    lacking = []
    for name, function in public_functions(import_module(f"gpumetrics{module}")):
        text, is_class = inspect.getdoc(function) or "", inspect.isclass(function)
        signature = inspect.signature(function.__init__ if is_class else function)
        described = re.findall(r"^    \**(\w+):", text.partition("Args:")[2], re.M)
        lacking += [(name, p) for p in signature.parameters if p not in ("self", *described)]
        gives_more = str(signature.return_annotation) not in ("None", "Self", "typing.Self")
        if gives_more and "Returns:" not in text:
            lacking.append((name, "Returns"))
        if len(str(signature)) > 1000:
            lacking.append((name, "a short signature"))
    assert not lacking, lacking
