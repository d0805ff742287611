"""The operations on rows in main memory, against plain NumPy. `test_cuda.py` runs the same checks on the GPU."""

import numpy as np
import pytest

from xaio_gpu.backends import Hardware, Runner
from xaio_gpu.backends.arrays import Codes

from ..work_sizes import cpu_work_in_pieces_of
from . import kernel_checks


@pytest.fixture(params=["numpy", "cpu"])
def host(request):
    with cpu_work_in_pieces_of(7), Runner(Hardware(request.param, threads=3)) as runner:
        yield runner.host


@pytest.mark.parametrize("dtype", [np.int64, np.float32, np.float64])
def test_element_wise_operations_and_counts(host, dtype):
    kernel_checks.check_element_wise(host, dtype)
    kernel_checks.check_counting(host, dtype)


@pytest.mark.parametrize("count", [0, 3, 4, 9, 40])
def test_digitize(host, count, rng):
    values = np.append(rng.normal(size=99).round(1), [np.inf, -np.inf])
    thresholds = np.sort(values[:count])
    expected = [*np.searchsorted(thresholds, values, "right"), count + 1]
    assert host.digitize(np.append(values, np.nan), thresholds).values.tolist() == expected


@pytest.mark.parametrize("sizes", [[3], [9], [3, 5]])
def test_tallies_of_codes_with_offsets(host, sizes, rng):
    codes = rng.integers(0, sizes, (99, len(sizes))).T
    columns = [Codes((values - 1).astype(np.int8), size, -1) for values, size in zip(codes, sizes, strict=True)]
    for weights in (None, rng.integers(-9, 9, 99)):
        expected = np.bincount(np.ravel_multi_index(codes, sizes), weights, np.prod(sizes))
        assert host.tally_combinations(columns, weights).tolist() == expected.tolist()
