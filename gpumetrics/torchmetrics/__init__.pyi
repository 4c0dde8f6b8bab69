# For editors and type checkers. `__getattr__` admits the modules that have no stub.
from typing import Any

from torchmetrics import *
from torchmetrics.classification import *

from . import classification as classification
from . import functional as functional
from . import wrappers as wrappers

def __getattr__(name: str) -> Any: ...
