"""A short run through every CUDA kernel, against NumPy. The tests run it as it is, and under the sanitizers."""

import itertools
from dataclasses import replace
from functools import cache
from unittest import mock

import numpy as np

from xaio_gpu import Explainer
from xaio_gpu.backends import Hardware, NumpyBackend, Runner, cuda, table_operations
from xaio_gpu.backends.arrays import Codes, to_host
from xaio_gpu.backends.reason_operations import LIKELIEST, CitedReasons, RankingRule, SolvedBlock
from xaio_gpu.backends.table_operations import OutputColumns
from xaio_gpu.explanation.explanation import explained_of
from xaio_gpu.shapley.decision_trees import DecisionTree
from xaio_gpu.shapley.support import SupportFinder
from xaio_gpu.shapley.tree_shap import NO_PAIRS, TreeShap, input_reader

from ..helpers import assert_same_bits, customers, fit, random_table
from .insides import fit_of

HOST = NumpyBackend(2**29)
LINKS = ["identity", "logit", "log", "softmax"]
INTEGERS = [np.int8, np.int16, np.int32, np.int64]
TYPES = [*INTEGERS, np.float32, np.float64]


def assert_same(found, expected):
    np.testing.assert_array_equal(to_host(found), expected, strict=True)


def numbers(dtype, size=50):
    """Values with repeats, and the ends of the type's range."""
    values = np.random.default_rng(0).integers(-9, 9, size).astype(dtype)
    if values.dtype.kind == "i":
        return np.append(values, np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype))
    return np.append(values / 2, np.array([-0.0, np.inf, -np.inf, np.finfo(dtype).tiny], dtype))


def check_tally(device, slots, dtype, rows=20_000):
    rng = np.random.default_rng(0)
    # Keys 987 apart mostly want the same slot of a block's sampled table, so some of them must do without.
    keys = rng.choice([1, slots - 1, *range(0, slots, 987), *rng.integers(0, slots, 9)], rows).astype(np.int32)
    bound = min(np.iinfo(dtype).max, 2**48)
    weights = rng.integers(-bound, bound, rows).astype(dtype)
    expected = [0] * slots
    for key, weight in zip(keys.tolist(), weights.tolist(), strict=True):
        expected[key] += weight
    with cuda.CudaBackend(device) as backend:
        assert backend.tally(Codes(backend.put(keys), slots), backend.put(weights)).tolist() == expected


def check_row_steps(device, dtype):
    values = numbers(dtype)
    mask = values > 0
    thresholds = np.unique(values)[1::2]
    gappy = np.where(values == 1, np.nan, values).astype(dtype) if values.dtype.kind == "f" else values
    with cuda.CudaBackend(device) as backend:
        put = backend.put
        for wanted in TYPES:
            assert_same(backend.convert(put(values[:50]), wanted), values[:50].astype(wanted))
        assert_same(backend.convert(put(values), np.float64), values.astype(np.float64))
        hashes = np.arange(values.size, dtype=np.uint64) << np.uint64(58)
        mixed = put(hashes.copy())
        backend.mix(mixed, put(gappy))
        HOST.mix(hashes, gappy)
        assert_same(mixed, hashes)
        assert_same(backend.compress(put(values), put(mask)), values[mask])
        assert_same(backend.compress(put(values), put(mask & ~mask)), values[:0])
        assert_same(backend.distinct(put(values)), np.unique(values))
        assert_same(backend.distinct(put(values[:0])), values[:0])
        assert_same(backend.digitize(put(gappy), thresholds).values, HOST.digitize(gappy, thresholds).values)
        assert_same(backend.digitize(put(gappy), thresholds[:0]).values, HOST.digitize(gappy, thresholds[:0]).values)


def check_element_wise(backend, dtype):
    values = numbers(dtype)
    is_float = values.dtype.kind == "f"
    left = np.append(values, np.array([np.nan, -0.3, 2.5, 2.0**52 + 1, -1e30], dtype)) if is_float else values[:50]
    right = np.roll(left, 3)
    put = backend.put
    compared = [np.less, np.less_equal, np.equal, np.not_equal, np.greater_equal, np.greater]
    calculated = [np.add, np.subtract, np.multiply, np.divide, np.minimum, np.maximum]
    with np.errstate(all="ignore"):
        for function in compared + calculated + ([] if is_float else [np.bitwise_and, np.bitwise_or]):
            assert_same(backend.apply(function, put(left), put(right)), function(left, right))
            assert_same(backend.apply(function, 3, put(left)), function(3, left))
        assert_same(backend.apply(np.multiply, put(left), 1.1), left * 1.1)
    for function, *number in [[np.rint], [np.floor]] if is_float else [[np.right_shift, 2], [np.remainder, 7]]:
        found = to_host(backend.apply(function, put(left), *number))
        assert_same(found, function(left, *number))
        assert_same(np.signbit(found), np.signbit(function(left, *number)))
    mask = left > 0
    assert_same(backend.where(put(mask), put(left), -2), np.where(mask, left, left.dtype.type(-2)))
    assert_same(backend.where(put(mask), 0.5, put(mask.view(np.int8))), np.where(mask, 0.5, 0.0))
    assert_same(put(put(left)[::-3]), left[::-3])


def check_counting(backend, dtype):
    values = numbers(dtype, 1100)  # enough for three levels of running sums
    put = backend.put
    assert_same(backend.ranks(put(values > 0)), np.cumsum(values > 0, dtype=np.int32) - 1)
    distinct, rows = np.unique(values, return_counts=True)
    gappy = np.append(values, np.array([np.nan] * (values.dtype.kind == "f"), dtype))
    for counts, factor in ((None, 1), (put(np.full(gappy.size, 3)), 3)):
        assert backend.count_if_few(put(gappy), counts, distinct.size - 1) is None
        assert_same(backend.count_if_few(put(gappy), counts, distinct.size)[1], factor * rows)
        assert_same(backend.count_distinct(put(gappy), counts, factor * 60)[0], distinct[rows >= 60])
    if values.dtype.kind == "f":
        expected = np.searchsorted([-1.25, -0.25, 0.75, 1.75], values, "right").astype(np.int16)
        assert_same(backend.cut_evenly(put(values), -2.25, 1.75, 5).values, expected)
        assert_same(backend.hash_into_slots(put(values)).values, HOST.hash_into_slots(values + 0).values)


def check_row_operations(device, dtype):
    check_row_steps(device, dtype)
    with cuda.CudaBackend(device) as backend:
        check_element_wise(backend, dtype)
        check_counting(backend, dtype)
        assert_same(backend.convert(backend.put(np.array([0, 128, 255], np.uint8)), np.int16), np.int16([0, 128, 255]))


def check_numbering(device, size):
    """Few possible keys are looked up, and many are sorted."""
    keys = np.random.default_rng(0).integers(0, 9, 60) * (size // 9)
    with cuda.CudaBackend(device) as backend:
        index, examples = backend.factorize(backend.pack([Codes(backend.put(keys + 5), size, 5)]))
        distinct, expected = np.unique(keys, return_inverse=True)
        assert_same(index.values, expected.astype(np.int32))
        assert_same(keys[to_host(examples)], distinct)


@cache
def game_and_sums():
    """The target depends on an inner feature and on an outer one."""
    df, features, _ = random_table(0, 40, [2, 3, 4, 4, 5])
    df["y"] = (df["f0"] + df["f4"] % 2 + df["f1"] * df["f3"] % 2) / 3 + df.index / 1000
    game = fit_of(fit(df, features, "y", "numpy")).engine.game
    return game, HOST.sum_coalitions(game, float)


def check_solver(device, inner, match_up_to, in_block_up_to):
    """Of five features, some are inner. Groups of up to so many patterns are matched, or cubed in a block."""
    game, expected = game_and_sums()
    with (
        cuda.CudaBackend(device) as backend,
        mock.patch.object(cuda.tile_launches, "MAX_BLOCK_MEMBERS", in_block_up_to),
    ):
        backend._choose_inner = lambda game: inner
        backend._match_up_to = lambda levels: match_up_to
        assert_same(backend.sum_coalitions(game, float), expected)


def check_keys_too_long_for_one_kernel(device):
    game, expected = game_and_sums()
    with cuda.CudaBackend(device) as backend:
        backend._choose_inner = lambda game: 2
        assert_same(backend.sum_coalitions(replace(game, levels=[*game.levels[:2], *[2**21] * 3]), float), expected)


def check_whole_fit(device, engine, target):
    df = customers(100)
    with mock.patch.object(cuda, "open_device", return_value=device):
        fits = [
            Explainer(engine, number_of_features=4, backend=name).fit(df, None, target) for name in ("cuda", "numpy")
        ]
    assert_same_bits(*fits)


@cache
def results_under(link):
    """The link "softmax" is the logit of three classes."""
    rng = np.random.default_rng(0)
    x = rng.integers(0, 3, (400, 3))
    score = x[:, 0] - 2 * (x[:, 1] == 1) + 2 * x[:, 0] * (x[:, 2] == 0) + rng.normal(size=400) / 2
    y = {"softmax": np.array(["a", "b", "c"])[np.digitize(score, [0, 2])], "logit": score > 1}.get(link, np.exp(score))
    explainer = Explainer(backend="numpy", link="logit" if link == "softmax" else link).fit(x, y)
    explained = explained_of(explainer.explain()[:40])
    assert explained.is_used.sum() > 1
    return explained


def check_values(device, link):
    explained = results_under(link)
    patterns = explained.patterns
    with cuda.CudaBackend(device, memory_budget=1) as backend, mock.patch.object(table_operations, "MIN_BLOCK_ROWS", 0):
        assert_same(patterns.support_on(backend), patterns.support)
        cells = SupportFinder(patterns.tables, [np.arange(3)] * 3).packed
        counted = backend.tally_entries(cells, patterns.inputs.on(backend), None)
        assert_same(counted, HOST.tally_entries(cells, patterns.inputs.host(), None))
        for dtype in map(np.dtype, (np.float32, np.float64)):
            found = to_host(patterns.row_values(explained.rows, 0, dtype, backend))
            assert found.tobytes() == explained.values()[:, :, 0].astype(dtype).tobytes()


def check_reasons(backend, targets, sign):
    """The values have many ties. One target is mirrored."""
    rng = np.random.default_rng(0)
    values = rng.integers(-2, 3, (5, targets, 300)) / 2
    worths = rng.integers(0, 5, (targets, 300)) / 4 + 3
    stated = rng.integers(LIKELIEST, max(targets, 2), 300).astype(np.int32)
    codes = rng.integers(0, 99, (8, 310)).astype(np.int16)
    ranking = RankingRule(np.array([0, 2, -1, 5, 7]), sign, 0.0 if sign else -1.0)

    def results(on):
        classes, picked_worths = on.put(stated.copy()), on.xp.empty(300)
        solved = SolvedBlock(on.put(values), on.put(worths), 3.0, 0.1, targets == 1)
        picked = on.pick_classes(solved, classes, picked_worths)
        cited = CitedReasons.empty(ranking, 3, 302, on.xp)
        on.rank_values(picked, on.put(codes)[:, 7:307], ranking, cited, 2)
        return [*map(to_host, (classes, picked_worths, picked)), *(to_host(array)[:, 2:] for array in cited)]

    for found, expected in zip(results(backend), results(HOST), strict=True):
        assert_same(found, expected)
        assert_same(np.signbit(found[found == 0]), np.signbit(expected[expected == 0]))


def check_rounding_to_float32(device):
    values = np.array([[0, 1 / 3, 1e-38, 1e-40, 7e-46, 8e-46, 1e-60, 2.0**-126 * (1 - 2**-30)]])
    with cuda.CudaBackend(device) as backend:
        out = backend.xp.empty((values.size, 2), np.float32)
        backend.write_columns(backend.put(values), OutputColumns(np.zeros(2, np.int64), np.array([1.0, -1.0])), out)
        assert to_host(out).tobytes() == np.vstack([values, 0 - values]).T.astype(np.float32).tobytes()


def check_leaves(device):
    """Few rows are solved one by one, and more through tables. One tree splits on labels."""
    rng = np.random.default_rng(0)
    left = np.array([1, 3, 5, -1, 7, -1, -1, -1, -1])
    splits = np.array([0, 1, 2, 0, 2, 0, 0, 0, 0]), np.full(9, 0.5), rng.random(9) < 0.5
    tree = DecisionTree(left, left + 1, *splits, rng.random(9), rng.normal(size=(9, 2)))
    on_labels = tree._replace(inputs=tree.inputs * 3 // 2, left_labels={2: np.array([0, 9]), 4: np.array([1])})
    solver = TreeShap([tree, on_labels], np.zeros(2), np.arange(4), np.float64, np.array([0, 1, 2, 1]), 2**29)
    inputs = rng.choice([0, 1, 9, -2, np.nan], (4, 9))
    pair_columns = np.array([[-1, 0, 1], [0, -1, -1], [1, -1, -1]], np.int32)
    for rows, background, pairs in itertools.product((3, 9), (None, inputs[:, :2].copy()), (NO_PAIRS, pair_columns)):
        with cuda.CudaBackend(device) as backend:
            found, expected = (
                solver.solve(input_reader(inputs), rows, OneBackend(on), background, pairs) for on in (backend, HOST)
            )
        assert expected.any()
        assert_same(found, expected)


class OneBackend(Runner):
    def __init__(self, backend):
        super().__init__(Hardware("numpy"))
        self.run = lambda step, gpu_pays: step(backend)


def check_all(device):
    check_leaves(device)
    for slots in (3, 4097):
        check_tally(device, slots, np.int64, rows=200)
    for route in ((3, 0, 0), (3, 6, 0), (4, 100, 0), (3, 0, 100)):
        check_solver(device, *route)
    check_keys_too_long_for_one_kernel(device)
    for size in (9, 9 * 2**40):
        check_numbering(device, size)
    for dtype in (np.int8, np.float32):
        check_row_operations(device, dtype)
    for link in LINKS:
        check_values(device, link)
    with cuda.CudaBackend(device) as backend:
        for targets, sign in ((1, 0), (3, 1), (1, -1)):
            check_reasons(backend, targets, sign)
    check_rounding_to_float32(device)
    check_whole_fit(device, "LIDE", "churn")
    check_whole_fit(device, "direct", "income")
