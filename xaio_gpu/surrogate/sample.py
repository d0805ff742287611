"""A sample to learn from: distinct lines that each stand for some rows, with their columns and their targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..backends import PLAIN
from ..backends.algebra import Algebra
from ..backends.arrays import Codes
from ..common.forking import cached_property
from ..tables.columns import Unit

TIME_BLOCKS = 24


class SampledAmounts(NamedTuple):
    """The numbers, dates or durations of a column."""

    values: np.ndarray  # float64 [line]; NaN for a missing value or a word
    unit: Unit = "number"
    precision: type = np.float64
    is_listed: bool = False  # whether each amount has a label of its own, so that no other can arrive


@dataclass(frozen=True, eq=False)
class Candidate:
    """A column that may be explained."""

    codes: np.ndarray  # [line]: its labels or its first bins, with those of amounts first
    rows: np.ndarray  # [code]: the rows of evidence in the whole table
    amounts: SampledAmounts | None = None
    amount_codes: int = 0  # how many of the codes are amounts or bins
    ln_search: float = 0.0  # ln of the number of ways in which a search could have made a group's labels

    def take(self, records: np.ndarray) -> "Candidate":
        """Return the column of some lines."""
        amounts = self.amounts and self.amounts._replace(values=self.amounts.values[records])
        return replace(self, codes=self.codes[records], amounts=amounts)

    @property
    def coded(self) -> Codes:
        """The lines' labels or first bins."""
        return Codes(self.codes, self.rows.size)

    def value_by_value(self) -> Codes:
        """Return a code for each distinct value."""
        if self.amounts is None or self.amounts.is_listed:
            return self.coded
        distinct, codes = np.unique(self.amounts.values, return_inverse=True)
        return PLAIN.number(PLAIN.pack([Codes(codes, distinct.size), self.coded]))[0]


@dataclass(frozen=True)
class Sample:
    """The lines are in the order of their values' hashes, so any stretch of them is a random sample."""

    candidates: Sequence[Candidate]
    targets: np.ndarray  # [target, line]
    weights: np.ndarray  # [line]: its weight in a mean, on any scale
    evidence: np.ndarray  # [line]: its independent rows
    hashes: np.ndarray  # uint64 [line]: of its values or, where rows of one id are alike, of its id
    algebra: Algebra
    are_chances: bool  # whether the targets are classes or probabilities, and not an amount
    is_binary: bool  # whether every row's targets are 0 or 1
    adds_up: bool = False  # whether the targets are three or more classes that add up to 1
    scatter: np.ndarray | None = None  # [target, line]: the variance of its rows' targets, if these are their means

    @property
    def records(self) -> int:
        """How many there are."""
        return self.weights.size

    @property
    def means(self) -> np.ndarray:
        """[target, 1]: the weighted mean of all lines."""
        return (self.targets * self.weights).sum(axis=1, keepdims=True) / self.weights.sum()

    @cached_property
    def times(self) -> np.ndarray | None:
        """[line]: the first column of many timestamps, if there is one."""
        columns = (one.amounts for one in self.candidates if one.amounts and not one.amounts.is_listed)
        return next((amounts.values for amounts in columns if amounts.unit == "date"), None)

    @cached_property
    def time_blocks(self) -> np.ndarray | None:
        """[line]: its stretch of those times, of TIME_BLOCKS with about equally many lines."""
        if self.times is None:
            return None
        return np.searchsorted(np.sort(self.times), self.times) * TIME_BLOCKS // self.records

    def folds(self, count: int) -> np.ndarray:
        """Return each line's fold. Neighbours in time stay together, as do the lines of one id."""
        by_hash = (self.hashes >> np.uint64(16)).astype(np.intp)
        times, blocks = self.times, self.time_blocks
        if times is None or blocks is None:
            return by_hash % count
        ordered = np.sort(times)
        alike = np.searchsorted(ordered, times, "right") - np.searchsorted(ordered, times)
        is_no_time = np.isnan(times) | (alike > 2 * self.records / TIME_BLOCKS)  # as the year 9999 is
        return np.where(is_no_time, by_hash, blocks) % count

    def take(self, records: np.ndarray) -> "Sample":
        """Return the sample of some lines."""
        return replace(
            self,
            candidates=[candidate.take(records) for candidate in self.candidates],
            targets=self.targets.take(records, axis=1),
            weights=self.weights[records],
            evidence=self.evidence[records],
            hashes=self.hashes[records],
            scatter=None if self.scatter is None else self.scatter.take(records, axis=1),
        )
