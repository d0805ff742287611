"""The search for new rows that hold a score for which their reasons do not account.

A score is a row's own value of the target, if that is a probability or an amount.
"""

import numpy as np

from ..results.explained import ExplainedRows
from .sentences import SentenceBuilder


def _is_unaccounted(
    scores: np.ndarray, worths: np.ndarray, mean_deviation: float, builder: SentenceBuilder
) -> np.ndarray:
    shown_scores = builder.rounded(scores)
    shown_worths = builder.rounded(worths)
    shown_base = builder.rounded(np.array(builder.base))
    is_opposite = np.sign(shown_scores - shown_base) * np.sign(shown_worths - shown_base) < 0
    is_far = np.abs(scores - worths) > np.maximum(np.abs(worths - builder.base), mean_deviation)
    return is_opposite | (is_far & (shown_scores != shown_worths))


def find_unaccounted(
    explained: ExplainedRows, classes: np.ndarray, sentence_builders: dict[int, SentenceBuilder]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the new rows whose score is not accounted for, and a disclaimer for each one's sentence.

    Such a score and the row's worth lie on opposite sides of the base value. Or the score is further from the worth
    than the worth is from the base value, and than a typical fitted row's is. A difference that is rounded away in the
    sentence does not count.

    `classes` holds each row's class position, and `sentence_builders` has an entry for each class among them.
    """
    mean_deviation = explained.fit_info.mean_deviation
    positions = [np.zeros(0, np.intp)]
    disclaimers = [np.zeros(0, object)]
    may_hold_scores = explained.input_rows and explained.target.kind != "classes"
    if may_hold_scores and explained.rows.targets and mean_deviation is not None:
        for class_position, builder in sentence_builders.items():
            rows = np.flatnonzero(classes == class_position)
            scores = explained.rows.targets[class_position][rows].astype(np.float64)
            worths = explained.patterns.low + explained.patterns.worths[explained.rows.pattern[rows], class_position]
            is_unaccounted = _is_unaccounted(scores, worths, mean_deviation, builder)
            positions.append(rows[is_unaccounted])
            disclaimers.append(builder.disclaimers(scores[is_unaccounted]))
    return np.concatenate(positions), np.concatenate(disclaimers)
