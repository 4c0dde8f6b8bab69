from typing import Any

from torchmetrics.classification import *

def __getattr__(name: str) -> Any: ...
