"""The GPU's steps over rows, and its copies, printed as a table of docs/gpu.md: python -m benchmarks.gpu_rows"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from xaio_gpu.backends import cuda
from xaio_gpu.backends.arrays import Array, Codes, to_host

from . import gpu_cases
from .measure import duration, heading, line, timings

ROWS = 10**8
REPEATS = 10  # of the rows that are drawn
SECONDS = 0.3


def jobs(backend: cuda.CudaBackend, rows: int) -> Iterator[tuple[str, Callable[[], object]]]:
    """Yield a title and a job for each step over rows, with its columns already on the device."""
    rng = np.random.default_rng(0)

    def column(drawn: np.ndarray) -> Array:
        return backend.xp.tile(backend.put(drawn), REPEATS)

    def codes(size: int, dtype: type, zeros: float = 0) -> Codes:
        drawn = rng.integers(0, size, rows // REPEATS, dtype)
        drawn[rng.random(drawn.size) < zeros] = 0
        return Codes(column(drawn), size)

    numbers = column(rng.normal(size=rows // REPEATS))
    weights = column(rng.integers(0, 2**36, rows // REPEATS))
    for size, zeros in ((4, 0), (4096, 0), (65_536, 0), (65_536, 0.9), (2**22, 0)):
        keys = codes(size, np.int32, zeros)
        title = f"`tally`, {size:,} int32 keys" + (f", {zeros:.0%} of rows on one" if zeros else "")
        yield title, partial(backend.tally, keys)
        yield f"{title}, int64 weights", partial(backend.tally, keys, weights)
    yield "`tally` of normal float64 by magnitude", partial(backend.tally_magnitudes, numbers, None)
    for size in (7, 700):
        thresholds = np.sort(rng.normal(size=size))
        yield f"`digitize`, float64, {size} thresholds", partial(backend.digitize, numbers, thresholds)
    keys = codes(20_000, np.int32)
    yield "`take`, int32 from a table of 20,000", partial(backend.look_up, np.arange(20_000, dtype=np.int32), keys)
    yield "`pack`, 8 int8 columns", partial(backend.pack, [codes(4, np.int8) for _ in range(8)])
    yield "`mix`, float64", partial(backend.mix, weights.view(np.uint64), numbers)
    yield "int32 to the host", partial(to_host, keys.values)
    yield "int32 from the host", partial(backend.put, to_host(keys.values))


def main() -> int:
    device, small = gpu_cases.start(__doc__)
    rows = 1000 if small else ROWS
    heading(f"Step, {rows:,} rows", "Time")
    with cuda.CudaBackend(device) as backend:
        for title, job in jobs(backend, rows):

            def finished(job: Callable[[], object] = job) -> None:
                job()
                device.xp.cuda.Device().synchronize()

            line(title, duration(*timings(finished, seconds=SECONDS)))
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
