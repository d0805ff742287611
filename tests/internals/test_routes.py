"""Every route by which a back end can solve LIDE's game gives the same bits."""

from dataclasses import replace

import pytest

from xaio_gpu import Explainer, backends
from xaio_gpu.backends import cpu_planner, cuda, tiled

from ..helpers import assert_same_bits, fit, random_table
from ..test_same_bits import CASES, for_pairs_of
from .insides import fit_of


@pytest.fixture(params=CASES)
def case(request):
    return random_table(7, **CASES[request.param])


@for_pairs_of(inner=[0, 1, 3, 5])
def test_numpy_routes(case, inner, monkeypatch):
    monkeypatch.setattr(tiled.TiledBackend, "_choose_inner", lambda self, game: inner)
    assert_same_bits(fit(*case, "numpy"), fit(*case, "cpu"))


@for_pairs_of(route=[(0, 0, 9), (2, 0, 0), (5, 0, 0), (5, 0, 10**6), (1, 0, 9), (3, 5, 20), (5, 10**6, 0)])
@pytest.mark.essential
def test_cuda_routes(case, route, device, monkeypatch):
    inner, match_up_to, in_block_up_to = route
    monkeypatch.setattr(cuda.tile_launches, "MAX_BLOCK_MEMBERS", in_block_up_to)
    monkeypatch.setattr(tiled.TiledBackend, "_choose_inner", lambda self, game: inner)
    monkeypatch.setattr(cuda.CudaBackend, "_match_up_to", lambda self, levels: match_up_to)
    assert_same_bits(fit(*case, "cuda"), fit(*case, "cpu"))


@for_pairs_of(few=[1, 2, 4, 7], cubes=[(), (1,), (2, 4), (3, 5)])
@pytest.mark.old_versions
def test_cpu_routes(case, few, cubes, monkeypatch):
    choose = cpu_planner.cheapest_routes

    def forced(levels, *rest):
        depths = range(len(levels) + 1)
        cube_from = [2 * r if r == 0 or r in cubes else 2**62 for r in depths]
        return [few for _ in depths], [0, *cube_from[1:]], choose(levels, *rest)[2]

    monkeypatch.setattr(cpu_planner, "cheapest_routes", forced)
    assert_same_bits(fit(*case, "cpu"), fit(*case, "numpy"))


def test_ranges_of_coalitions_add_up(case, backend):
    game = fit_of(fit(*case)).engine.game
    parts = [replace(game, decided=2, taken=taken << game.width - 2) for taken in range(4)]
    with backends.Runner(backends.Hardware(backend)) as runner:
        sums = runner.run(lambda opened: sum(opened.sum_coalitions(part, float) for part in parts), gpu_pays=True)
        whole = runner.host.shapley(game, runner.host.sum_coalitions(game, float))
        assert runner.host.shapley(game, sums).tobytes() == whole.tobytes()


@pytest.mark.old_versions
def test_billions_of_rows_by_matching(backend, monkeypatch):
    monkeypatch.setattr(tiled.TiledBackend, "_choose_inner", lambda self, game: 3)
    monkeypatch.setattr(cuda.CudaBackend, "_match_up_to", lambda self, levels: 100)
    df, features, targets = random_table(0, 20)
    few, many = (
        Explainer("LIDE", backend=backend).fit(df.assign(n=n), features, targets, count_col="n") for n in (1, 2**32)
    )
    assert many.explain().values.tobytes() == few.explain().values.tobytes()
