"""Each of torchmetrics' modules under our package, with our objects in place of theirs."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from gpumetrics.torchmetrics import _migration
from gpumetrics.torchmetrics._table import CLASSES, PACKAGE, REPLACEMENTS

_PREFIX = "gpumetrics."


class Mirror(ModuleType):
    def __getattr__(self, name: str) -> Any:
        original = self._original()
        if name == "__all__":
            public = getattr(original, name, None) or [n for n in dir(original) if n[0] != "_"]
            return [*public, *(n for n in self._extras() if n not in public)]
        if name in self._extras():
            return CLASSES[name]
        value = getattr(original, name)
        if isinstance(value, ModuleType) and value.__name__.startswith("torchmetrics."):
            return import_module(_PREFIX + value.__name__)
        self.__dict__[name] = value = REPLACEMENTS.get(id(value), value)
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        """Importing the module `accuracy` must not hide the function of that name."""
        if not isinstance(value, Mirror):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*dir(self._original()), *self._extras()})

    def _original(self) -> ModuleType:
        return import_module(self.__name__.removeprefix(_PREFIX))

    def _extras(self) -> dict[str, type]:
        """The package itself has all our classes, since pickles name them there."""
        return CLASSES if self.__name__ == PACKAGE else {}


class _Finder:
    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if not name.startswith(PACKAGE + "."):
            return None
        original = find_spec(name.removeprefix(_PREFIX))
        if original is None:
            return None
        is_package = original.submodule_search_locations is not None
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return Mirror(spec.name)

    def exec_module(self, module: Mirror) -> None:
        module.__doc__ = module._original().__doc__


def install(package: str) -> None:
    sys.modules[package].__class__ = Mirror
    sys.meta_path.insert(0, _Finder())  # before the folders of stubs are taken for packages
    sys.modules.update({f"{package}.{name}": _migration for name in _migration.MODULES})
