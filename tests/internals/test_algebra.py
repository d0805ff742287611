"""The learner's operations give what plain formulas give, and the kernels give NumPy's bits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from xaio_gpu.backends.algebra import PLAIN_ALGEBRA, round_for_exact_sums
from xaio_gpu.backends.compiled_algebra import CompiledAlgebra
from xaio_gpu.kernels.tree_layout import TREE_DEPTH, TreeAxes
from xaio_gpu.surrogate.axes import LABEL, Axis
from xaio_gpu.surrogate.design import BasisFunctions, Design
from xaio_gpu.surrogate.tree_tables import GrownTree, trees_as_terms

COMPILED = CompiledAlgebra()
ALGEBRAS = PLAIN_ALGEBRA, COMPILED


def same_bits(results):
    plain, compiled = results
    assert np.asarray(plain).tobytes() == np.asarray(compiled).tobytes()
    return compiled


def random_bases(rng, records, shapes):
    """The last basis shares its cells with the first, as a curve does with its line."""
    bases = [
        BasisFunctions(rng.normal(size=shape), rng.integers(0, shape[1], records).astype(np.int16)) for shape in shapes
    ]
    return [*bases, BasisFunctions(100 * rng.normal(size=(3, shapes[0][1])), bases[0].cells)]


def matrix_of(bases):
    return np.vstack([basis[:, cells] for basis, cells in bases])


SHAPES = {
    "cross tables": [(9, 300), (1, 2), (40, 500), (17, 17), (8, 8), (33, 200)],
    "rows": [(1, 50)] * 12 + [(2, 3)],
}


@pytest.mark.parametrize("records", [1, 1303, 40_000])
@pytest.mark.parametrize("route", SHAPES)
def test_a_design_multiplies_as_its_matrix_does(route, records):
    rng = np.random.default_rng(records)
    left, right = random_bases(rng, records, SHAPES[route]), random_bases(rng, records, SHAPES[route][:3])
    weights = round_for_exact_sums(rng.normal(size=(2, records)) * (np.arange(records) % 7 != 3))
    x = matrix_of(left)
    coefficients = rng.normal(size=(2, len(x)))
    designs = [(Design(left, algebra), Design(right, algebra)) for algebra in ALGEBRAS]
    assert_allclose(same_bits(design.project(weights) for design, _ in designs), weights @ x.T, atol=1e-7)
    assert_allclose(same_bits(design.effects(coefficients) for design, _ in designs), coefficients @ x, atol=1e-9)

    for y, products in (
        (x, same_bits(design.products(weights[0]) for design, _ in designs)),
        (matrix_of(right), same_bits(design.products(weights[0], other) for design, other in designs)),
    ):
        scale = np.abs(x * weights[0]) @ np.abs(y).T + 1
        assert_allclose(products / scale, (x * weights[0]) @ y.T / scale, atol=1e-4)


def test_the_shapes_above_take_both_routes():
    for route, shapes in SHAPES.items():
        design = Design(random_bases(np.random.default_rng(0), 40_000, shapes), PLAIN_ALGEBRA)
        assert (design._cost_by_tables(None) < design._cost_by_rows(None)) == (route == "cross tables")


@pytest.mark.parametrize("size", [1, 7, 8, 41])
def test_the_inverse_and_the_product(size):
    rng = np.random.default_rng(size)
    factor = rng.normal(size=(size, 60))
    matrix = same_bits(algebra.multiply(factor, factor.T) for algebra in ALGEBRAS)
    assert_allclose(matrix, factor @ factor.T, atol=1e-12)
    assert_allclose(
        same_bits(algebra.multiply(factor.T, factor) for algebra in ALGEBRAS), factor.T @ factor, atol=1e-12
    )
    assert_allclose(same_bits(algebra.inverse(matrix) for algebra in ALGEBRAS) @ matrix, np.eye(size), atol=1e-10)


def test_the_exponential_and_the_logarithm():
    exponents = np.random.default_rng(0).uniform(-299, 299, (3, 1001))[:, ::2]
    assert_allclose(same_bits(algebra.exp(exponents) for algebra in ALGEBRAS), np.exp(exponents), rtol=1e-14)
    values = np.concatenate([np.exp(exponents).ravel(), np.linspace(0.5, 2, 301), [1e-300, 1 + 1e-15]])
    assert_allclose(COMPILED.rough_log(values), np.log(values), rtol=2e-15)


@pytest.mark.parametrize("seed", range(4))
def test_the_sort_is_stable_and_puts_nan_last(seed):
    rng = np.random.default_rng(seed)
    odd = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 5e-324, -1e308]
    values = [np.zeros(0), rng.integers(0, 90, 500), 1.7e9 + rng.random(500), [*odd * 3, *rng.normal(size=500)]][seed]
    values = rng.permutation(np.array(values, float))
    assert_array_equal(COMPILED.argsort(values), np.argsort(values, kind="stable"))


@pytest.mark.parametrize("targets", [1, 3])
def test_trees_add_up_to_their_terms(targets):
    rng = np.random.default_rng(targets)
    sizes = np.array([2, 64, 33, 5, 64])
    levels = rng.integers(0, sizes[:, None], (5, 900)).astype(np.uint8)
    tree_axes = TreeAxes(sizes, np.array([True, True, False, False, False]))
    grown, scores = [], np.zeros((2, targets, 900))
    for min_rows, choices in ((10, 1), (10, 1), (10, 2), (10, 4), (10, 5), (200, 3), (500, 3)):
        sums = np.vstack([rng.normal(size=(targets, 900)), rng.random((targets, 900)), np.ones(900)])
        candidates = np.sort(rng.random((TREE_DEPTH, 5)).argsort()[:, :choices])
        trees = [algebra.grow_tree(levels, sums, tree_axes, candidates, 2.0, min_rows) for algebra in ALGEBRAS]
        same_bits(tree.goes_right for tree, _ in trees)
        by_leaf = same_bits(by_leaf for _, by_leaf in trees)
        assert by_leaf[-1][by_leaf[-1] > 0].min() >= min_rows
        grown.append(GrownTree(trees[0][0], by_leaf[:targets] / (by_leaf[-1] + 1), by_leaf[-1]))
        for algebra, (tree, _), out in zip(ALGEBRAS, trees, scores, strict=True):
            algebra.add_tree(tree, grown[-1].values, levels, out)

    axes = [Axis(k, LABEL, np.arange(size), levels[k].astype(np.int16)) for k, size in enumerate(sizes)]
    terms, constant = trees_as_terms(grown, axes, COMPILED)
    assert max(len(term.axes) for term in terms) == TREE_DEPTH
    assert_allclose(constant + sum(term.effects() for term in terms), same_bits(scores), atol=1e-12)
