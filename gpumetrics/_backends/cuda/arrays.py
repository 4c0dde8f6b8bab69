"""One face for the CUDA arrays of CuPy, PyTorch and JAX, which costs far less than DLPack."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from gpumetrics._backends.keys import BFLOAT16
from gpumetrics._metrics.arrays import Array


class CudaArray(ABC):
    """A framework's array on a CUDA device, with the little of NumPy's interface that rows need."""

    __slots__ = ("data", "device", "dtype", "shape")
    home: ClassVar[str]
    """Whose stream and allocator work on this array should use. See `places`."""

    def __init__(self, data: Any, dtype: np.dtype, device: int) -> None:
        self.data = data
        self.dtype = dtype
        self.device = device
        self.shape: tuple[int, ...] = tuple(data.shape)

    def view(self, dtype: np.dtype) -> Self:
        return type(self)(self.data, dtype, self.device)

    def reshape(self, shape: tuple[int, ...]) -> Self:
        return self._like(self.data.reshape(shape))

    def transpose(self, axes: tuple[int, ...]) -> Self:
        return self._like(self.data.transpose(axes))

    def __getitem__(self, index: Any) -> Self:
        return self._like(self.data[index])

    def _like(self, data: Any) -> Self:
        return type(self)(data, self.dtype, self.device)

    @abstractmethod
    def get(self) -> Array:
        """A NumPy copy."""


class CupyArray(CudaArray):
    __slots__ = ()
    home = "cupy"

    def layout(self) -> tuple[int, int, int]:
        """The address, and the bytes between tasks and between rows."""
        strides = self.data.strides
        return self.data.data.ptr, strides[0] if len(strides) == 2 else 0, strides[-1]

    def as_cupy(self) -> Array:
        """CuPy's view of the data, with bfloat16 as its bits."""
        return self.data.view(np.uint16) if self.dtype == BFLOAT16 else self.data

    def reshape(self, shape: tuple[int, ...]) -> Self:
        with self.data.device:  # it may have to copy
            return super().reshape(shape)

    def get(self) -> Array:
        with self.data.device:
            return self.data.get().view(self.dtype)


class TorchArray(CudaArray):
    __slots__ = ()
    home = "torch"

    def layout(self) -> tuple[int, int, int]:
        """The address, and the bytes between tasks and between rows."""
        strides, size = self.data.stride(), self.dtype.itemsize
        between_tasks = strides[0] * size if len(strides) == 2 else 0
        return self.data.data_ptr(), between_tasks, strides[-1] * size

    def as_cupy(self) -> Array:
        """CuPy's view of the data, with bfloat16 as its bits."""
        import cupy
        import torch

        tensor = self.data.detach()
        return cupy.from_dlpack(tensor.view(torch.int16) if self.dtype == BFLOAT16 else tensor)

    def transpose(self, axes: tuple[int, ...]) -> Self:
        return self._like(self.data.permute(axes))

    def get(self) -> Array:
        return torch_to_numpy(self.data, self.dtype).view(self.dtype)


class JaxArray(CudaArray):
    """JAX hides its streams, so a `Place` takes these in through DLPack."""

    __slots__ = ()
    home = "guest"

    def get(self) -> Array:
        return np.asarray(self.data).view(self.dtype)


def torch_to_numpy(tensor: Any, dtype: np.dtype) -> Array:
    """A tensor on any device as NumPy's array, without a copy if it is on the CPU."""
    if dtype is BFLOAT16:
        import torch

        return tensor.detach().view(torch.int16).numpy(force=True).view(BFLOAT16)
    return tensor.numpy(force=True)
