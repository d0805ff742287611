"""The `cuda` back end: CuPy arrays and the kernels in `kernels/*.cu`. Importing it does not import CuPy."""

from .cuda_backend import CudaBackend
from .device import COMPILER_OPTIONS, Device, GpuError, NoGpuError, diagnose, kernel_source, open_device

__all__ = [
    "COMPILER_OPTIONS",
    "CudaBackend",
    "Device",
    "GpuError",
    "NoGpuError",
    "diagnose",
    "kernel_source",
    "open_device",
]
