"""How a group's columns become one feature, given what was learnt from them alone."""

import math
from collections.abc import Sequence

import numpy as np

from ..prepare.bands import Tables
from ..prepare.labels import FEW_LEVELS
from .cutting import Angle
from .edges import Binner
from .lesson import Lesson
from .sample import EDGE_CHOICES, Amounts, as_patterns, joint

COMMON_ROWS = 20  # of evidence, that make a combination common
COVERAGE = 0.9  # of the rows, that common combinations must hold


def _are_mostly_common(lesson: Lesson, members: Sequence[int]) -> bool:
    model = lesson.design.model
    _, patterns, _ = as_patterns([model.columns[j] for j in members], model.observed)
    common_mass = patterns.mass[patterns.evidence >= COMMON_ROWS].sum()
    return patterns.lines <= FEW_LEVELS or bool(common_mass >= COVERAGE * patterns.mass.sum())


def members_to_combine(lesson: Lesson) -> list[int] | None:
    """All selected members, or else those that matter, if their combinations can be counted. None calls for bands."""
    model = lesson.design.model
    everyone = list(range(len(model.columns)))
    telling = sorted({j for term in model.terms for j in term.features})
    if not telling or lesson.is_population or _are_mostly_common(lesson, everyone):
        return everyone
    has_one_score = len(model.mean) == 1
    return None if has_one_score and not _are_mostly_common(lesson, telling) else telling


def score_and_bands(lesson: Lesson, codes: Sequence[np.ndarray]) -> tuple[Tables, np.ndarray]:
    """The model's tables by the members' own codes, and the thresholds at which their sum is cut."""
    model = lesson.design.model
    tables = {}
    for members, table in lesson.tables.items():
        if members:
            by_level = table[0].reshape([model.columns[j].levels for j in members])
            tables[members] = by_level[np.ix_(*(codes[j] for j in members))]
    everyone = joint([], model.observed.lines)
    scores = Amounts(model.fitted[0] - lesson.tables[()][0], everyone, "number", np.float64)
    binner = Binner(scores, model.observed)
    return tables, binner.thresholds(binner.choose([Angle(model.observed.mean, everyone)], ()).edges)


def ln_search(lesson: Lesson, members: Sequence[int] | None) -> float:
    """ln of the number of ways in which the search could have made the group."""
    model = lesson.design.model
    candidates = len(lesson.places)
    if members is None:  # A fitted cell adds about 1 to a χ², and so a half to its logarithm.
        return math.log(math.comb(candidates, len(model.columns))) + sum(term.freedom for term in model.terms) / 2
    binnings = [lesson.design.binnings.get(lesson.design.selection.selected[j]) for j in members]
    edges = sum(max(len(binning.edges) - 1, 0) for binning in binnings if binning)
    return math.log(math.comb(candidates, len(members))) + edges * math.log(EDGE_CHOICES)
