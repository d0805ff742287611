"""The choice of how a group's columns become one feature, given a surrogate that was learnt from them alone.

The group's values are the combinations of its members if most rows have a common one, and else bands of the surrogate's
score.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..backends import NUMPY
from ..backends.arrays import Codes
from ..common.stats import nonzero_divisor
from ..encoding import bins
from ..encoding.score_bands import ScoreTables
from ..shapley.axis_layout import FeatureMapping
from ..surrogate.cut_off_search import LN_CUT_OFF_TRIES
from ..surrogate.display_bins import choose_edges, knot_edges
from ..surrogate.main_effects import PreparedColumn
from ..surrogate.sample import Candidate, Sample, SampledAmounts
from ..surrogate.surrogate import Surrogate
from ..surrogate.terms import TermKind, cells_of
from ..text.labels import MAX_FEW_LEVELS

MIN_COMMON_EVIDENCE = 20  # the rows of evidence that make a combination common
MIN_COVERAGE = 0.9  # the share of the rows that common combinations must hold
MAX_CELLS = 2**14  # the most cells in a table over several members


def _are_mostly_common(sample: Sample, members: Sequence[FeatureMapping]) -> bool:
    """Return whether these members have few combinations, or most rows have a common one."""
    columns = [Codes(mapping.codes, mapping.examples.codes.size) for mapping in members]
    combinations, _ = NUMPY.factorize(NUMPY.pack(columns))
    is_common = np.bincount(combinations.values, sample.evidence)[combinations.values] >= MIN_COMMON_EVIDENCE
    are_mostly_common = bool(sample.weights[is_common].sum() >= MIN_COVERAGE * sample.weights.sum())
    return combinations.size <= MAX_FEW_LEVELS or are_mostly_common


def members_to_combine(surrogate: Surrogate, mappings: Sequence[FeatureMapping]) -> list[int] | None:
    """Return the positions of the members whose combinations become the group's values, or None to use bands.

    All members are combined if their combinations are common enough, and else only those that have an effect. Bands
    need a single score, so they are not used for a target with several solved classes.
    """
    sample = surrogate.sample
    informative = [j for j, mapping in enumerate(mappings) if mapping.column in surrogate.effect_tests]
    if not informative or surrogate.is_formula or _are_mostly_common(sample, mappings):
        return list(range(len(mappings)))
    has_one_score = len(sample.targets) == 1
    return None if has_one_score and not _are_mostly_common(sample, [mappings[j] for j in informative]) else informative


def score_and_bands(surrogate: Surrogate, mappings: Sequence[FeatureMapping]) -> tuple[ScoreTables, np.ndarray]:
    """Return the surrogate's mean effects by the members' codes, and the thresholds that cut their sum into bands."""
    sample = surrogate.sample
    member_of = {mapping.column: j for j, mapping in enumerate(mappings)}
    effects: dict[tuple[int, ...], np.ndarray] = defaultdict(lambda: np.zeros(sample.records))
    for term in surrogate.terms:
        effects[tuple(sorted(member_of[column] for column in term.columns))] += term.effects()[0]
    tables = {}
    scores = np.zeros(sample.records)
    for members, by_record in effects.items():
        sizes = [mappings[j].examples.codes.size for j in members]
        if len(members) == 1 or math.prod(sizes) <= MAX_CELLS:
            cells = cells_of([mappings[j].codes.astype(np.intp) for j in members], sizes)
            sums = np.bincount(cells, by_record * sample.weights, math.prod(sizes))
            weight_sum = np.bincount(cells, sample.weights, math.prod(sizes))
            tables[members] = (sums / nonzero_divisor(weight_sum)).reshape(sizes)
            scores += tables[members].take(cells)
    one_bin = np.zeros(sample.records, np.intp)
    candidate = Candidate(one_bin, sample.evidence.sum(keepdims=True), SampledAmounts(scores), amount_code_count=1)
    column = PreparedColumn(0, replace(sample, candidates=[candidate]))
    expected = surrogate.link.mean(surrogate.intercept + scores)
    return tables, bins.thresholds(choose_edges(column, expected, set(), knot_edges(column), 0.0), np.float64)


def ln_search(surrogate: Surrogate, members: Sequence[int] | None) -> float:
    """Return the logarithm of the number of ways in which the search could have made a group.

    `members` is the result of `members_to_combine`.
    """
    candidates = len(surrogate.sample.candidates)
    if members is None:  # A fitted coefficient adds about 1 to a χ², and so ½ to the log-likelihood.
        freedom = sum(term.coefficient_count for term in surrogate.terms if term.kind is not TermKind.TREES)
        return math.log(math.comb(candidates, len(surrogate.effect_tests))) + freedom / 2
    cut_offs = sum(term.kind is TermKind.STEP for term in surrogate.terms)
    return math.log(math.comb(candidates, len(members))) + cut_offs * LN_CUT_OFF_TRIES
