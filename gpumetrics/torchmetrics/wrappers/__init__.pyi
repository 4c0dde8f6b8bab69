from typing import Any

from torchmetrics.wrappers import *

def __getattr__(name: str) -> Any: ...
