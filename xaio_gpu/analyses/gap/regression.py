"""The rows of two groups, by the values of some features: their cohorts, and the features' effects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...backends import PLAIN
from ...backends.arrays import Codes
from ...common.forking import cached_property
from ...common.stats import nonzero_divisor
from ...encoding.privacy import MIN_ROWS
from ..moments import Moments

MAX_STOOD_FOR = 30  # times their own share, by a few rows of one group
SWEEPS = 30


def number(columns: Sequence[Codes], lines: int) -> Codes:
    """One number for the lines that agree on all the columns."""
    if not columns:
        return Codes(np.zeros(lines, np.intp), 1)
    index, _ = PLAIN.number(PLAIN.pack(columns))
    return index._replace(values=index.values.astype(np.intp))


def have_a_like(rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """[cohort], from [group, cohort]. A stray row or two cannot stand for a crowd."""
    is_stray = (rows < MIN_ROWS) & (shares[::-1] > MAX_STOOD_FOR * shares)
    return shares.all(axis=0) & ~is_stray.any(axis=0)


@dataclass(frozen=True)
class GroupPatterns:
    """Each holds the rows of one group that agree on all the features."""

    features: list[Codes]
    group: np.ndarray  # 0 or 1
    moments: Moments

    @cached_property
    def groups(self) -> Moments:
        """[group]."""
        return self.moments.grouped(self.group, 2)

    def only(self, positions: Sequence[int]) -> tuple["GroupPatterns", np.ndarray]:
        """With just some of the features, and each line's place among the new ones."""
        kept = [self.features[j] for j in positions]
        index, examples = PLAIN.number(PLAIN.pack([*kept, Codes(self.group, 2)]))
        features = [Codes(codes.values[examples].astype(np.intp), codes.size) for codes in kept]
        return GroupPatterns(
            features, self.group[examples], self.moments.grouped(index.values, index.size)
        ), index.values

    def by_cohort(self, cohort: Codes, values: np.ndarray) -> np.ndarray:
        """[group, cohort]: the sums of something of each line."""
        return np.bincount(self.group * cohort.size + cohort.values, values, 2 * cohort.size).reshape(2, -1)

    def shares(self, cohort: Codes) -> np.ndarray:
        """[group, cohort]: of each group's mass."""
        return self.by_cohort(cohort, self.moments.weight_sum) / self.groups.weight_sum[:, None]

    def are_matched(self, cohort: Codes) -> np.ndarray:
        """[cohort]: whether its rows have a like in the other group."""
        return have_a_like(self.by_cohort(cohort, self.moments.rows), self.shares(cohort))

    def unmatched_shares(self, cohort: Codes) -> np.ndarray:
        """[group]: of its mass, in the other cohorts."""
        return self.shares(cohort)[:, ~self.are_matched(cohort)].sum(axis=1)

    def overlap(self, cohort: Codes) -> float:
        """1 if the groups have the same shares, and 0 if they have no cohort in common."""
        return float(self.shares(cohort).min(axis=0).sum())

    def unmatched_by_chance(self, cohort: Codes) -> float:
        """The mean of those shares that would be expected, if the groups had the same make-up."""
        rows = self.by_cohort(cohort, self.moments.rows).sum(axis=0)
        chances = self.groups.rows / self.groups.rows.sum()
        return float((self.shares(cohort).mean(axis=0) * chances[:, None] ** np.maximum(rows - 1, 0)).sum() / 2)

    @cached_property
    def effects(self) -> list[np.ndarray]:
        """Per feature, [code]: its table beside all the others'."""
        return self.sum_of_tables(self.features)

    def sum_of_tables(self, features: Sequence[Codes]) -> list[np.ndarray]:
        """The tables whose sum fits the target best, beside one for the group."""
        columns = [Codes(self.group, 2), *features]
        weight_sums = [
            nonzero_divisor(np.bincount(codes.values, self.moments.weight_sum, codes.size)) for codes in columns
        ]
        tables = [np.zeros(codes.size) for codes in columns]
        residuals = self.moments.total.copy()
        for _ in range(SWEEPS):
            largest = 0.0
            for codes, weight_sum, table in zip(columns, weight_sums, tables, strict=True):
                step = np.bincount(codes.values, residuals, codes.size) / weight_sum
                table += step
                residuals -= self.moments.weight_sum * step.take(codes.values)
                largest = max(largest, float((weight_sum * step**2).sum()))
            if largest < 1e-3 * float(self.groups.variance.mean()):
                break
        return tables[1:]


class Regression:
    """A sum of tables for any coalition, at little cost: each feature's table is a blend of its effect beside all the
    others and its effect alone."""

    def __init__(self, lines: GroupPatterns) -> None:
        self._lines = lines
        alone = [lines.sum_of_tables([codes])[0] for codes in lines.features]
        self._tables = list(zip(lines.effects, alone, strict=True))
        by_line = [
            table.take(codes.values) for codes, pair in zip(lines.features, self._tables, strict=True) for table in pair
        ]
        columns = np.array([1.0 - lines.group, lines.group, *by_line])
        self._products = np.einsum("il,jl->ij", columns * lines.moments.weight_sum, columns)
        self._totals = np.einsum("il,l->i", columns, lines.moments.total)

    def of(self, coalition: Sequence[int]) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """[line]: the group's own level, and each feature's effect."""
        used = [0, 1, *(2 + 2 * j + kind for j in coalition for kind in (0, 1))]
        sizes = np.sqrt(nonzero_divisor(self._products.diagonal()[used]))
        products = self._products[np.ix_(used, used)] / np.outer(sizes, sizes)
        weights = np.linalg.lstsq(products, self._totals[used] / sizes, rcond=1e-9)[0] / sizes
        effects = {}
        for j, (beside, alone) in zip(coalition, weights[2:].reshape(-1, 2), strict=True):
            effects[j] = (beside * self._tables[j][0] + alone * self._tables[j][1]).take(self._lines.features[j].values)
        return weights[:2].take(self._lines.group), effects
