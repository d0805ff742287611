"""Order statistics without a full sort, against a full sort."""

from dataclasses import dataclass

import numpy as np
import pytest

from xaio_gpu.backends import Hardware, Runner
from xaio_gpu.tables import order_statistics
from xaio_gpu.tables.source import run_plan

SHAPES = {
    "even": lambda rng: rng.random(900),
    "heavy value and long tails": lambda rng: np.where(rng.random(900) < 0.6, 0, rng.normal(size=900) ** 9),
    "too wide for buckets": lambda rng: rng.normal(size=900) * 1e37,
    "few values": lambda rng: rng.integers(0, 3, 900),
    "infinite": lambda rng: np.append(rng.normal(size=500), [np.inf, -np.inf] * 200),
}


@dataclass
class Given:
    columns = ()

    def read(self, known):
        return known


@pytest.mark.parametrize("counted", [False, True], ids=["rows", "counts"])
@pytest.mark.parametrize("shape", SHAPES)
def test_values_and_runs(shape, counted, backend, monkeypatch):
    monkeypatch.setattr(order_statistics, "MIN_FETCH_LIMIT", 30)
    rng = np.random.default_rng(0)
    values = np.sort(SHAPES[shape](rng).astype(np.float32 if counted else np.float64))[::-1]
    counts = rng.integers(1, 50, 900) if counted else np.ones(900, np.int64)
    expected = np.sort(values.repeat(counts))
    positions = [*range(0, expected.size, expected.size // 7), expected.size - 1]

    def ask(opened):
        parts = [
            order_statistics.KnownValues(
                opened.put(values[part]), opened.put(counts[part]) if counted else None, opened
            )
            for part in (slice(0, 1), slice(1, 500), slice(500, 900))
        ]
        plan = order_statistics.query_order_statistics(
            Given(),
            lambda ordered: [(ordered.value_at(position), ordered.tie_range(position)) for position in positions],
            records=900,
            sample=values[::40],
            is_distributed=True,
        )
        return run_plan(plan, lambda wanted: wanted.merge([wanted.on(part) for part in parts]))

    with Runner(Hardware(backend)) as runner:
        found = runner.run(ask, gpu_pays=True)
    for position, (value, run) in zip(positions, found, strict=True):
        assert values.dtype.type(value) == expected[position]
        assert run == tuple(expected.searchsorted(expected[position], side) for side in ("left", "right"))
