"""The back ends, and the choice between them. Numba and CuPy are imported only when a step needs them."""

from . import cuda
from .interface import Backend
from .numpy_backend import PLAIN, NumpyBackend
from .runner import Hardware, Runner

__all__ = ["NAMES", "PLAIN", "Backend", "Hardware", "NumpyBackend", "Runner", "survey"]

NAMES = ("auto", "cuda", "cpu", "numpy")


def survey() -> dict[str, tuple[bool, str]]:
    """For each back end: whether it works here, and on what or why not."""
    found = {}
    try:
        found["cuda"] = True, cuda.open_device().name
    except cuda.GpuError as error:
        found["cuda"] = False, str(error)
    try:
        import numba

        found["cpu"] = True, f"Numba {numba.__version__}, {numba.config.NUMBA_NUM_THREADS} threads"
    except ImportError as error:
        found["cpu"] = False, f"Numba cannot be imported ({error})."
    return {**found, "numpy": (True, "one thread, no compiler")}
