"""How many rows' worth of trust the prior gets, beside a cohort's own rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..backends import PLAIN
from ..backends.arrays import Codes
from .sample import FEWEST_ROWS, Column, Observed, joint
from .tables import Tables

STRENGTHS = 2.0 ** np.arange(14, -9, -1)  # in rows; the first wins a tie
OPTIMISM = 8  # The prior has seen the row that is left out, so the best β in that test is too great.
GREATEST_PATTERN_STRENGTH = 256.0
WIDE_FROM = 11  # features, whose many small cohorts would take most of the time
FEWEST_IN_A_WIDE_COHORT = 20


def _chains(width: int, lines: int) -> Iterator[list[int]]:
    """Orders in which to add the features, each also backwards."""
    orders = np.random.RandomState(0)
    for _ in range(4 if lines <= 2**13 else 1):
        order = orders.permutation(width).tolist()
        yield order
        yield order[::-1]


class _Cohorts(NamedTuple):
    """Of cohorts of several rows. With residuals r and w = 1 / (rows − 1 + α), a cohort's error in predicting each
    row from the others is Σ (r − w·(Σr − r))², which is Σr² − 2·w·agreement + w²·spread."""

    rows: np.ndarray
    agreement: np.ndarray
    spread: np.ndarray


def _cohorts(index: Codes, observed: Observed, prior: np.ndarray) -> _Cohorts:
    rows_by_line = np.maximum(np.rint(observed.evidence), 1)
    cohorts = Column(index.values, index.size)
    (rows,) = observed.add_up(cohorts, rows_by_line[None])
    shared = np.flatnonzero(rows > 1)
    residuals = observed.residuals(prior)
    sums = observed.add_up(cohorts, residuals.sums)
    squares = observed.add_up(cohorts, residuals.noise)
    square_of_sum = (sums[:, shared] ** 2).sum(axis=0)
    sum_of_squares = squares[:, shared].sum(axis=0)
    rows = rows[shared]
    return _Cohorts(rows, square_of_sum - sum_of_squares, (rows - 2) * square_of_sum + sum_of_squares)


def _cohorts_along(
    chain: list[int], columns: Sequence[Column], observed: Observed, by_line: Tables
) -> Iterator[_Cohorts]:
    cohorts = Codes(np.zeros(observed.lines, np.intp), 1)
    prior = by_line[()]
    for length, j in enumerate(chain, 1):
        levels = columns[j].levels
        keys = Codes(cohorts.values * np.int64(levels) + columns[j].codes, cohorts.size * levels)
        cohorts = keys if keys.size <= observed.lines else PLAIN.number(keys)[0]
        taken = set(chain[:length])
        prior = prior + sum(effect for term, effect in by_line.items() if j in term and set(term) <= taken)
        yield _cohorts(cohorts, observed, prior)


def _best_strength(found: Sequence[_Cohorts]) -> float:
    cohorts = _Cohorts(*map(np.concatenate, zip(*found, strict=True)))
    rows, which = np.unique(cohorts.rows, return_inverse=True)
    agreement = np.bincount(which, cohorts.agreement, rows.size)
    spread = np.bincount(which, cohorts.spread, rows.size)
    w = 1 / (rows - 1 + STRENGTHS[:, None])
    errors = (w * w * spread - 2 * w * agreement).sum(axis=1)
    nearly_best = errors <= errors.min() + 1e-9 * abs(errors.min()) + 1e-20
    return float(STRENGTHS[np.argmax(nearly_best)])


class Strengths(NamedTuple):
    """In rows of evidence."""

    pattern: float  # β, with which a pattern's own mean is shrunk toward the prior
    cohort: float  # α, likewise for a cohort's mean of those
    least_cohort: float  # A cohort of fewer rows is left to the prior, to which it could add little.

    def own_share(self, evidence: np.ndarray) -> np.ndarray:
        """How much of its own mean a pattern keeps."""
        return np.where(evidence > FEWEST_ROWS - 1e-6, evidence / (evidence + self.pattern), 0)


def choose_strengths(columns: Sequence[Column], patterns: Observed, tables: Tables, expected: np.ndarray) -> Strengths:
    """Those with which patterns, and then cohorts along a few chains of coalitions, best predict each of their rows
    from the others."""
    lines = patterns.lines
    by_line = {
        term: table.take(joint([columns[j] for j in term], lines).codes, axis=1) for term, table in tables.items()
    }
    each_alone = _cohorts(Codes(np.arange(lines), lines), patterns, expected)
    strengths = Strengths(min(_best_strength([each_alone]) / OPTIMISM, GREATEST_PATTERN_STRENGTH), 0.0, 0.0)

    share = strengths.own_share(patterns.evidence)
    steadied = replace(
        patterns, mean=share * patterns.mean + (1 - share) * expected, scatter=patterns.scatter * share**2
    )
    chains = _chains(len(columns), lines)
    found = [cohorts for chain in chains for cohorts in _cohorts_along(chain, columns, steadied, by_line)]
    cohort = _best_strength(found)
    fewest = FEWEST_IN_A_WIDE_COHORT if len(columns) >= WIDE_FROM else FEWEST_ROWS
    return strengths._replace(cohort=cohort, least_cohort=max(fewest, cohort / 4))
