"""From a model of whole rows to the prior's tables, whose sum within any coalition estimates its cohorts' mean."""

from typing import NamedTuple

import numpy as np

from ..stats import normal_score
from .effects import MAX_CELLS, Features, Model, best
from .sample import FEWEST_ROWS, Column, joint, or_one

Tables = dict[Features, np.ndarray]
"""For each set of features, a table [target, cell] in which the last feature is the fastest axis."""

CENTRING_STEPS = 20
PROXY_SCORE = 3.0
PAIRS_WITH_PROXIES = 3


def _by_level(model: Model) -> Tables:
    """The terms on each set of features, as one table over their own levels."""
    tables: Tables = {}
    for term in model.terms:
        by_group = term.effect.reshape(-1, *(view.column.levels for view in term.views))
        by_level = by_group[np.ix_(np.arange(len(by_group)), *(view.group_of for view in term.views))]
        tables[term.features] = tables.get(term.features, 0) + by_level.reshape(len(by_level), -1)
    return tables


def _centre(features: Features, tables: Tables, model: Model) -> None:
    """Move whatever a table says about fewer features into their tables, so that it has mean 0 along every axis."""
    order = len(features)
    columns = [model.columns[j] for j in features]
    shape = [column.levels for column in columns]
    mass = model.observed.mass_by_level(joint(columns, model.observed.lines)).reshape(shape)
    shares = [mass / or_one(mass.sum(axis, keepdims=True)) / order for axis in range(order)]
    effect = tables[features].reshape(-1, *shape)
    moved = [np.zeros(1)] * order
    for _ in range(CENTRING_STEPS if order > 1 else 1):
        means = [(effect * share).sum(axis + 1, keepdims=True) for axis, share in enumerate(shares)]
        effect = effect - sum(means)
        moved = [earlier + mean for earlier, mean in zip(moved, means, strict=True)]
    tables[features] = effect.reshape(len(effect), -1)
    for axis, mean in enumerate(moved):
        lower = features[:axis] + features[axis + 1 :]
        tables[lower] = tables.get(lower, 0) + mean.reshape(len(mean), -1)


class _Proxy(NamedTuple):
    """What one feature says of a table whose feature `missing` a coalition lacks."""

    known: Features  # the proxy, and the table's other feature if it has one
    missing: int
    table: np.ndarray  # [target, cell of `known`]
    size: float


def _keys(features: Features, model: Model) -> Column:
    return joint([model.columns[j] for j in features], model.observed.lines)


def _proxies_of(features: Features, missing: int, tables: Tables, model: Model) -> list[_Proxy]:
    """For each other feature that clearly predicts a table's values in the place of one of its own: that prediction."""
    observed = model.observed
    own = _keys(features, model)
    effect = tables[features].take(own.codes, axis=1)
    noise = observed.exposure * (effect**2).sum(axis=0)
    variance = noise.sum() / observed.exposure.sum()
    parts = np.vstack([observed.mass, noise, observed.evidence, observed.mass * effect])
    found = []
    for i, column in enumerate(model.columns):
        if i in features or column.levels * own.levels > MAX_CELLS:
            continue
        known = tuple(sorted({*features, i} - {missing}))
        cells = _keys(known, model)
        sums = observed.add_up(cells, parts)
        mass = sums[0]
        cell_noise = np.maximum(sums[1], variance * mass)
        evidence = sums[2]
        sums = sums[3:]
        freedom = np.count_nonzero(mass) * (1 - 1 / column.levels)
        chi_square = float((sums**2 / or_one(cell_noise)).sum())
        if chi_square > freedom and normal_score(chi_square, freedom, 1) > PROXY_SCORE:
            found.append(
                (known, cells, mass, sums / or_one(mass) * (1 - freedom / chi_square) * (evidence > FEWEST_ROWS - 1e-6))
            )

    # Proxies overlap, and each of the others is in half of the coalitions.
    together = observed.mass * sum(table.take(cells.codes, axis=1) for _, cells, _, table in found)
    proxies = []
    for known, cells, mass, table in found:
        size = float((mass * table**2).sum()) + 1e-300
        overlap = float((observed.add_up(cells, together) * table).sum()) / size - 1
        proxies.append(_Proxy(known, missing, table / (1 + max(overlap, 0) / 2), size))
    return proxies


def _size(features: Features, tables: Tables, model: Model) -> float:
    return float((model.observed.mass * tables[features].take(_keys(features, model).codes, axis=1) ** 2).sum())


def _add_proxies(tables: Tables, model: Model) -> None:
    """Let a feature stand in for a correlated one that a coalition lacks.

    A table without the missing feature gains the prediction, and the one with it takes that back.
    """
    width = len(model.columns)
    pairs = [features for features in tables if len(features) == 2]
    largest_pairs = [pairs[place] for place in best([_size(pair, tables, model) for pair in pairs], PAIRS_WITH_PROXIES)]
    sources = [*(features for features in tables if len(features) == 1), *largest_pairs]
    gaps = [(features, missing) for features in sources for missing in features]
    proxies = [
        proxy for found in model.observed.map(lambda gap: _proxies_of(*gap, tables, model), gaps) for proxy in found
    ]
    for place in best([proxy.size for proxy in proxies], 2 * width):
        known, missing, table, _ = proxies[place]
        both = tuple(sorted((*known, missing)))
        shape = [1 if j == missing else model.columns[j].levels for j in both]
        spread = table.reshape(-1, *shape).repeat(model.columns[missing].levels, axis=1 + both.index(missing))
        tables[known] = tables.get(known, 0) + table
        tables[both] = tables.get(both, 0) - spread.reshape(len(table), -1)


def centred_tables(model: Model) -> Tables:
    """They add up to the model's own sum."""
    tables = _by_level(model)
    tables[()] = model.mean
    for order in (3, 2, 1):
        for features in [features for features in tables if len(features) == order]:
            _centre(features, tables, model)
    return tables


def prior_tables(model: Model) -> Tables:
    """Those, with what each feature says of the others."""
    tables = centred_tables(model)
    _add_proxies(tables, model)
    return tables
