"""From the drawn lines to all that the default engine learns from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..passes.draw import Drawn, Probe
from ..passes.outcome import Outcome
from . import evidence, fidelity
from .design import Design, Sample, design, in_cells
from .findings import CERTAIN, Finding, findings
from .gains import gains_of
from .sample import FEWEST_ROWS, Amounts, Candidate, Column, Observed, joint, number_patterns
from .strength import Strengths, choose_strengths
from .tables import Tables, prior_tables
from .wild import tame_range


class Redundancy(NamedTuple):
    """How the table's rows turn into evidence."""

    mass_of_a_row: float  # the rows, or their integer weight, that count as one row of evidence
    fewest_rows: float  # that a pattern needs to hold FEWEST_ROWS of evidence


@dataclass(frozen=True)
class Lesson:
    """The choices made on one sample. Its target is scaled from `low` and `low + width` to 0 and 1."""

    places: list[int]  # of the sample's candidates among the probes
    sample: Sample
    units: np.ndarray | None  # [line]: shared by the lines of one id
    redundancy: Redundancy
    is_population: bool  # whether it holds every combination of values, each with one target
    is_census: bool  # and each equally often, so that not even their frequencies are chance
    tame_range: tuple[float, float] | None  # to which wild targets are cut
    low: float
    width: float
    adds_up: bool
    room: int
    forced: list[int]

    @cached_property
    def design(self) -> Design:
        """The features, their edges and the model."""
        return design(self.sample, self.room, self.forced)

    @cached_property
    def tables(self) -> Tables:
        """The prior's, by the features' places in the selection."""
        return prior_tables(self.design.model)

    @cached_property
    def strengths(self) -> Strengths:
        """How far the prior is trusted."""
        model = self.design.model
        return choose_strengths(model.columns, model.observed, self.tables)

    @cached_property
    def fidelity(self) -> float:
        """It is worked out when first asked for, since it takes up to twice as long as the choices did."""
        if self.is_population:
            return fidelity.own_r2(self.design.model.observed)
        choose = partial(design, room=self.room, forced=self.forced, ranked=False)
        return fidelity.held_out_r2(self.sample, self.units, choose, self.strengths, self.adds_up)

    @cached_property
    def findings(self) -> list[Finding]:
        """For each selected feature."""
        model = self.design.model
        return [CERTAIN] * len(model.columns) if self.is_census else findings(model, len(self.places))


def _column(probe: Probe, codes: np.ndarray) -> Column:
    """A candidate's codes as they are."""
    ordered = np.count_nonzero(probe.rows[probe.feature.coding.amount_codes])
    return Column(probe.ranks[codes], int(np.count_nonzero(probe.rows)), int(ordered))


def _amounts(probe: Probe, codes: np.ndarray, values: np.ndarray) -> Amounts:
    coding = probe.feature.coding
    assert coding.unit is not None
    first_other = coding.amount_codes.size
    others = Column(np.maximum(codes.astype(np.intp) - first_other, 0), coding.labels.size - first_other)
    return Amounts(values, others, coding.unit, np.float32 if coding.single else np.float64)


def _candidates(probes: Sequence[Probe], drawn: Drawn) -> list[Candidate]:
    amounts = iter(drawn.amounts)
    return [
        _amounts(probe, codes, next(amounts)) if probe.as_amounts else _column(probe, codes)
        for probe, codes in zip(probes, drawn.codes, strict=True)
    ]


def _value_by_value(candidate: Candidate) -> Column:
    if isinstance(candidate, Column):
        return candidate
    return candidate.binned(np.unique(candidate.values[~np.isnan(candidate.values)])[1:])


def _binned_if_sparse(probe: Probe, codes: np.ndarray, candidate: Candidate, evidence: float) -> Candidate:
    """A few numbers are left as they are, unless the table is so small that most of them have too few rows."""
    if not (isinstance(candidate, Column) and probe.feature.may_bin):
        return candidate
    is_sparse = candidate.ordered > 4 and evidence < FEWEST_ROWS * candidate.ordered
    return _amounts(probe, codes, probe.feature.coding.amounts[codes]) if is_sparse else candidate


def _plainly_observed(drawn: Drawn, chances: np.ndarray) -> Observed:
    """Before copies are looked for. The targets count by their rank, so that no wild one decides anything."""
    ranks = np.array([np.searchsorted(np.sort(target), target) / target.size for target in drawn.targets])
    rows = drawn.sums[0].astype(np.float64)
    return Observed.of(ranks, rows / chances, 1 / (1 - chances + chances / rows), np.zeros(ranks.shape))


def _telling(probes: Sequence[Probe], drawn: Drawn, chances: np.ndarray) -> list[int]:
    """The probes' places, less the columns that look like counters and have nothing to do with the target."""
    suspects = [j for j, probe in enumerate(probes) if probe.feature.suspicion]
    idle = set()
    if suspects:
        candidates = _candidates(probes, drawn)
        observed = _plainly_observed(drawn, chances)
        columns = [in_cells(candidates[j]) for j in suspects]
        everyone = joint([], observed.lines)
        gains = gains_of(columns, everyone, observed, observed.residuals(observed.overall), 1000 * len(probes))
        idle = {j for j, gain in zip(suspects, gains.squares, strict=True) if not gain}
    return [j for j in range(len(probes)) if j not in idle]


def _merged_without_counters(drawn: Drawn, columns: list[Column]) -> Drawn:
    """Copies that were numbered anew are still copies."""
    targets = [np.unique(target, return_inverse=True)[1] for target in drawn.targets]
    index, _ = number_patterns([*columns, *(Column(target, target.size) for target in targets)])
    first_lines = np.unique(index.values, return_index=True)[1]
    merged = drawn.merged(index, first_lines)
    return merged.take(np.argsort(first_lines))


def _weigh(
    drawn: Drawn, chances: np.ndarray, distinct_rows: np.ndarray, redundancy: np.ndarray | float, outcome: Outcome
) -> tuple[Observed, Redundancy]:
    """Copies weigh as one row, but each class keeps its weight in all, so that the means stay the table's."""
    rows, mass, twice = drawn.sums.astype(np.float64)
    weighting = outcome.fixed.weighting
    even_share = np.minimum(mass**2 / np.maximum(twice, 1) / weighting.heaviest_integer / rows, 1) if weighting else 1
    in_table = distinct_rows * even_share / redundancy
    in_sample = 1 / (1 - chances + chances / in_table)
    table_mass = mass / chances
    rows_per_evidence = rows / distinct_rows * redundancy
    found = Redundancy(
        mass_of_a_row=float((table_mass * mass / in_table).sum() / table_mass.sum()),
        fewest_rows=max(
            FEWEST_ROWS * np.average(rows_per_evidence, weights=rows / chances), rows_per_evidence.max() + 1
        ),
    )
    classes = _classes(drawn, outcome)
    once = table_mass * distinct_rows / rows
    once *= (np.bincount(classes, table_mass) / np.maximum(np.bincount(classes, once), 1e-300))[classes]
    return Observed.of(drawn.targets, once, in_sample, np.zeros(drawn.targets.shape)), found


def _classes(drawn: Drawn, outcome: Outcome) -> np.ndarray:
    """Each line's class; 0 for all if the target is no class."""
    if not outcome.fixed.binary:
        return np.zeros(drawn.hashes.size, np.intp)
    return drawn.targets.argmax(axis=0) if len(drawn.targets) > 1 else drawn.targets[0].astype(np.intp)


def learn(
    probes: Sequence[Probe], drawn: Drawn, chances: np.ndarray, outcome: Outcome, room: int, forced: Sequence[int]
) -> Lesson | None:
    """`forced` are places among the probes. None if all of them are counters."""
    is_whole = bool(chances.min() == 1)
    places = _telling(probes, drawn, chances)
    if not places:
        return None
    if len(places) < len(probes) and is_whole:
        candidates = _candidates(probes, drawn)
        drawn = _merged_without_counters(drawn, [_value_by_value(candidates[j]) for j in places])
        chances = np.ones(drawn.hashes.size)
    candidates = [candidate for j, candidate in enumerate(_candidates(probes, drawn)) if j in places]
    rows = drawn.sums[0]

    has_repeats = rows.max() > 1
    may_be_population = is_whole and sum(isinstance(candidate, Amounts) for candidate in candidates) <= 3
    exact = [_value_by_value(candidate) for candidate in candidates] if has_repeats or may_be_population else []
    is_population = may_be_population and evidence.is_population(exact, rows)
    distinct_rows = rows.astype(np.float64)
    is_census = is_population and rows.min() == rows.max()
    if is_population:
        distinct_rows *= 1e6 if is_census else max(1, FEWEST_ROWS / rows.min())
    elif has_repeats:
        distinct_rows = evidence.without_copies(exact, _classes(drawn, outcome), rows, chances)
    candidates = [
        _binned_if_sparse(probes[j], drawn.codes[j], candidate, distinct_rows.sum())
        for j, candidate in zip(places, candidates, strict=True)
    ]
    scouting = [in_cells(candidate) for candidate in candidates]
    kinship = None
    if drawn.units.any() and not is_population:
        kinship = evidence.kinship(drawn.units, scouting, _plainly_observed(drawn, chances).mean)
    observed, redundancy = _weigh(drawn, chances, distinct_rows, kinship.redundancy if kinship else 1.0, outcome)

    form = outcome.form
    may_be_wild = form.solved == 1 and not outcome.fixed.binary and not is_population
    tame = tame_range(drawn.targets[0], scouting, observed) if may_be_wild else None
    low, high = outcome.target_range
    if tame:
        low = max(low, tame[0]) if form.kind == "numeric" else low
        high = min(high, tame[1])
    scaled = (drawn.targets.clip(*tame or (low, high)) - low) / (high - low)
    return Lesson(
        places=places,
        sample=Sample(candidates, scouting, replace(observed, mean=scaled)),
        units=kinship.units if kinship else None,
        redundancy=redundancy,
        is_population=is_population,
        is_census=is_census,
        tame_range=tame,
        low=low,
        width=high - low,
        adds_up=form.needs_balancing,
        room=room,
        forced=[places.index(j) for j in forced if j in places],
    )
