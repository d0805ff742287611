"""How a group's columns become one feature, given what was learnt from them alone."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..backends import PLAIN
from ..backends.arrays import Codes
from ..encoding import bins
from ..encoding.score_bands import ScoreTables
from ..shapley.axis_layout import FeatureMapping
from ..surrogate.cut_off_search import LN_PLACES
from ..surrogate.display_bins import edges_for, knot_edges
from ..surrogate.main_effects import PreparedColumn
from ..surrogate.sample import Candidate, Sample, SampledAmounts
from ..surrogate.surrogate import Surrogate
from ..surrogate.terms import TermKind, cells_of
from ..text.labels import FEW_LEVELS

COMMON_ROWS = 20  # of evidence, that make a combination common
COVERAGE = 0.9  # of the rows, that common combinations must hold
MAX_CELLS = 2**14  # of a table over several members


def _are_mostly_common(sample: Sample, members: Sequence[FeatureMapping]) -> bool:
    index, _ = PLAIN.number(PLAIN.pack([Codes(tie.codes, tie.examples.codes.size) for tie in members]))
    is_common = np.bincount(index.values, sample.evidence)[index.values] >= COMMON_ROWS
    return index.size <= FEW_LEVELS or bool(sample.weights[is_common].sum() >= COVERAGE * sample.weights.sum())


def members_to_combine(surrogate: Surrogate, ties: Sequence[FeatureMapping]) -> list[int] | None:
    """Return all the members, or else those that matter, if their combinations can be counted. None calls for bands."""
    sample = surrogate.sample
    telling = [j for j, tie in enumerate(ties) if tie.column in surrogate.effect_tests]
    if not telling or surrogate.is_exact or _are_mostly_common(sample, ties):
        return list(range(len(ties)))
    has_one_score = len(sample.targets) == 1
    return None if has_one_score and not _are_mostly_common(sample, [ties[j] for j in telling]) else telling


def score_and_bands(surrogate: Surrogate, ties: Sequence[FeatureMapping]) -> tuple[ScoreTables, np.ndarray]:
    """Return the surrogate's mean effects by the members' own codes, and the thresholds at which their sum is cut."""
    sample = surrogate.sample
    member_of = {tie.column: j for j, tie in enumerate(ties)}
    effects: dict[tuple[int, ...], np.ndarray] = defaultdict(lambda: np.zeros(sample.records))
    for term in surrogate.terms:
        effects[tuple(sorted(member_of[column] for column in term.columns))] += term.effects()[0]
    tables = {}
    scores = np.zeros(sample.records)
    for members, by_line in effects.items():
        sizes = [ties[j].examples.codes.size for j in members]
        if len(members) == 1 or math.prod(sizes) <= MAX_CELLS:
            cells = cells_of([ties[j].codes.astype(np.intp) for j in members], sizes)
            sums, weight_sum = (
                np.bincount(cells, part, math.prod(sizes)) for part in (by_line * sample.weights, sample.weights)
            )
            tables[members] = (sums / (weight_sum + (weight_sum == 0))).reshape(sizes)
            scores += tables[members].take(cells)
    candidate = Candidate(
        np.zeros(sample.records, np.intp), sample.evidence.sum(keepdims=True), SampledAmounts(scores), 1
    )
    column = PreparedColumn(0, replace(sample, candidates=[candidate]))
    expected = surrogate.link.mean(surrogate.intercept + scores)
    return tables, bins.thresholds(edges_for(column, expected, set(), knot_edges(column), 0.0), np.float64)


def ln_search(surrogate: Surrogate, members: Sequence[int] | None) -> float:
    """Return ln of the number of ways in which the search could have made the group."""
    candidates = len(surrogate.sample.candidates)
    if members is None:  # A fitted coefficient adds about 1 to a χ², and so a half to its logarithm.
        freedom = sum(term.freedom for term in surrogate.terms if term.kind is not TermKind.TREES)
        return math.log(math.comb(candidates, len(surrogate.effect_tests))) + freedom / 2
    cut_offs = sum(term.kind is TermKind.STEP for term in surrogate.terms)
    return math.log(math.comb(candidates, len(members))) + cut_offs * LN_PLACES
