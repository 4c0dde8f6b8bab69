from typing import Any

from torchmetrics.functional import *

def __getattr__(name: str) -> Any: ...
