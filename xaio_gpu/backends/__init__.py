"""The back ends, and the choice between them. Numba and CuPy are imported only when a fit needs them."""

from .base import Backend
from .plain import NumpyBackend

__all__ = ["NAMES", "Backend", "NumpyBackend", "open_backend", "survey"]

NAMES = ("auto", "cuda", "cpu", "numpy")
DEFAULT_MEMORY_BUDGET = 2**29


def open_backend(name: str, *, threads: int | None = None, memory_budget: int | None = None) -> Backend:
    """The named back end; `auto` is `cuda` if it works, else `cpu`. Raises RuntimeError if it cannot run."""
    if name in ("auto", "cuda"):
        from . import cuda

        try:
            return cuda.CudaBackend(cuda.open_device(), memory_budget)
        except RuntimeError as error:
            if name == "cuda":
                raise RuntimeError(f"The cuda back end cannot run. {error} Or pass backend='cpu'.") from error
    if name == "numpy":
        return NumpyBackend(memory_budget or DEFAULT_MEMORY_BUDGET)
    try:
        from .cpu import CpuBackend
    except ImportError as error:
        raise RuntimeError(
            f"The cpu back end cannot run: Numba cannot be imported ({error}). Reinstall it, or pass backend='numpy'."
        ) from error
    return CpuBackend(memory_budget or DEFAULT_MEMORY_BUDGET, threads)


def survey() -> dict[str, tuple[bool, str]]:
    """For each back end: whether it works here, and on what or why not."""
    from . import cuda

    found = {}
    try:
        found["cuda"] = True, cuda.open_device().name
    except RuntimeError as error:
        found["cuda"] = False, str(error)
    try:
        import numba

        found["cpu"] = True, f"Numba {numba.__version__}, {numba.config.NUMBA_NUM_THREADS} threads"
    except ImportError as error:
        found["cpu"] = False, f"Numba cannot be imported ({error})."
    return {**found, "numpy": (True, "one thread, no compiler")}
