"""Whether CuPy can run kernels here."""

from functools import cache

_INSTALL = (
    "Install CuPy with: pip install 'cupy-cuda12x>=14' 'cuda-toolkit[nvrtc,cudart]==12.*' "
    "(for CUDA 13, write 13 for 12)."
)


@cache
def why_unavailable(device: int | None) -> str | None:
    """What stops kernels from running on a device (None: the current one), and what to do."""
    try:
        import cupy
    except ImportError as error:
        return f"CuPy cannot be imported ({_first_line(error)}). {_INSTALL}"
    if int(cupy.__version__.partition(".")[0]) < 14:
        return f"CuPy {cupy.__version__} is too old. {_INSTALL}"
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        return f"CuPy finds no GPU ({_first_line(error)}). Check the NVIDIA driver. {_INSTALL}"
    try:
        with cupy.cuda.Device(device):
            cupy.RawKernel('extern "C" __global__ void probe() {}', "probe").compile()
    except Exception as error:  # a missing compiler or header shows as one of many types
        return f"CuPy cannot compile kernels ({_first_line(error)}). {_INSTALL}"
    return None


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
