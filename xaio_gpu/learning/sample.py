"""A sample: lines that each stand for some rows, with their columns and their targets."""

from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ..backends import PLAIN
from ..backends.adders import Adder, Item, Result
from ..backends.arrays import Codes
from ..forking import cached_property
from ..prepare.bounds import FEWEST_ROWS
from ..sources.columns import Unit

MOST_COMPARED = 64  # thresholds, that take less time one by one than by a search
EDGE_CHOICES = 40  # Neighbouring edges cut nearly alike, so a search among them is like one among so many.


def or_one(amounts: np.ndarray) -> np.ndarray:
    """To divide by: an empty cell's sums are 0 anyway."""
    return amounts + (amounts <= 0)


@dataclass(frozen=True, eq=False)
class Column:
    """A feature's codes."""

    codes: np.ndarray  # intp [line]
    levels: int
    ordered: int = 0  # The first so many codes are amounts, in ascending order.
    ln_choices: float = 0.0  # ln of the number of places that a search could have put one of its edges
    ln_search: float = 0.0  # ln of the number of ways in which a search could have made a group's levels

    def take(self, lines: np.ndarray) -> "Column":
        """Some of the lines."""
        return replace(self, codes=self.codes[lines])


def _count_reached(values: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    if thresholds.size > MOST_COMPARED:
        return np.searchsorted(thresholds, values, "right")
    reached = np.zeros(values.size, np.int8)
    for threshold in thresholds:
        reached += (values >= threshold).view(np.int8)
    return reached.astype(np.intp)


@dataclass(frozen=True)
class Amounts:
    """A feature whose edges are still to be chosen."""

    values: np.ndarray  # float64 [line]; NaN for missing, and for a word among the amounts
    others: Column  # tells those apart
    unit: Unit
    precision: type  # the type in which its values are compared with an edge

    def take(self, lines: np.ndarray) -> "Amounts":
        """Some of the lines."""
        return replace(self, values=self.values[lines], others=self.others.take(lines))

    def binned(self, thresholds: np.ndarray) -> Column:
        """A code for each bin, then those of missing and of the words."""
        bins = thresholds.size + 1
        reached = _count_reached(self.values, thresholds)
        codes = np.where(np.isnan(self.values), bins + self.others.codes, reached)
        choices = np.clip(self.values.size / FEWEST_ROWS, 2, EDGE_CHOICES)
        return Column(codes, bins + self.others.levels, ordered=bins, ln_choices=float(np.log(choices)))


Candidate = Column | Amounts


class Residuals(NamedTuple):
    """Of some prediction."""

    both: np.ndarray  # the rows of `sums`, then those of `noise`
    variance: np.ndarray  # [target, 1]: of one row's residual, over all lines
    is_even: bool  # as `Observed.is_even`

    @property
    def sums(self) -> np.ndarray:
        """[target, line]: each line's residual times its mass."""
        return self.both[: len(self.variance)]

    @property
    def noise(self) -> np.ndarray:
        """[target, line]: the variance of that sum, as the line's own rows show it."""
        return self.both[len(self.variance) :]


@dataclass(frozen=True)
class Observed:
    """The lines' targets, scaled to lie between 0 and 1, and how much each line says.

    Without weights, copies or sampling, `mass`, `exposure` and `evidence` are all the line's rows.
    """

    mean: np.ndarray  # [target, line]
    mass: np.ndarray  # [line]: its weight in a mean
    exposure: np.ndarray  # [line]: the variance of mass × mean, in units of one row's variance, whatever its class
    own_exposure: np.ndarray  # [line]: the same, given its class, which may have a weight of its own
    evidence: np.ndarray  # [line]: its independent rows
    scatter: np.ndarray  # [target, line]: the variance of its rows about its mean
    adder: Adder = PLAIN.adder

    @classmethod
    def of(
        cls,
        mean: np.ndarray,
        mass: np.ndarray,
        evidence: np.ndarray,
        scatter: np.ndarray,
        classes: np.ndarray | None = None,
    ) -> "Observed":
        """With the masses, of any scale, brought to add up to the effective number of rows.

        A cell that happens to lack the heavy class is no less noisy for that, so the exposure is evened out by class.
        """
        mass = mass * (mass.sum() / (mass**2 / evidence).sum())
        exposure = own_exposure = mass**2 / evidence
        if classes is not None:
            by_class = np.bincount(classes, evidence) / or_one(np.bincount(classes, own_exposure))
            exposure = own_exposure * by_class[classes] * (own_exposure.sum() / evidence.sum())
        return cls(mean, mass, exposure, own_exposure, evidence, scatter)

    @property
    def lines(self) -> int:
        """How many there are."""
        return self.mass.size

    @cached_property
    def overall(self) -> np.ndarray:
        """[target, 1]: the mean of all lines."""
        return (self.mean * self.mass).sum(axis=1, keepdims=True) / self.mass.sum()

    @cached_property
    def is_even(self) -> bool:
        """Whether all rows weigh about the same."""
        return bool(self.evidence.sum() < 1.1 * self.mass.sum() ** 2 / self.exposure.sum())

    @cached_property
    def sizes(self) -> np.ndarray:
        """[3, line]: the mass, the exposure and the evidence."""
        return np.array([self.mass, self.exposure, self.evidence])

    @cached_property
    def totals(self) -> np.ndarray:
        """Of those three."""
        return self.sizes.sum(axis=1)

    def add_up(self, column: Column, values: np.ndarray) -> np.ndarray:
        """[row, level]: the sums of values[row, line]."""
        return self.adder.add_up(column.codes, values, column.levels)

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Apply a function that works through the lines to every item."""
        return self.adder.map(function, items, self.lines)

    def mass_by_level(self, column: Column) -> np.ndarray:
        """The sums of the masses."""
        return self.sizes_by_level(column)[0]

    def sizes_by_level(self, column: Column) -> np.ndarray:
        """[2, level]: the sums of the masses and of the exposures. They are remembered while the column lives."""
        known = self._sizes_by_column
        if column not in known:
            known[column] = self.add_up(column, self.sizes[:2])
        return known[column]

    @cached_property
    def _sizes_by_column(self) -> MutableMapping[Column, np.ndarray]:
        return WeakKeyDictionary()

    def __getstate__(self) -> dict:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def take(self, lines: np.ndarray, shares: np.ndarray | float = 1.0) -> "Observed":
        """Some of the lines, or a share of each one's rows."""
        sizes = (self.mass, self.exposure, self.own_exposure, self.evidence)
        mass, exposure, own_exposure, evidence = (part[lines] * shares for part in sizes)
        mean, scatter = (part.take(lines, axis=1) for part in (self.mean, self.scatter))
        return Observed(mean, mass, exposure, own_exposure, evidence, scatter, self.adder)

    def residuals(self, fitted: np.ndarray) -> Residuals:
        """`fitted` is [target, line], or [target, 1]."""
        both = np.empty((2, *self.mean.shape))
        errors = np.subtract(self.mean, fitted, out=both[0])
        noise = np.square(errors, out=both[1])
        noise += self.scatter
        noise *= self.own_exposure
        errors *= self.mass
        variance = noise.sum(axis=1, keepdims=True) / self.totals[1]
        return Residuals(both.reshape(-1, self.lines), np.maximum(variance, 1e-12), self.is_even)

    def squared_error(self, fitted: np.ndarray) -> float:
        """Over all rows and targets."""
        return float((self.mass * ((self.mean - fitted) ** 2 + self.scatter)).sum())

    def merged(self, index: Codes) -> "Observed":
        """With the lines of one number made one."""
        numbers = Column(index.values.astype(np.intp), index.size)
        mass, exposure, evidence = self.add_up(numbers, self.sizes)
        mean = self.add_up(numbers, self.mean * self.mass) / mass
        about_the_mean = (self.mean - mean[:, numbers.codes]) ** 2 + self.scatter
        scatter = self.add_up(numbers, about_the_mean * self.own_exposure)
        (own_exposure,) = self.add_up(numbers, self.own_exposure[None])
        return Observed(mean, mass, exposure, own_exposure, evidence, scatter / own_exposure, self.adder)


def number_patterns(columns: Sequence[Column]) -> tuple[Codes, np.ndarray]:
    """Each line's pattern, and a line of each pattern."""
    return PLAIN.number(PLAIN.pack([Codes(column.codes, column.levels) for column in columns]))


def as_patterns(columns: Sequence[Column], observed: Observed) -> tuple[list[Column], Observed, np.ndarray]:
    """The distinct rows of these columns with their targets, and each line's place among them."""
    index, examples = number_patterns(columns)
    return [column.take(examples) for column in columns], observed.merged(index), index.values


def joint(columns: Sequence[Column], lines: int) -> Column:
    """A code for each combination, with the last column the fastest."""
    codes = columns[0].codes if columns else np.zeros(lines, np.intp)
    levels = columns[0].levels if columns else 1
    for column in columns[1:]:
        codes = codes * column.levels
        codes += column.codes
        levels *= column.levels
    return Column(codes, levels)
