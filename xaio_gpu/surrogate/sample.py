"""The sample that the surrogate is learnt from: distinct records, with their columns, targets and weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..backends import NUMPY
from ..backends.algebra import Algebra, round_for_exact_sums
from ..backends.arrays import Codes
from ..common.forking import cached_property
from ..encoding.privacy import MIN_ROWS
from ..tables.column_forms import Unit

MIN_EVIDENCE = MIN_ROWS - 1e-6  # `MIN_ROWS`, with room for the rounding error in a sum of evidence
TIME_BLOCKS = 24  # Cross-validation cuts a sample with timestamps into this many periods.


class SampledAmounts(NamedTuple):
    """The numbers, dates or durations of a sampled column."""

    values: np.ndarray  # float64 [record]; NaN for a missing value or a word
    unit: Unit = "number"
    precision: type = np.float64  # the float type of the user's column
    is_listed: bool = False  # whether each amount has a code of its own, so that no unlisted amount can reach a table

    def distinct(self, algebra: Algebra) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct values in ascending order, with any NaN last, and each record's offset among them."""
        order = algebra.argsort(self.values)
        ordered = self.values[order]
        is_new = np.ones(order.size, bool)
        is_new[1:] = (ordered[1:] != ordered[:-1]) & ~np.isnan(ordered[:-1])
        positions = np.empty(order.size, np.int32)
        positions[order] = np.cumsum(is_new, dtype=np.int32) - 1
        return ordered[is_new], positions


@dataclass(frozen=True, eq=False)
class Candidate:
    """A sampled column that the learner may use."""

    codes: np.ndarray  # [record]: its label or its initial bin; the codes of amounts come first, in ascending order
    rows: np.ndarray  # [code]: its rows of evidence in the whole table
    amounts: SampledAmounts | None = None
    amount_code_count: int = 0  # how many of the codes stand for amounts or bins
    ln_search: float = 0.0  # for grouped columns: ln of the number of codings that the search could have ended with

    @property
    def has_many_amounts(self) -> bool:
        """Whether the column holds amounts that are binned, rather than listed one by one."""
        return self.amounts is not None and not self.amounts.is_listed

    @property
    def is_time(self) -> bool:
        """Whether the column holds many timestamps."""
        return self.amounts is not None and self.has_many_amounts and self.amounts.unit == "date"

    @property
    def coded(self) -> Codes:
        """The records' codes, together with the number of codes."""
        return Codes(self.codes, self.rows.size)

    def distinct_value_codes(self, algebra: Algebra) -> Codes:
        """Return codes that tell all distinct values apart, even those that share a bin."""
        if self.amounts is None or self.amounts.is_listed:
            return self.coded
        distinct, codes = self.amounts.distinct(algebra)
        return NUMPY.factorize(NUMPY.pack([Codes(codes, distinct.size), self.coded]))[0]

    def take(self, records: np.ndarray) -> "Candidate":
        """Return the column for the given records. `rows` still describes the whole table."""
        amounts = self.amounts and self.amounts._replace(values=self.amounts.values[records])
        return replace(self, codes=self.codes[records], amounts=amounts)


@dataclass(frozen=True)
class Sample:
    """The records to learn from. They are in the order of their values' hashes, so any slice is a random sample."""

    candidates: Sequence[Candidate]
    targets: np.ndarray  # [target, record]
    weights: np.ndarray  # [record]: its weight in a mean, on any scale
    evidence: np.ndarray  # [record]: the effective number of independent rows behind it
    hashes: np.ndarray  # uint64 [record]: the hash of its values or, if ids repeat, of its id
    algebra: Algebra
    are_probabilities: bool  # whether the targets are classes or probabilities, rather than an amount
    is_binary: bool  # whether every row's targets are 0 or 1
    sums_to_one: bool = False  # whether the targets are three or more classes that add up to 1
    within_variance: np.ndarray | None = None  # [target, record]: the rows' variance, if a target is their mean

    @property
    def records(self) -> int:
        """The number of records."""
        return self.weights.size

    @cached_property
    def shares(self) -> np.ndarray:
        """Each record's share of the weight, rounded for exact sums."""
        return round_for_exact_sums(self.weights / self.weights.sum())

    def shares_by_cell(self, cells: np.ndarray, size: int) -> np.ndarray:
        """Return each cell's share of the weight, given each record's cell."""
        return self.algebra.exact_sums_by_cell(cells, self.shares[None], size)[0]

    @property
    def means(self) -> np.ndarray:
        """The weighted mean of each target, as [target, 1]."""
        return (self.targets * self.weights).sum(axis=1, keepdims=True) / self.weights.sum()

    @cached_property
    def times(self) -> np.ndarray | None:
        """Each record's time, from the first column of many timestamps. None if there is no such column."""
        for candidate in self.candidates:
            if candidate.is_time and candidate.amounts:
                return candidate.amounts.values
        return None

    @cached_property
    def time_blocks(self) -> np.ndarray | None:
        """Each record's period, out of `TIME_BLOCKS` with about equally many records. None without timestamps."""
        if self.times is None:
            return None
        return np.searchsorted(np.sort(self.times), self.times) * TIME_BLOCKS // self.records

    def folds(self, count: int) -> np.ndarray:
        """Return each record's fold for cross-validation.

        Neighbours in time stay together. Records without a time are split by hash, so those of one id stay together.
        """
        by_hash = (self.hashes >> np.uint64(16)).astype(np.intp)
        times, blocks = self.times, self.time_blocks
        if times is None or blocks is None:
            return by_hash % count
        ordered = np.sort(times)
        repeats = np.searchsorted(ordered, times, "right") - np.searchsorted(ordered, times)
        is_placeholder = repeats > 2 * self.records / TIME_BLOCKS  # such as the year 9999
        return np.where(np.isnan(times) | is_placeholder, by_hash, blocks) % count

    def take(self, records: np.ndarray) -> "Sample":
        """Return the sample that has only the given records."""
        return replace(
            self,
            candidates=[candidate.take(records) for candidate in self.candidates],
            targets=self.targets.take(records, axis=1),
            weights=self.weights[records],
            evidence=self.evidence[records],
            hashes=self.hashes[records],
            within_variance=None if self.within_variance is None else self.within_variance.take(records, axis=1),
        )

    def rescaled(self, origin: float, scale: float) -> "Sample":
        """Return the sample whose targets are (target − origin) / scale."""
        variance = None if self.within_variance is None else self.within_variance / scale**2
        return replace(self, targets=(self.targets - origin) / scale, within_variance=variance)
