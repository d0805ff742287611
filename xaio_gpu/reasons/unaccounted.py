"""Finds the rows that hold a score for which their reasons do not account, and says so in their sentences."""

import numpy as np

from ..results.explained import ExplainedRows
from .sentences import SentenceBuilder


def _own_figures(
    explained: ExplainedRows, classes: np.ndarray, target: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows that are explained for a class, with their scores and their worths."""
    assert explained.rows.targets is not None
    rows = np.flatnonzero(classes == target)
    worths = explained.patterns.low + explained.patterns.worths[explained.rows.pattern[rows], target]
    return rows, explained.rows.targets[target][rows].astype(np.float64), worths


def unaccounted_openings(
    explained: ExplainedRows, classes: np.ndarray, voices: dict[int, SentenceBuilder]
) -> tuple[np.ndarray, np.ndarray]:
    """Return those of the new rows, and for each the words that go before its sentence.

    Such a score lies on the other side of the base value. Or the reasons give under half of its distance from there,
    and the rest is more than a usual row's whole distance.
    """
    spread = explained.fit_info.spread
    found, words = [np.zeros(0, np.intp)], [np.zeros(0, object)]
    if explained.input_rows and explained.rows.targets and spread is not None and explained.target.kind != "classes":
        for target, voice in voices.items():
            rows, scores, worths = _own_figures(explained, classes, target)
            ways = [
                np.sign(voice.rounded(figures) - voice.rounded(np.array(voice.base))) for figures in (scores, worths)
            ]
            is_far = np.abs(scores - worths) > np.maximum(np.abs(worths - voice.base), spread)
            is_visible = voice.rounded(scores) != voice.rounded(worths)
            is_unaccounted = (ways[0] * ways[1] < 0) | (is_far & is_visible)
            found.append(rows[is_unaccounted])
            words.append(voice.disclaimers(scores[is_unaccounted]))
    return np.concatenate(found), np.concatenate(words)
