"""All the choices that look at the target, as one function of a sample: features, then edges, then the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..prepare import bins
from . import views
from .curve import Curve, fit_curve
from .cutting import Angle, cell_starts
from .edges import Binner, Binning
from .effects import Model
from .rounding import rounded
from .sample import Amounts, Candidate, Column, Observed, as_patterns, joint
from .selection import Selection, select

SCOUTING_CELLS = 20
LINES_TO_RANK_BY = 2**13  # where there is room for every candidate
MARGINAL_CREDIT = 0.1  # of a cut that shows only while the other features are unknown
MOST_PARTNER_CELLS = 64
FIRST_ROUNDS = (1, 2, 3)  # of the model that edges are chosen by
ROUNDS = (1, 1, 2, 3, 2)  # The second finds features that show only once the others are allowed for.


@dataclass(frozen=True)
class Sample:
    """Lines with all the candidates' values."""

    candidates: list[Candidate]
    scouting: list[Column]  # the same, as `in_cells` gives them
    observed: Observed

    def take(self, lines: np.ndarray, shares: np.ndarray | float = 1.0) -> "Sample":
        """Some of the lines, or a share of each one's rows."""
        candidates = [candidate.take(lines) for candidate in self.candidates]
        return Sample(candidates, [column.take(lines) for column in self.scouting], self.observed.take(lines, shares))


class Design(NamedTuple):
    """What was chosen."""

    selection: Selection
    binnings: dict[int, Binning]  # of the selected amounts
    model: Model  # of the selected features' patterns
    curve: Curve | None

    def expected(self, columns: Sequence[Column]) -> np.ndarray:
        """[target, line]: what is expected of whole rows, before their own patterns are heard."""
        if self.curve:
            return self.curve.worths(self.curve.model.predict(columns))
        return self.model.predict(columns).clip(0, 1)

    def columns(self, sample: Sample) -> list[Column]:
        """The selected features of any sample, in these bins."""
        return _coded(sample, self.selection.selected, self.binnings)


def in_cells(candidate: Candidate) -> Column:
    """A column as it is, or amounts in cells that take no notice of the target."""
    if isinstance(candidate, Column):
        return candidate
    return candidate.binned(cell_starts(np.sort(candidate.values[~np.isnan(candidate.values)]), SCOUTING_CELLS))


def _coded(sample: Sample, selected: Sequence[int], binnings: dict[int, Binning]) -> list[Column]:
    columns = []
    for j in selected:
        candidate = sample.candidates[j]
        if isinstance(candidate, Amounts):
            candidate = candidate.binned(bins.thresholds(binnings[j].edges, candidate.precision).astype(np.float64))
        columns.append(candidate)
    return columns


def _angles(model: Model, feature: int, pattern: np.ndarray, observed: Observed) -> list[Angle]:
    """What the other features leave of the target: overall, by their prediction, and by the feature's best partners."""
    everyone = joint([], observed.lines)
    others = model.without(feature).take(pattern, axis=1)
    left = observed.mean - others.clip(0, 1)
    angles = [
        Angle(left, everyone),
        Angle(observed.mean, everyone, MARGINAL_CREDIT),
        Angle(left, views.of_prediction(others, observed)),
    ]
    partners = [cells for _, cells in model.partners(feature) if cells.levels <= MOST_PARTNER_CELLS]
    return angles + [Angle(left, cells.take(pattern)) for cells in partners[:1]]


def _choose_edges(sample: Sample, selected: Sequence[int]) -> dict[int, Binning]:
    """Each feature alone, and then each given a model of all. That is done again if it found a cut-off."""
    observed = sample.observed
    places = [j for j in selected if isinstance(sample.candidates[j], Amounts)]
    binners = dict(zip(places, observed.map(lambda j: Binner(sample.candidates[j], observed), places), strict=True))  # type: ignore[arg-type]
    binnings = dict(zip(places, observed.map(lambda j: binners[j].rough(), places), strict=True))

    def given(model: Model, pattern: np.ndarray, j: int) -> Binning:
        return binners[j].choose(_angles(model, selected.index(j), pattern, observed), binnings[j].edges)

    for _ in range(2 if places else 0):
        patterns, of_patterns, pattern = as_patterns(_coded(sample, selected, binnings), observed)
        model = Model(patterns, of_patterns, FIRST_ROUNDS, len(sample.candidates), hasty=True)
        binnings = dict(zip(places, observed.map(partial(given, model, pattern), places), strict=True))
        if not any(binning.cut_offs for binning in binnings.values()):
            break
    return binnings


def design(sample: Sample, room: int, forced: Sequence[int], *, ranked: bool = True) -> Design:
    """Unless the features are to be `ranked`, selection is skipped where there is room for all."""
    everything = list(range(len(sample.candidates)))
    if len(everything) > room:
        selection = select(sample.scouting, sample.observed, room, forced)
    elif ranked:  # The lines are in the order of a hash, so the first ones are as good as any.
        head = sample.take(np.arange(min(sample.observed.lines, LINES_TO_RANK_BY)))
        selection = select(head.scouting, head.observed, room, forced)
    else:
        selection = Selection(everything, {})
    binnings = _choose_edges(sample, selection.selected)
    patterns, observed, _ = as_patterns(_coded(sample, selection.selected, binnings), sample.observed)
    model = Model(patterns, observed, ROUNDS, len(everything))
    return Design(selection, binnings, rounded(model, model.fitted.clip(0, 1)), fit_curve(model))
