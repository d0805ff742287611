"""The back ends `numpy`, `cpu` and `cuda`, and the choice between them.

Numba and CuPy are imported only when a step needs them. `runner.py` picks the back end for each step, and
`interface.py` says what all of them can do. Code that handles rows calls those operations (`take`, `compress`,
`convert`, `all`) rather than indexing or `astype`, since on the GPU they are kernels that are compiled once for all
types.

One arithmetic
--------------
Integer addition is associative, so neither the back end, the route, the threads, the partitions nor the order of the
rows can change a bit.

- Counts and target sums are int64, and small enough that float64 holds them exactly.
- Under LIDE, a worth is one float64 division, rounded to an integer, and every Shapley weight is scaled to an integer.
  `game.py` has the formulas.
- The entries of the other engines' tables are multiples of one power of two, so their sums are exact too.
- Under tree SHAP, each term of a leaf is computed by the same operations everywhere, and rounded to an integer.
- CUDA is compiled with `--fmad=false`, since a fused multiply-add rounds differently.
- The learner works in floats, but always on the host, on the same records in the order of their hashes. Its Numba
  kernels add in NumPy's order, `algebra.py` rounds the factors of a matrix product so that its sums are exact, and
  `portable_math.py` has its own exponential. So no library's order of sums, or last bit, can show in a table.

Routes
------
LIDE's solvers work on groups. A *group* is the patterns that agree on the features taken so far. With r features still
undecided, it stands for 2^r coalitions, and to *settle* it is to add up their worths. A group is *pure* if all its
patterns have the same worth, and is then dropped. A *route* is a way to deal with any other group:

- *refine*, for the outer features: decide one more feature. If that is left out, the group stays whole, and if it is
  taken, the group splits.
- *cube*, for large groups: a dense array of all the group's cohorts, which is summed forwards and spread backwards in
  place (`cube.py`).
- *few*, for small groups on the CPU: inclusion-exclusion over up to 7 patterns, whatever r is (`kernels/walk.py`).
- *match*, for small groups on the GPU: for each member, a histogram of the masks of features on which the others agree
  with it, and then sums over supersets (`kernels/match.cu`).

`cpu_solver.py` and `cpu_planner.py` say how the CPU combines the routes, and `tiled.py` how NumPy and CUDA do.
"""

from ..common.options import check_choice, check_positive_int
from . import cuda
from .interface import Backend
from .numpy_backend import NUMPY, NumpyBackend
from .runner import Hardware, Runner

__all__ = [
    "BACKEND_NAMES",
    "NUMPY",
    "Backend",
    "Hardware",
    "NumpyBackend",
    "Runner",
    "backend_status",
    "checked_hardware",
]

BACKEND_NAMES = ("auto", "cuda", "cpu", "numpy")


def checked_hardware(backend: object, threads: object, memory_budget: object) -> Hardware:
    """Return the user's options for the machine. Raise `OptionError` for any that is not valid."""
    return Hardware(
        backend=check_choice("backend", backend, BACKEND_NAMES),
        threads=None if threads is None else check_positive_int("threads", threads),
        memory_budget=None if memory_budget is None else check_positive_int("memory_budget", memory_budget),
    )


def backend_status() -> dict[str, tuple[bool, str]]:
    """Return, for each back end, whether it works on this machine, and either what it runs on or why it cannot."""
    status = {}
    try:
        status["cuda"] = True, cuda.open_device().name
    except cuda.GpuError as error:
        status["cuda"] = False, str(error)
    try:
        import numba

        status["cpu"] = True, f"Numba {numba.__version__}, {numba.config.NUMBA_NUM_THREADS} threads"
    except ImportError as error:
        status["cpu"] = False, f"Numba cannot be imported ({error})."
    status["numpy"] = True, "one thread, no compiler"
    return status
