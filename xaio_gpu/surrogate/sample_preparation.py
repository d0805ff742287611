"""Preparation of the drawn records for learning: their candidate columns, weights, evidence and capped targets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..backends import NUMPY
from ..backends.algebra import Algebra
from ..backends.arrays import Codes
from ..counting.learning_sample import DrawnRecords, SampledColumn
from ..encoding import privacy
from ..encoding.fixed_point import Range
from ..encoding.privacy import MIN_ROWS
from ..profiling.target_profile import TargetProfile
from . import redundancy
from .marginal import marginal_z_score, null_model
from .outliers import OUTLIER_GAP, Caps, find_caps
from .sample import Candidate, Sample, SampledAmounts
from .significance import search_threshold

MAX_WEIGHT_SHARE = 0.002  # the largest share of the table's weight that one row may have in learning


class PreparedSample(NamedTuple):
    """A sample to learn from, with the facts that its preparation established."""

    sample: Sample
    uncapped_targets: np.ndarray  # [target, record]: the targets before `caps.for_learning` was applied
    positions: list[int]  # [candidate]: its offset among the sampled columns, some of which may have been dropped
    is_whole: bool  # whether the sample has every record of the table
    redundancy: float  # how many rows count as one row of evidence; at least 1
    caps: Caps
    target_range: Range  # It holds every capped target. An end equals a target only if several rows share that value.


def _has_rare_outlier(amounts: np.ndarray, rows: np.ndarray) -> bool:
    """Return whether a rare amount lies far beyond the common ones. If it were listed, it would be saved and shown."""
    common = amounts[(rows >= MIN_ROWS) & np.isfinite(amounts)]
    rare = amounts[(rows > 0) & (rows < MIN_ROWS) & np.isfinite(amounts)]
    # The amounts are halved to prevent overflow.
    return common.size > 1 and bool((np.abs(rare / 2 - common.mean() / 2) / OUTLIER_GAP > np.ptp(common / 2)).any())


def _candidate(column: SampledColumn, codes: np.ndarray, values: np.ndarray | None) -> Candidate:
    """Return a sampled column as a candidate, given its records' codes and, if they were drawn, their amounts.

    A column of few amounts keeps a code for each. It is binned instead if a rare amount is an outlier, or if there are
    more than 4 amounts and they average under `MIN_ROWS` rows each.
    """
    coding = column.feature.coding
    is_used = column.rows > 0
    rows = np.zeros(np.count_nonzero(is_used))
    rows[column.ranks[is_used]] = column.rows[is_used]
    amount_count = int(np.count_nonzero(is_used[coding.amount_codes]))
    ranks = column.ranks.astype(np.int16 if rows.size < 2**15 else np.intp)
    candidate = Candidate(ranks.take(codes), rows, None, amount_count, column.feature.log_search_size)
    precision = np.float32 if coding.is_float32 and (values is not None or coding.edges is None) else np.float64
    if values is not None:
        assert coding.unit is not None
        return replace(candidate, amounts=SampledAmounts(values, coding.unit, precision))
    amounts = coding.amounts.astype(precision).astype(np.float64)
    are_distinct_floats = np.unique(amounts[coding.amount_codes]).size == coding.amount_codes.size
    if amount_count < 2 or not are_distinct_floats or (coding.unit and not column.feature.has_amounts):
        return replace(candidate, amount_code_count=0)
    is_sparse = amount_count > 4 and rows.sum() < MIN_ROWS * amount_count
    needs_bins = column.feature.may_bin and (is_sparse or _has_rare_outlier(amounts, column.rows))
    unit = coding.unit if coding.unit and coding.edges is None else "number"
    return replace(candidate, amounts=SampledAmounts(amounts.take(codes), unit, precision, is_listed=not needs_bins))


def _candidates(columns: Sequence[SampledColumn], drawn: DrawnRecords) -> list[Candidate]:
    amounts = iter(drawn.amounts)
    pairs = zip(columns, drawn.codes, strict=True)
    return [_candidate(column, codes, next(amounts) if column.as_amounts else None) for column, codes in pairs]


def _target_ranks(targets: np.ndarray) -> np.ndarray:
    """Return the ranks of targets[target, record], from 0 to 1. No outlier can decide a test on those."""
    return np.array([np.searchsorted(np.sort(target), target) / target.size for target in targets])


def _usable_positions(columns: Sequence[SampledColumn], sample: Sample) -> list[int]:
    """Return the positions of all columns but those that look like identifiers and do not go with the target."""
    if not any(column.feature.identifier_reason for column in columns):
        return list(range(len(columns)))
    model = null_model(sample, _target_ranks(sample.targets))
    threshold = search_threshold(np.log(1000 * len(columns)))
    return [
        position
        for position, (column, candidate) in enumerate(zip(columns, sample.candidates, strict=True))
        if not column.feature.identifier_reason or marginal_z_score(candidate, model) > threshold
    ]


def _merge_equal_records(drawn: DrawnRecords, columns: list[Codes]) -> DrawnRecords:
    """Merge the records that agree on these columns and the targets, such as copies that were given new ids."""
    targets = [np.unique(target, return_inverse=True)[1] for target in drawn.targets]
    patterns, _ = NUMPY.factorize(NUMPY.pack([*columns, *(Codes(target, target.size) for target in targets)]))
    first_records = np.unique(patterns.values, return_index=True)[1]
    return drawn.merged(patterns, first_records).take(np.argsort(first_records))


def _classes(drawn: DrawnRecords, profile: TargetProfile) -> np.ndarray:
    """Return each record's class, or 0 for all records if the targets are not 0 or 1."""
    if not profile.fixed_point.is_binary:
        return np.zeros(drawn.hashes.size, np.intp)
    return drawn.targets.argmax(axis=0) if len(drawn.targets) > 1 else drawn.targets[0].astype(np.intp)


def _weights(drawn: DrawnRecords, chances: np.ndarray, distinct_rows: np.ndarray, profile: TargetProfile) -> np.ndarray:
    """Return each record's weight in learning.

    The copies of a row weigh as one row, and a row's weight is capped, so that no cell's mean is nearly one row's
    target. Each class then gets its total weight back, so that the means stay those of the table.
    """
    rows, weight_sums, _ = drawn.sums.astype(np.float64)
    table_weights = weight_sums / chances
    weights = table_weights * distinct_rows / rows
    if profile.fixed_point.weighting:
        max_weight = max(MAX_WEIGHT_SHARE, MIN_ROWS / (rows / chances).sum()) * table_weights.sum()
        weights *= np.minimum(max_weight * rows / np.maximum(weight_sums, 1), 1)
    classes = _classes(drawn, profile)
    class_factors = np.bincount(classes, table_weights) / np.maximum(np.bincount(classes, weights), 1e-300)
    return weights * class_factors[classes]


def _kish_share(drawn: DrawnRecords, profile: TargetProfile) -> np.ndarray | float:
    """Return Kish's effective sample size of each record's rows, as a share of their number."""
    weighting = profile.fixed_point.weighting
    if not weighting:
        return 1.0
    rows, weight_sums, square_sums = drawn.sums.astype(np.float64)
    return np.minimum(weighting.effective_rows(weight_sums, square_sums) / rows, 1)


def _private_range(sample: Sample, cap: Range | None, profile: TargetProfile) -> Range:
    """Return a range that holds the capped target, and gives no extreme row's value away."""
    least, greatest = np.clip(profile.target_range, *cap or profile.target_range).tolist()
    return privacy.private_range(sample.targets.max(axis=0).clip(least, greatest), sample.evidence, least, greatest)


def prepare_sample(
    columns: Sequence[SampledColumn], drawn: DrawnRecords, chances: np.ndarray, profile: TargetProfile, algebra: Algebra
) -> PreparedSample | None:
    """Return the drawn records as a sample to learn from, or None if every column turns out to be an identifier.

    Args:
        chances: Each record's probability of being drawn.
    """
    form = profile.form
    is_whole = bool(chances.min() == 1)
    rows = drawn.sums[0]
    sample = Sample(
        candidates=_candidates(columns, drawn),
        targets=drawn.targets,
        weights=rows / chances,
        evidence=1 / (1 - chances + chances / rows),
        hashes=drawn.hashes,
        algebra=algebra,
        are_probabilities=form.kind != "numeric",
        is_binary=profile.fixed_point.is_binary,
        sums_to_one=form.needs_balancing,
    )

    # Drop the identifiers.
    positions = _usable_positions(columns, sample)
    if not positions:
        return None
    if len(positions) < len(columns) and is_whole:
        drawn = _merge_equal_records(drawn, [sample.candidates[j].distinct_value_codes(algebra) for j in positions])
        chances = np.ones(drawn.hashes.size)
        rows = drawn.sums[0]
        sample = replace(sample, candidates=_candidates(columns, drawn), targets=drawn.targets, hashes=drawn.hashes)
    candidates = [sample.candidates[j] for j in positions]

    # Discount copies, repeated ids and uneven weights.
    distinct_rows = rows.astype(np.float64)
    if rows.max() > 1:
        distinct_rows = redundancy.rows_without_copies(candidates, _classes(drawn, profile), rows, chances, algebra)
    id_effects = None
    if drawn.units.any():
        id_effects = redundancy.id_design_effects(drawn.units, candidates, _target_ranks(drawn.targets))
    independent_rows = distinct_rows if id_effects is None else distinct_rows / id_effects
    table_evidence = independent_rows * _kish_share(drawn, profile)
    design_effects = redundancy.usual_copies(rows / distinct_rows, _classes(drawn, profile))
    design_effects *= distinct_rows / independent_rows
    rows_per_evidence = max(float(np.average(design_effects, weights=rows / chances)), 1.0)

    def with_evidence(candidate: Candidate) -> Candidate:
        if is_whole:
            return replace(candidate, rows=np.bincount(candidate.codes, table_evidence, candidate.rows.size))
        return replace(candidate, rows=candidate.rows / rows_per_evidence)

    sample = replace(
        sample,
        candidates=list(map(with_evidence, candidates)),
        weights=_weights(drawn, chances, distinct_rows, profile),
        evidence=1 / (1 - chances + chances / table_evidence),
        hashes=drawn.hashes if id_effects is None else np.where(drawn.units > 0, drawn.units, drawn.hashes),
    )

    # Cap the outliers.
    caps = Caps()
    target_range = profile.target_range
    if not sample.is_binary:
        if form.solved_classes == 1:
            caps = find_caps(sample)
        target_range = _private_range(sample, caps.everywhere, profile)
    targets = sample.targets.clip(*caps.everywhere) if caps.everywhere else sample.targets
    sample = replace(sample, targets=targets.clip(*caps.for_learning) if caps.for_learning else targets)
    return PreparedSample(sample, targets, positions, is_whole, rows_per_evidence, caps, target_range)
