"""The `cuda` back end: CuPy arrays and the kernels in `kernels/*.cu`. Importing it does not import CuPy."""

from .cuda_backend import CudaBackend
from .device import OPTIONS, Device, GpuError, NoGpuError, diagnose, open_device, source

__all__ = [
    "OPTIONS",
    "CudaBackend",
    "Device",
    "GpuError",
    "NoGpuError",
    "diagnose",
    "open_device",
    "source",
]
