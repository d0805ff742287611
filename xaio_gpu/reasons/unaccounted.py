"""The search for new rows that hold a score for which their reasons do not account.

A score is a row's own value of the target, if that is a probability or an amount.
"""

import numpy as np

from ..results.explained import ExplainedRows
from .sentences import SentenceBuilder


def find_unaccounted(
    explained: ExplainedRows, classes: np.ndarray, builder: SentenceBuilder
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the new rows whose score is not accounted for, and each one's score in ticks.

    Such a score and the row's worth lie on opposite sides of the base value. Or the score is further from the worth
    than the worth is from the base value, and than a typical fitted row's is. A difference that is rounded away in the
    sentence does not count.

    `classes` is the result of `classes_to_explain`.
    """
    mean_deviation = explained.fit_info.mean_deviation
    may_hold_scores = explained.input_rows and explained.target.kind != "classes"
    if not (may_hold_scores and explained.rows.targets) or mean_deviation is None:
        return np.zeros(0, np.intp), np.zeros(0)
    scores = np.full(classes.size, np.nan)
    for class_position, column in enumerate(explained.rows.targets):
        np.copyto(scores, column, where=classes == class_position)
    classes = classes.clip(0)  # The other rows have no score.
    worths = explained.patterns.low + explained.patterns.worths[explained.rows.pattern, classes]
    bases = builder.bases[classes]
    score_ticks, worth_ticks, base_ticks = (builder.ticks(numbers, classes) for numbers in (scores, worths, bases))
    is_opposite = np.sign(score_ticks - base_ticks) * np.sign(worth_ticks - base_ticks) < 0
    is_far = np.abs(scores - worths) > np.maximum(np.abs(worths - bases), mean_deviation)
    rows = np.flatnonzero(is_opposite | (is_far & (score_ticks != worth_ticks)))
    return rows, score_ticks[rows]
