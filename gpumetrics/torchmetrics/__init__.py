"""torchmetrics, with its binary and multilabel metrics computed by gpumetrics.

Write `gpumetrics.torchmetrics` wherever a program says `torchmetrics`. Every module is here, and
any name that gpumetrics does not compute is torchmetrics' own.
"""

from gpumetrics.torchmetrics import _mirror

_mirror.install(__name__)
