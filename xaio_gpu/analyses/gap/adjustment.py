"""The two surrogates by which like is compared with like: one of the target, and one of the group.

The first gives each row its expected target, whichever group it is in. The second gives its *propensity*: the chance
that such a row is in the second group. Rows of like propensity form a cohort, within which the residuals are compared.
So the remainder is right if either surrogate is.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...backends import NUMPY, Backend
from ...backends.arrays import Array, Codes
from ...backends.portable_math import exp
from ...encoding.features import Feature
from ...encoding.target_form import TargetForm
from ...profiling.scope import KeptRows
from ...shapley.axis_layout import FeatureMapping
from ...shapley.solving import UnsolvedTables
from ...shapley.table_sum import TableSum
from ...shapley.target_units import TargetUnits
from ...surrogate.sample import Candidate, Sample, SampledAmounts
from ...surrogate.surrogate import LearnerOptions, Surrogate, learn
from ...surrogate.terms import Term
from . import overlap
from .compared_columns import ComparedColumn

MAX_PROPENSITY_RECORDS = 2**14  # The propensity only corrects the other surrogate, so a small sample will do.
STRATUM_EDGES = 1 / (1 + exp(-np.linspace(-8, 8, 129)))  # of the propensity, evenly spaced in log-odds
MAX_EXACT_COHORTS = 2**22  # the combinations of values that exact matching may tell apart
MAX_UNMATCHED_BY_CHANCE = 0.005  # the share of the rows that exact matching may lose
MIN_ROWS_PER_COHORT = 20  # on average, for exact matching
_GROUP_FORM = TargetForm("probability", [], ["the second group"])


def balanced_weights(sample: Sample, group: np.ndarray) -> np.ndarray:
    """Return the records' weights, scaled so that each group's add up to 1."""
    return sample.weights / np.bincount(group, sample.weights)[group]


def averaged_over(surrogate: Surrogate, positions: Collection[int], weights: np.ndarray) -> Surrogate:
    """Return the surrogate in which each table is averaged over these columns, so that it no longer reads them."""
    intercept = surrogate.intercept
    terms = []
    for term in surrogate.terms:
        table = term.table().reshape(-1, *(axis.size for axis in term.axes))
        for dimension, axis in reversed(list(enumerate(term.axes, 1))):
            if axis.column in positions:
                shares = np.bincount(axis.levels, weights, axis.size) / weights.sum()
                table = sum(share * table.take(level, dimension) for level, share in enumerate(shares))  # type: ignore[assignment]
        axes = tuple(axis for axis in term.axes if axis.column not in positions)
        if axes:
            terms.append(Term(term.kind, axes, None, coefficients=table.reshape(len(table), -1)))
        else:
            intercept = intercept + table[:, None]
    return replace(surrogate, intercept=intercept, terms=terms)


def solve_on_sample(
    surrogate: Surrogate, mappings: Sequence[FeatureMapping], form: TargetForm, base: np.ndarray, host: Backend
) -> tuple[TableSum, np.ndarray]:
    """Return a surrogate's games, solved on the cohorts of its sample's first records, and those records' inputs."""
    unsolved = UnsolvedTables(surrogate, mappings, has_proxies=False, host=host)
    inputs = unsolved.layout.codes
    weights = surrogate.sample.weights[: inputs.shape[1]]
    integers = np.maximum(np.rint(weights * (2**40 / weights.sum())), 1).astype(np.int64)
    rows, weight_sums = (host.tally_entries(unsolved.cells, inputs, addends) for addends in (None, integers))
    return unsolved.solve(rows, weight_sums, TargetUnits.of(surrogate, form, base)), inputs


def _in_cells(column: ComparedColumn, codes: np.ndarray) -> Candidate:
    """Return a column's cells as a candidate of the learner, for the records that have these codes."""
    cells = column.cell_of[codes]
    rows = np.bincount(column.cell_of, column.rows.sum(axis=0))
    runs = int(column.cell_of[column.ordered].max(initial=-1)) + 1
    if runs < 2:
        return Candidate(cells, rows)
    return Candidate(cells, rows, SampledAmounts(np.where(cells < runs, cells, np.nan), is_listed=True), runs)


def learn_propensity(
    sample: Sample, columns: Sequence[ComparedColumn], host: Backend
) -> tuple[TableSum | None, list[int]]:
    """Return the tables of the propensity, or None if no column tells of the group, and the columns that they read.

    The column that tells most comes first.
    """
    records = np.arange(min(sample.records, MAX_PROPENSITY_RECORDS))
    group = columns[0].sample_group[records] if columns else np.zeros(0, np.intp)
    if not columns or np.bincount(group, minlength=2).min() < 2:
        return None, []
    head = replace(sample, candidates=[]).take(records)
    of_group = replace(
        head,
        candidates=[_in_cells(column, column.sample_codes[records]) for column in columns],
        targets=group[None].astype(np.float64),
        weights=balanced_weights(head, group),
        are_probabilities=True,
        is_binary=True,
        sums_to_one=False,
        within_variance=None,
    )
    surrogate = learn(of_group, LearnerOptions(has_trees=False))
    used = list(surrogate.ranked_positions)
    if not used:
        return None, []
    mappings = [
        FeatureMapping(j, _in_cells(columns[j], np.arange(columns[j].cell_of.size)), columns[j].sample_codes[records])
        for j in used
    ]
    return solve_on_sample(surrogate, mappings, _GROUP_FORM, of_group.means, host)[0], used


def suits_exact_matching(columns: Sequence[ComparedColumn]) -> bool:
    """Return whether the combinations of these columns' values are so few that nearly all hold both groups."""
    sizes = [column.cell_of.size for column in columns]
    has_many_amounts = any(column.sampled.has_many_amounts for column in columns)
    if not columns or has_many_amounts or math.prod(sizes) > MAX_EXACT_COHORTS:
        return False
    cohorts, _ = NUMPY.factorize(NUMPY.pack(list(map(Codes, (column.sample_codes for column in columns), sizes))))
    is_apart = np.any([column.is_apart[column.sample_codes] for column in columns], axis=0)
    rows = NUMPY.tally_combinations([Codes(columns[0].sample_group, 2), cohorts]).reshape(2, -1)
    is_lost = ~rows.all(axis=0)[cohorts.values] & ~is_apart
    table_rows = columns[0].rows.sum()
    return bool(is_lost.mean() <= MAX_UNMATCHED_BY_CHANCE and table_rows >= MIN_ROWS_PER_COHORT * cohorts.size)


def codes_of(feature: Feature, rows: KeptRows) -> Codes:
    """Return a feature's codes, with the same size in every partition."""
    return rows.codes_of(feature)._replace(size=feature.coding.labels.size)


def _worths(tables: TableSum, inputs: Array, solved_class: int, backend: Backend) -> Array:
    """Return one class's worth of each of some records."""
    worths = backend.xp.empty(inputs.shape[1])

    def solve(block: slice) -> None:
        worths[block] = tables.solve(inputs, block, backend).worths[solved_class]

    backend.for_blocks(solve, worths.size, tables.cells_per_row)
    return worths


@dataclass(frozen=True)
class Cohorts:
    """The rule that puts each row in a cohort: by its values of a few features, or else by its propensity."""

    features: Sequence[Feature] = ()  # that are matched exactly, or that the propensity reads
    propensity: TableSum | None = None
    is_exact: bool = False
    apart: Sequence[tuple[Feature, np.ndarray]] = ()  # features, each with a mask of its codes that have no counterpart
    keeps_strays: bool = False  # whether one row may stand for any crowd, as a line of a summary table does

    @property
    def size(self) -> int:
        """The number of cohorts. Unless they are exact, the last is that of the rows with no counterpart."""
        if self.is_exact:
            return math.prod(feature.coding.labels.size for feature in self.features)
        return STRATUM_EDGES.size + 2

    @property
    def all_features(self) -> list[Feature]:
        return [*self.features, *(feature for feature, _ in self.apart)]

    def of(self, rows: KeptRows) -> Codes:
        """Return each record's cohort."""
        backend = rows.backend
        columns = [codes_of(feature, rows) for feature in self.features]
        if self.is_exact:
            return backend.pack(columns)
        strata = backend.xp.zeros(rows.records, np.int32)
        if self.propensity:
            chances = _worths(self.propensity, backend.stack_codes(columns), 0, backend)
            strata = backend.convert(backend.digitize(chances, STRATUM_EDGES).values, np.int32)
        for feature, is_apart in self.apart:
            strata = backend.where(backend.look_up(is_apart, codes_of(feature, rows)), self.size - 1, strata)
        return Codes(strata, self.size)

    def compared(self, cohort: np.ndarray, group: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the cohort in which each of some cells is compared, and a mask of those cohorts that are matched.

        Neighbouring strata of the propensity are merged until each holds both groups. `sums` is [rows and weight,
        cell].
        """
        used, cohort = np.unique(cohort, return_inverse=True)
        rows, weight_sum = (
            np.bincount(group * used.size + cohort, part, 2 * used.size).reshape(2, -1) for part in sums
        )
        if self.keeps_strays:
            return cohort, rows.min(axis=0) > 0
        if self.is_exact:
            return cohort, overlap.are_matched(rows, overlap.shares_of(weight_sum))
        is_stratum = used < self.size - 1
        runs = overlap.matched_runs(rows[:, is_stratum])
        runs = np.append(runs, runs.max(initial=-1) + 1)[: used.size]
        is_matched = overlap.are_matched(
            overlap.merged(rows, runs), overlap.merged(overlap.shares_of(weight_sum), runs)
        )
        is_matched[runs[~is_stratum]] = False
        return runs[cohort], is_matched
