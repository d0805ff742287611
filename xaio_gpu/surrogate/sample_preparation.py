"""From the drawn lines to a sample to learn from: its candidates, its evidence, and its capped target."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..backends import PLAIN
from ..backends.algebra import Algebra
from ..backends.arrays import Codes
from ..counting.learning_sample import DrawnRecords, SampledColumn
from ..encoding import privacy
from ..encoding.fixed_point import Range
from ..encoding.privacy import MIN_ROWS
from ..profiling.outcome import TargetProfile
from . import redundancy
from .marginal import marginal_score, null_model
from .outliers import GAP, Caps, find_caps
from .sample import Candidate, Sample, SampledAmounts
from .significance import search_threshold

HEAVIEST_SHARE = 0.002  # of the table's weight, that one row may have in what is learnt


class PreparedSample(NamedTuple):
    """A sample, and what was found while it was made."""

    sample: Sample
    actual: np.ndarray  # its targets, before any was capped for learning alone
    positions: list[int]  # of its candidates among the probes
    is_whole: bool  # whether it has every line of the table
    redundancy: float  # the rows that count as one row of evidence; at least 1
    caps: Caps
    target_range: Range  # It holds every capped target, and its ends are none of them unless several rows share that.


def _has_a_far_end(amounts: np.ndarray, rows: np.ndarray) -> bool:
    """Return whether a few rows have a value far beyond the common ones. As a label, it would be saved and shown."""
    common = amounts[(rows >= MIN_ROWS) & np.isfinite(amounts)]
    rare = amounts[(rows > 0) & (rows < MIN_ROWS) & np.isfinite(amounts)]
    return common.size > 1 and bool((np.abs(rare / 2 - common.mean() / 2) / GAP > np.ptp(common / 2)).any())


def _candidate(probe: SampledColumn, codes: np.ndarray, values: np.ndarray | None) -> Candidate:
    """A few amounts keep a label each, unless most of them have too few rows, or one that has lies far out."""
    coding = probe.feature.coding
    is_used = probe.rows > 0
    rows = np.zeros(np.count_nonzero(is_used))
    rows[probe.ranks[is_used]] = probe.rows[is_used]
    count = int(np.count_nonzero(is_used[coding.amount_codes]))
    ranks = probe.ranks.astype(np.int16 if rows.size < 2**15 else np.intp)
    found = Candidate(ranks.take(codes), rows, None, count, probe.feature.ln_search)
    precision = np.float32 if coding.single and (values is not None or coding.edges is None) else np.float64
    if values is not None:
        assert coding.unit is not None
        return replace(found, amounts=SampledAmounts(values, coding.unit, precision))
    amounts = coding.amounts.astype(precision).astype(np.float64)
    floats_tell_them_apart = np.unique(amounts[coding.amount_codes]).size == coding.amount_codes.size
    if count < 2 or not floats_tell_them_apart or (coding.unit and not probe.feature.has_amounts):
        return replace(found, amount_codes=0)
    is_sparse = count > 4 and rows.sum() < MIN_ROWS * count
    needs_bins = probe.feature.may_bin and (is_sparse or _has_a_far_end(amounts, probe.rows))
    unit = coding.unit if coding.unit and coding.edges is None else "number"
    return replace(found, amounts=SampledAmounts(amounts.take(codes), unit, precision, is_listed=not needs_bins))


def _candidates(probes: Sequence[SampledColumn], drawn: DrawnRecords) -> list[Candidate]:
    amounts = iter(drawn.amounts)
    pairs = zip(probes, drawn.codes, strict=True)
    return [_candidate(probe, codes, next(amounts) if probe.as_amounts else None) for probe, codes in pairs]


def _ranks(targets: np.ndarray) -> np.ndarray:
    """Return each target's rank as a share, by which no wild one decides anything."""
    return np.array([np.searchsorted(np.sort(target), target) / target.size for target in targets])


def _telling(probes: Sequence[SampledColumn], plain: Sample) -> list[int]:
    """Return the probes' places, less the columns that look like counters and have nothing to do with the target."""
    if not any(probe.feature.suspicion for probe in probes):
        return list(range(len(probes)))
    model = null_model(plain, _ranks(plain.targets))
    needed = search_threshold(np.log(1000 * len(probes)))
    pairs = enumerate(zip(probes, plain.candidates, strict=True))
    return [j for j, (probe, one) in pairs if not probe.feature.suspicion or marginal_score(one, model) > needed]


def _merged_without_counters(drawn: DrawnRecords, columns: list[Codes]) -> DrawnRecords:
    """Copies that were numbered anew are still copies."""
    targets = [np.unique(target, return_inverse=True)[1] for target in drawn.targets]
    index, _ = PLAIN.number(PLAIN.pack([*columns, *(Codes(target, target.size) for target in targets)]))
    first_records = np.unique(index.values, return_index=True)[1]
    return drawn.merged(index, first_records).take(np.argsort(first_records))


def _classes(drawn: DrawnRecords, outcome: TargetProfile) -> np.ndarray:
    """Return each line's class; 0 for all if the target is no class."""
    if not outcome.fixed.binary:
        return np.zeros(drawn.hashes.size, np.intp)
    return drawn.targets.argmax(axis=0) if len(drawn.targets) > 1 else drawn.targets[0].astype(np.intp)


def _weights(drawn: DrawnRecords, chances: np.ndarray, distinct_rows: np.ndarray, outcome: TargetProfile) -> np.ndarray:
    """Copies weigh as one row, but each class keeps its weight in all, so that the means stay the table's."""
    rows, weight_sum, _ = drawn.sums.astype(np.float64)
    table_weight_sum = weight_sum / chances
    once = table_weight_sum * distinct_rows / rows
    if outcome.fixed.weighting:  # No cell of a table is to be all but one row's target.
        heaviest = max(HEAVIEST_SHARE, MIN_ROWS / (rows / chances).sum()) * table_weight_sum.sum()
        once *= np.minimum(heaviest * rows / np.maximum(weight_sum, 1), 1)
    classes = _classes(drawn, outcome)
    return once * (np.bincount(classes, table_weight_sum) / np.maximum(np.bincount(classes, once), 1e-300))[classes]


def _even_share(drawn: DrawnRecords, outcome: TargetProfile) -> np.ndarray | float:
    """Return the share of each line's rows that its uneven weights leave as evidence."""
    rows, weight_sum, twice = drawn.sums.astype(np.float64)
    weighting = outcome.fixed.weighting
    return np.minimum(weight_sum**2 / np.maximum(twice, 1) / weighting.heaviest_integer / rows, 1) if weighting else 1.0


def _range_of(sample: Sample, cap: Range | None, outcome: TargetProfile) -> Range:
    least, greatest = np.clip(outcome.target_range, *cap or outcome.target_range).tolist()
    return privacy.ends(sample.targets.max(axis=0).clip(least, greatest), sample.evidence, least, greatest)


def take_in(
    probes: Sequence[SampledColumn], drawn: DrawnRecords, chances: np.ndarray, outcome: TargetProfile, algebra: Algebra
) -> PreparedSample | None:
    """Return the sample of some lines that were drawn with these chances. None if all the columns are counters."""
    form = outcome.form
    is_whole = bool(chances.min() == 1)
    rows = drawn.sums[0]
    sample = Sample(
        candidates=_candidates(probes, drawn),
        targets=drawn.targets,
        weights=rows / chances,
        evidence=1 / (1 - chances + chances / rows),
        hashes=drawn.hashes,
        algebra=algebra,
        are_chances=form.kind != "numeric",
        is_binary=outcome.fixed.binary,
        adds_up=form.needs_balancing,
    )
    positions = _telling(probes, sample)
    if not positions:
        return None
    if len(positions) < len(probes) and is_whole:
        drawn = _merged_without_counters(drawn, [sample.candidates[j].value_by_value() for j in positions])
        chances = np.ones(drawn.hashes.size)
        rows = drawn.sums[0]
        sample = replace(sample, candidates=_candidates(probes, drawn), targets=drawn.targets, hashes=drawn.hashes)
    candidates = [sample.candidates[j] for j in positions]

    distinct_rows = rows.astype(np.float64)
    if rows.max() > 1:
        distinct_rows = redundancy.without_copies(candidates, _classes(drawn, outcome), rows, chances)
    kinship = redundancy.kinship(drawn.units, candidates, _ranks(drawn.targets)) if drawn.units.any() else None
    independent_rows = distinct_rows / (kinship.redundancy if kinship else 1.0)
    in_table = independent_rows * _even_share(drawn, outcome)
    rows_per_evidence = max(float(np.average(rows / independent_rows, weights=rows / chances)), 1.0)

    def with_evidence(candidate: Candidate) -> Candidate:
        counted = np.bincount(candidate.codes, in_table, candidate.rows.size)
        return replace(candidate, rows=counted if is_whole else candidate.rows / rows_per_evidence)

    sample = replace(
        sample,
        candidates=list(map(with_evidence, candidates)),
        weights=_weights(drawn, chances, distinct_rows, outcome),
        evidence=1 / (1 - chances + chances / in_table),
        hashes=np.where(drawn.units > 0, drawn.units, drawn.hashes) if kinship else drawn.hashes,
    )
    caps = find_caps(sample) if form.solved == 1 and not outcome.fixed.binary else Caps()
    target_range = outcome.target_range if outcome.fixed.binary else _range_of(sample, caps.everywhere, outcome)
    actual = sample.targets.clip(*caps.everywhere) if caps.everywhere else sample.targets
    sample = replace(sample, targets=actual.clip(*caps.for_learning) if caps.for_learning else actual)
    return PreparedSample(sample, actual, positions, is_whole, rows_per_evidence, caps, target_range)
