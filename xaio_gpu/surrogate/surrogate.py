"""The surrogate that is learnt from a sample, and the choice of its link."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..common.forking import cached_property
from ..encoding.cycles import CYCLES
from .axes import Axis
from .duplicate_columns import find_duplicates, shared_out
from .formula import exact_terms
from .learner import Learner
from .links import Link
from .main_effects import PreparedColumn
from .penalised_fit import AdditiveModel
from .rounding import with_labels_rounded
from .sample import Sample
from .significance import CERTAIN, EffectTest
from .terms import Term, cells_of

MAX_IMPOSSIBLE = 0.25  # of the rows, that the identity may expect to be negative if every target is positive
CONVEX = 3.0  # the score from which residuals bend upwards, so that the logarithm is worth a try


class LearnerOptions(NamedTuple):
    """What the user asked of the learner."""

    link: str = "auto"
    room: int | None = None  # for so many columns
    forced: Collection[int] = ()  # columns that count toward the room, whatever they add
    has_trees: bool = True


@dataclass(frozen=True)
class Surrogate:
    """A sum of tables on the link's scale. Under the identity, a table's values are in units of `scale`."""

    sample: Sample
    link: Link
    intercept: np.ndarray  # [target, 1]
    terms: Sequence[Term]
    columns: dict[int, PreparedColumn]  # those that were studied closely
    effect_tests: dict[int, EffectTest]  # for each column that has a term
    origin: float = 0.0  # The target is origin + scale × the link's mean.
    scale: float = 1.0
    lost: dict[int, float] | None = None  # for a column that had no room: the share of the variation that it would add
    loose_edges: Sequence[tuple[int, float, float]] = ()  # columns and stretches in which more rows would move an edge
    is_exact: bool = False

    def predict(self, sample: Sample) -> np.ndarray:
        """Return [target, line]: what is expected of any lines, within the range of the targets that were learnt."""
        levels: dict[Axis, np.ndarray] = {}
        scores = np.repeat(self.intercept, sample.records, axis=1)
        for term in self.terms:
            levels |= {axis: axis.read(sample.candidates[axis.column]) for axis in term.axes if axis not in levels}
            cells = cells_of([levels[axis] for axis in term.axes], [axis.size for axis in term.axes])
            scores += term.table().take(cells, axis=1)
        learnt = self.sample.targets
        return (self.origin + self.scale * self.link.mean(scores)).clip(learnt.min(), learnt.max())

    def column(self, position: int) -> PreparedColumn:
        """Return any of the sample's columns, prepared."""
        if position not in self.columns:
            self.columns[position] = PreparedColumn(position, self.sample)
        return self.columns[position]

    def has_cycles(self, position: int) -> bool:
        """Return whether a timestamp acts through its hour, weekday or month."""
        return any(axis.column == position and axis.part in CYCLES for term in self.terms for axis in term.axes)

    @cached_property
    def variances(self) -> dict[Term, float]:
        """Each term's variance over the sample, added up over the targets."""
        weights = self.sample.weights / self.sample.weights.sum()
        found = {}
        for term in self.terms:
            shares = np.bincount(term.cells, weights, term.size)
            table = term.table()
            found[term] = float((shares * (table - (shares * table).sum(axis=1, keepdims=True)) ** 2).sum())
        return found

    @property
    def ranked(self) -> list[int]:
        """The columns that have a term, the one with the largest effects first."""
        sizes = dict.fromkeys(sorted(self.effect_tests), 0.0)
        for term, variance in self.variances.items():
            for column in term.columns:
                sizes[column] += variance / len(term.columns)
        return sorted(sizes, key=lambda column: -float(np.float32(sizes[column])))


def _standardised(sample: Sample, link: str) -> tuple[Sample, float, float]:
    """Return the sample with targets of about unit size, and the origin and the scale that lead back."""
    if link == "logit":
        return sample, 0.0, 1.0
    mean = float(sample.means.mean())
    origin = mean if link == "identity" else 0.0
    largest = float(np.abs(sample.targets - origin).max()) or 1.0
    squares = np.average(((sample.targets - sample.means) / largest) ** 2, axis=1, weights=sample.weights)
    scale = (largest * float(np.sqrt(squares.mean())) if link == "identity" else mean) or 1.0
    scatter = None if sample.scatter is None else sample.scatter / scale**2
    return replace(sample, targets=(sample.targets - origin) / scale, scatter=scatter), origin, scale


class _MainEffectFit(NamedTuple):
    """A learner that has fitted each column's own effect."""

    learner: Learner
    origin: float
    scale: float

    @classmethod
    def of(
        cls, sample: Sample, link: str, positions: Sequence[int], columns: dict[int, PreparedColumn]
    ) -> "_MainEffectFit":
        scaled, origin, scale = _standardised(sample, link)
        learner = Learner(scaled, Link(link, sample.adds_up and link == "logit"), positions, columns)
        learner.start()
        return cls(learner, origin, scale)

    def error(self, unit: float) -> float:
        """Return the squared error in this unit, by generalised cross-validation."""
        model = self.learner.model
        squares = (model.weights * (model.sample.targets - model.means) ** 2).sum()
        return float(squares) * (self.scale / unit / model.residual_freedom) ** 2


def _bends_upwards(model: AdditiveModel) -> bool:
    """Return whether the residuals rise with the squared scores, as they do where effects multiply."""
    squares = model.scores**2
    pulls = model.gradient * (squares - np.average(squares[0], weights=model.weights))
    return bool(pulls.sum() > CONVEX * np.sqrt((pulls**2 / model.sample.evidence).sum()))


def _best_start(sample: Sample, link: str, positions: Sequence[int]) -> _MainEffectFit:
    columns: dict[int, PreparedColumn] = {}
    if link != "auto" or sample.are_chances:
        return _MainEffectFit.of(sample, "logit" if link == "auto" else link, positions, columns)
    plain = _MainEffectFit.of(sample, "identity", positions, columns)
    if sample.targets.min() < 0 or not _bends_upwards(plain.learner.model):
        return plain
    return min(plain, _MainEffectFit.of(sample, "log", positions, columns), key=lambda start: start.error(plain.scale))


def learn(sample: Sample, wishes: LearnerOptions, *, is_whole: bool = False) -> Surrogate:
    """Return the surrogate of a sample. If that `is_whole` table, it may be a formula's, and be explained exactly."""
    if is_whole and wishes.link in ("auto", "identity") and (exact := exact_terms(sample)):
        intercept, terms = exact
        effect_tests = {column: CERTAIN for term in terms for column in term.columns}
        if wishes.room is None or len({*effect_tests, *wishes.forced}) <= wishes.room:
            return Surrogate(sample, Link("identity"), intercept, terms, {}, effect_tests, is_exact=True)
    has_room = wishes.room is None or wishes.room >= len(sample.candidates)
    twins = (
        find_duplicates(sample) if has_room else {position: [position] for position in range(len(sample.candidates))}
    )
    learner, origin, scale = _best_start(sample, wishes.link, list(twins))
    learner.search()
    impossible = np.average(origin + scale * learner.model.means[0] < 0, weights=sample.weights)
    if wishes.link == "auto" and sample.targets.min() > 0 and impossible > MAX_IMPOSSIBLE:
        return learn(sample, wishes._replace(link="log"))
    lost = learner.make_room(wishes.room, wishes.forced)
    if wishes.has_trees:
        learner.boost()
    model = learner.model
    return Surrogate(
        sample=sample,
        link=model.link,
        intercept=model.intercept,
        terms=list(shared_out(with_labels_rounded(model), twins)),
        columns=learner.columns,
        effect_tests={position: found for first, found in learner.effect_tests.items() for position in twins[first]},
        origin=origin,
        scale=scale,
        lost=lost,
        loose_edges=learner.cut_offs.loose(),
    )
