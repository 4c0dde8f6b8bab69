from typing import Any

from torchmetrics.functional.classification import *

def __getattr__(name: str) -> Any: ...
