"""Which features a gap is split by: those that bear on the target, and of those first the ones whose mix differs."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...backends.arrays import Codes
from ...common.stats import best_by_chance, nonzero_divisor, normal_score, pearson_chi_square
from ...encoding.bins import Edge
from ...encoding.features import Feature, columns_of, rebinned
from ...profiling.outcome import TargetProfile
from ...profiling.scope import KeptRows, ScopeReader
from ...surrogate.sample import Candidate
from ...tables.group_sums import merge_sums
from ...tables.source import PassPlan, ask
from ..moments import Moments
from .regression import GroupPatterns, number

MAX_SEARCHED = 10  # features, in which segments are looked for
MAX_STUDIED = 20  # for their mix
MIN_LEARNT = 3  # places that are kept for what only a model finds
MIN_IN_MIX = 4  # if so many bear on the target, even though their mix is the same
FAVOURED_FOR_MIX = 6
FAVOURED_FOR_RATES = 2
MIN_MATCHED = 0.25  # of each group's rows; a column that leaves fewer with a like only tells the groups apart
MIN_EDGES_ON_A_SLOPE = 2
MAX_FINE_BINS = 128
ROWS_PER_FINE_BIN = 100
LIKELY_EFFECT = 2.0  # the score from which a feature whose mix differs is taken to bear on the target


class MarginalGap(NamedTuple):
    """What one feature shows by itself."""

    separates: bool
    mix: float  # the size of its mix
    unevenness: float  # of the difference between the groups, over its values
    is_shifted: bool  # in its values, by more than chance

    @classmethod
    def of(cls, sums: np.ndarray, rows: np.ndarray, columns: int) -> "MarginalGap":
        """From [mass and total, group, code], and each group's rows. It is one of so many columns."""
        weight_sum, total = sums.astype(np.float64)
        shares = weight_sum / nonzero_divisor(weight_sum.sum(axis=1, keepdims=True))
        is_matched = weight_sum.all(axis=0)
        if shares[:, is_matched].sum(axis=1).min() < MIN_MATCHED:
            return cls(separates=True, mix=0.0, unevenness=0.0, is_shifted=True)
        is_shifted = bool(normal_score(*pearson_chi_square(shares * rows[:, None]), 1) > best_by_chance(columns))
        gap = np.diff(total.sum(axis=1) / weight_sum.sum(axis=1))[0]
        weight_sum, total, shares = (part[:, is_matched] for part in (weight_sum, total, shares))
        differences = np.diff(total / weight_sum, axis=0)[0]
        remainder = np.average(differences, weights=shares.sum(axis=0))
        precision = weight_sum.prod(axis=0) / weight_sum.sum(axis=0)
        scatter = (precision * (differences - np.average(differences, weights=precision)) ** 2).sum()
        return cls(False, float(abs(gap - remainder)), float(scatter / max(differences.size - 1, 1)), is_shifted)


def _sums(
    features: Sequence[Feature], by: Feature, outcome: TargetProfile, position: int, rows: KeptRows
) -> list[np.ndarray]:
    assert rows.targets is not None
    backend = rows.backend
    group = rows.coded(by)._replace(size=2)
    found = []
    for feature in features:
        keys = [group, rows.coded(feature)._replace(size=feature.coding.labels.size)]
        sums = outcome.fixed.add_up(keys, [rows.targets.columns[position]], rows.counts, rows.weights, backend)
        found.append(np.array([sums.weight_sum, sums.total[0]]))
    return found


def marginal_gaps(
    features: Sequence[Feature], by: Feature, rows: np.ndarray, outcome: TargetProfile, position: int
) -> PassPlan[list[MarginalGap]]:
    """One pass, for all of them. `rows` are each group's."""
    reader = ScopeReader(outcome.scope, columns_of(features))
    sums = yield from ask(reader, partial(_sums, features, by, outcome, position), merge_sums)
    return [MarginalGap.of(one, rows, len(sums)) for one in sums]


def favoured(glances: dict[Hashable, MarginalGap]) -> list[Hashable]:
    """Those that must be studied, however little they add to a prediction."""
    by_mix = sorted(glances, key=lambda name: -glances[name].mix)[:FAVOURED_FOR_MIX]
    by_rates = sorted(glances, key=lambda name: -glances[name].unevenness)[:FAVOURED_FOR_RATES]
    return list(dict.fromkeys([*by_mix, *by_rates]))


def shifted(glances: dict[Hashable, MarginalGap]) -> list[Hashable]:
    """Those whose values differ between the groups, the largest mix first."""
    return sorted((name for name in glances if glances[name].is_shifted), key=lambda name: -glances[name].mix)


def with_finer_bins(feature: Feature, sample: Candidate, rows: int) -> Feature | None:
    """None unless the target follows its amounts on a slope. There, the groups' make-up differs within a bin too."""
    edges = feature.coding.edges
    amounts = sample.amounts
    if amounts is None or amounts.is_listed or edges is None or len(edges) < MIN_EDGES_ON_A_SLOPE:
        return None
    known = np.sort(amounts.values[np.isfinite(amounts.values)])
    count = min(rows // ROWS_PER_FINE_BIN, MAX_FINE_BINS)
    quantiles = known[np.arange(1, count) * known.size // max(count, 1)].tolist()
    finer = sorted({*edges, *map(Edge, quantiles)})
    return rebinned(feature, finer) if len(finer) > len(edges) else None


def separates(lines: GroupPatterns, codes: Codes) -> bool:
    """Whether too few rows have a like in the other group."""
    return bool(lines.unmatched_shares(codes).max() > 1 - MIN_MATCHED)


def _shift_of(lines: GroupPatterns, features: Sequence[int], redundancy: float) -> tuple[float, int]:
    """That of some features' values together."""
    groups = lines.groups
    evidence = groups.weight_sum**2 / groups.weight_squared / redundancy
    return pearson_chi_square(lines.shares(_jointly(lines, features)) * evidence[:, None])


def _moved(lines: GroupPatterns, likely: Sequence[int], terms: Sequence[Sequence[int]], redundancy: float) -> set[int]:
    """The features whose values differ by more than chance; and those of a term that differs beyond that."""
    alone = {j for j in likely if normal_score(*_shift_of(lines, [j], redundancy), 1) > best_by_chance(1)}
    together: set[int] = set()
    for term in (term for term in terms if len(term) > 1 and not alone.issuperset(term)):
        whole = _shift_of(lines, term, redundancy)
        known = _shift_of(lines, [j for j in term if j in alone], redundancy)
        if normal_score(max(whole[0] - known[0], 0), whole[1] - known[1], 1) > best_by_chance(len(terms)):
            together.update(term)
    return alone | together


def among(terms: Sequence[Sequence[int]], positions: Sequence[int]) -> list[tuple[int, ...]]:
    """What is left of the terms with just these features, which are numbered anew."""
    left = {tuple(new for new, old in enumerate(positions) if old in term) for term in terms}
    return sorted(left - {()})


def _residuals(lines: GroupPatterns) -> Moments:
    """[line]: of the target less the features' effects."""
    fitted = sum(effect.take(codes.values) for codes, effect in zip(lines.features, lines.effects, strict=True))
    return lines.moments.transformed(1.0, 1.0, -fitted)


def _jointly(lines: GroupPatterns, term: Sequence[int]) -> Codes:
    return number([lines.features[j] for j in term], lines.group.size)


def rough_mix(lines: GroupPatterns, terms: Sequence[Sequence[int]]) -> list[float]:
    """The size of each feature's, by its own effect and by those of the terms in which it acts with others."""
    changes = (np.diff(lines.shares(codes), axis=0)[0] for codes in lines.features)
    sizes = [abs(float((change * effect).sum())) for change, effect in zip(changes, lines.effects, strict=True)]
    for term in (term for term in terms if len(term) > 1):
        codes = _jointly(lines, term)
        effect = _residuals(lines).grouped(codes.values, codes.size).mean
        for j in term:
            sizes[j] += abs(float((np.diff(lines.shares(codes), axis=0)[0] * effect).sum()))
    return sizes


def _effect_scores(lines: GroupPatterns, redundancy: float) -> list[float]:
    """Of each feature's effect beside the others' and the group's."""
    rest = _residuals(lines).grouped(lines.group, 2)
    variance = max(np.average(rest.variance, weights=rest.weight_sum), 1e-9 * lines.groups.variance.mean(), 1e-300)
    scores = []
    for codes, effect in zip(lines.features, lines.effects, strict=True):
        by_value = lines.moments.grouped(codes.values, codes.size)
        evidence = by_value.weight_sum**2 / nonzero_divisor(by_value.weight_squared) / redundancy
        chi_square = (evidence * (effect - np.average(effect, weights=evidence)) ** 2).sum() / variance
        scores.append(float(normal_score(chi_square, codes.size - 1, 1)))
    return scores


def for_the_mix(
    lines: GroupPatterns, terms: Sequence[Sequence[int]], sizes: Sequence[float], redundancy: float
) -> list[int]:
    """Places among the lines' features, given the terms with clear effects.

    If a feature's mix differs, a likely effect will do. Two may also differ only in how they go together.
    """
    scores = _effect_scores(lines, redundancy)
    clear = {j for term in terms for j in term}
    largest_first = sorted(range(len(sizes)), key=lambda j: -sizes[j])
    likely = [j for j in largest_first if j in clear or scores[j] > LIKELY_EFFECT]
    moved = _moved(lines, likely, terms, redundancy)
    steady = [j for j in likely if j in clear - moved and scores[j] > best_by_chance(len(sizes))]
    return [*(j for j in likely if j in moved), *steady[: max(MIN_IN_MIX - len(moved), 0)]]
