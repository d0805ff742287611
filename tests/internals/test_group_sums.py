"""Sums by key against a loop over the rows, on every back end and however the rows are cut."""

from collections import defaultdict

import numpy as np
import pytest

from xaio_gpu.backends import Hardware, Runner
from xaio_gpu.backends.arrays import Codes
from xaio_gpu.tables.group_sums import GroupSums, group_sums, merge_sums

SIZES = (3, 40)
OFFSET = 5


def records(seed, rows=300):
    rng = np.random.default_rng(seed)
    codes = [rng.integers(0, size, rows).astype(np.int8) for size in SIZES]
    return codes, rng.normal(0, 1e6, rows), rng.integers(1, 9, rows)


def by_loop(codes, amounts, counts):
    sums = defaultdict(lambda: np.zeros(2, np.int64))
    for *key, amount, count in zip(*codes, amounts, counts, strict=True):
        sums[tuple(map(int, key))] += count, round(amount) * count
    return {key: sums[key].tolist() for key in sorted(sums)}


def of_each_part(add_up, backend, codes, amounts, counts):
    def of_part(part, on):
        keys = [Codes(on.put(own[part] + OFFSET), size, OFFSET) for own, size in zip(codes, SIZES, strict=True)]
        return add_up(keys, [None, on.put(amounts[part])], on.put(counts[part]), on)

    with Runner(Hardware(backend)) as runner:
        return runner.run(lambda on: [of_part(part, on) for part in np.s_[:1, 1:120, 120:]], gpu_pays=True)


@pytest.mark.parametrize("seed", range(2))
def test_sums_of_every_combination(backend, seed):
    (sums,) = merge_sums([[part] for part in of_each_part(group_sums, backend, *records(seed))])
    found = {key: sums[:, *key].tolist() for key in np.ndindex(SIZES) if sums[:, *key].any()}
    assert found == by_loop(*records(seed))


@pytest.mark.parametrize("seed", range(2))
def test_sums_of_the_combinations_that_occur(backend, seed):
    keys, sums = GroupSums.merge(of_each_part(GroupSums.of, backend, *records(seed)))
    found = zip(zip(*(key.values.tolist() for key in keys), strict=True), sums.T.tolist(), strict=True)
    assert list(found) == list(by_loop(*records(seed)).items())
