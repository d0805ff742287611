"""From the drawn lines to a sample to learn from: its candidates, its evidence, and its tamed target."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..backends.adders import Adder
from ..passes.draw import Drawn, Probe
from ..passes.outcome import Outcome
from ..passes.sums import Range
from ..prepare import bounds
from . import evidence
from .design import Sample, in_cells
from .gains import gains_of
from .lesson import Lesson, Redundancy
from .population import deciding, is_population
from .sample import FEWEST_ROWS, Amounts, Candidate, Column, Observed, joint, number_patterns
from .wild import GAP, tame_range

CERTAINTY = 1e6  # rows of evidence that a line of a population counts as
HEAVIEST_SHARE = 0.002  # of the table's weight, that one row may have in what is learnt


def _column(probe: Probe, codes: np.ndarray) -> Column:
    """A candidate's codes as they are."""
    ordered = np.count_nonzero(probe.rows[probe.feature.coding.amount_codes])
    levels = int(np.count_nonzero(probe.rows))
    return Column(probe.ranks[codes], levels, int(ordered), ln_search=probe.feature.ln_search)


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


def _has_a_far_end(amounts: np.ndarray, rows: np.ndarray) -> bool:
    """Whether a few rows have a value far beyond all the common ones. As a label, it would be saved and shown."""
    common = amounts[(rows >= FEWEST_ROWS) & np.isfinite(amounts)]
    rare = amounts[(rows > 0) & (rows < FEWEST_ROWS) & np.isfinite(amounts)]
    return common.size > 1 and bool((np.abs(rare / 2 - common.mean() / 2) / GAP > np.ptp(common / 2)).any())


def _binned_if_sparse(probe: Probe, codes: np.ndarray, candidate: Candidate, evidence: float) -> Candidate:
    """A few numbers are left as they are, unless most of them have too few rows, or one that has lies far out."""
    if not (isinstance(candidate, Column) and probe.feature.may_bin):
        return candidate
    coding = probe.feature.coding
    amounts = coding.amounts.astype(np.float32 if coding.single else np.float64).astype(np.float64)
    floats_tell_them_apart = np.unique(amounts[coding.amount_codes]).size == coding.amount_codes.size
    is_sparse = candidate.ordered > 4 and evidence < FEWEST_ROWS * candidate.ordered
    needs_bins = is_sparse or _has_a_far_end(amounts, probe.rows)
    return _amounts(probe, codes, amounts[codes]) if needs_bins and floats_tell_them_apart else candidate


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
    usual_rows = float(np.average(rows_per_evidence, weights=rows / chances))
    found = Redundancy(
        mass_of_a_row=float((table_mass * mass / in_table).sum() / table_mass.sum()),
        fewest_rows=max(FEWEST_ROWS * usual_rows, rows_per_evidence.max() + 1),
        rows=max(usual_rows, 1.0),
    )
    classes = _classes(drawn, outcome)
    once = table_mass * distinct_rows / rows
    if weighting:  # No cell of the prior is to be all but one row's target.
        heaviest = max(HEAVIEST_SHARE, FEWEST_ROWS / (rows / chances).sum()) * table_mass.sum()
        once *= np.minimum(heaviest * rows / np.maximum(mass, 1), 1)
    once *= (np.bincount(classes, table_mass) / np.maximum(np.bincount(classes, once), 1e-300))[classes]
    return Observed.of(drawn.targets, once, in_sample, np.zeros(drawn.targets.shape), classes), found


def _classes(drawn: Drawn, outcome: Outcome) -> np.ndarray:
    """Each line's class; 0 for all if the target is no class."""
    if not outcome.fixed.binary:
        return np.zeros(drawn.hashes.size, np.intp)
    return drawn.targets.argmax(axis=0) if len(drawn.targets) > 1 else drawn.targets[0].astype(np.intp)


def _range_of(targets: np.ndarray, rows: np.ndarray, tame: Range | None, outcome: Outcome) -> Range:
    """It holds every tamed target, and is none of them unless several rows share that."""
    least, greatest = np.clip(outcome.target_range, *tame or outcome.target_range).tolist()
    low, high = bounds.ends(targets.max(axis=0), rows, least, greatest)
    return (low, high) if outcome.form.kind == "numeric" else (0.0, min(high, max(greatest, 1.0)))


def learn(
    probes: Sequence[Probe],
    drawn: Drawn,
    chances: np.ndarray,
    outcome: Outcome,
    room: int,
    forced: Sequence[int],
    adder: Adder,
) -> Lesson | None:
    """`forced` are places among the probes. None if all of them are counters."""
    is_whole = bool(chances.min() == 1)
    places = _telling(probes, drawn, chances)
    if not places:
        return None
    if len(places) < len(probes) and is_whole:
        with_counters = _candidates(probes, drawn)
        drawn = _merged_without_counters(drawn, [_value_by_value(with_counters[j]) for j in places])
        chances = np.ones(drawn.hashes.size)
    candidates = [candidate for j, candidate in enumerate(_candidates(probes, drawn)) if j in places]

    rows = drawn.sums[0]
    distinct_rows = rows.astype(np.float64)
    is_complete = is_whole and is_population(candidates, drawn.targets, rows)
    forced = [places.index(j) for j in forced if j in places]
    decides = None
    if is_complete:
        distinct_rows *= CERTAINTY
        decides = deciding([_value_by_value(candidate) for candidate in candidates], drawn.targets)
        needed = sorted({*forced, *np.flatnonzero(decides).tolist()})
        forced = needed if len(needed) <= room else forced
    elif rows.max() > 1:
        exact = [_value_by_value(candidate) for candidate in candidates]
        distinct_rows = evidence.without_copies(exact, _classes(drawn, outcome), rows, chances)
    candidates = [
        _binned_if_sparse(probes[j], drawn.codes[j], candidate, distinct_rows.sum())
        for j, candidate in zip(places, candidates, strict=True)
    ]
    scouting = [in_cells(candidate) for candidate in candidates]
    kinship = None
    if drawn.units.any() and not is_complete:
        kinship = evidence.kinship(drawn.units, scouting, _plainly_observed(drawn, chances).mean)
    observed, redundancy = _weigh(drawn, chances, distinct_rows, kinship.redundancy if kinship else 1.0, outcome)

    form = outcome.form
    may_be_wild = form.solved == 1 and not outcome.fixed.binary and not is_complete
    tame = tame_range(drawn.targets[0], scouting, observed) if may_be_wild else None
    targets = drawn.targets.clip(*tame or outcome.target_range)
    is_exact = is_complete or outcome.fixed.binary
    low, high = outcome.target_range if is_exact else _range_of(targets, observed.evidence, tame, outcome)
    scaled = (targets - low) / (high - low)
    return Lesson(
        places=places,
        sample=Sample(candidates, scouting, replace(observed, mean=scaled, adder=adder)),
        units=kinship.units if kinship else None,
        redundancy=redundancy,
        decides=decides,
        tame_range=tame,
        target_range=(low, high),
        adds_up=form.needs_balancing,
        room=room,
        forced=forced,
    )
