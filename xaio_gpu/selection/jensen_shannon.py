"""LIDE's feature selection, by Jensen-Shannon distance. docs/method.md defines the score."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from ..common.errors import Option, OptionError
from ..common.stats import nonzero_divisor
from ..encoding.privacy import MIN_ROWS


@dataclass(frozen=True)
class Ranking:
    """The candidate features' distances and their order."""

    distances: np.ndarray  # [class, feature]
    measured: np.ndarray  # [class]: False for a class that wins no row or every row, and so has no distances
    order: list[int]  # the candidates' positions, best first and constant features last
    varying: int  # the number of candidates that are not constant


def _stacked_statistics(counts: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Return the square roots of the median, mean, maximum and sum of each feature's divergences by level.

    `counts` is [class, feature, level], and every level must have rows. The result is [statistic, measured class,
    feature].
    """
    sides = np.stack([counts[measured], counts.sum(axis=0) - counts[measured]])
    shares = sides / sides.sum(axis=-1, keepdims=True)
    ratios = np.where(sides > 0, shares / shares.mean(axis=0), 1)
    # Sorted, so that the sums do not depend on the order of the values.
    divergences = np.sort(np.maximum((shares * np.log(ratios)).mean(axis=0), 0), axis=-1)
    levels = divergences.shape[-1]
    total = divergences.sum(axis=-1)
    median = (divergences[..., (levels - 1) // 2] + divergences[..., levels // 2]) / 2
    return np.sqrt([median, total / levels, divergences[..., -1], total])


def _statistics(counts: Sequence[np.ndarray], measured: np.ndarray) -> np.ndarray:
    """Return [statistic, measured class, feature] for features with any numbers of levels.

    Features with equally many levels are stacked, and computed together.
    """
    by_levels = defaultdict(list)
    for feature, count in enumerate(counts):
        by_levels[count.shape[1]].append(feature)
    statistics = np.empty((4, np.count_nonzero(measured), len(counts)))
    for features in by_levels.values():
        stacked = np.stack([counts[feature] for feature in features], axis=1)
        statistics[:, :, features] = _stacked_statistics(stacked, measured)
    return statistics


def _shares(values: np.ndarray) -> np.ndarray:
    """Return the values scaled to sum to 1 over the last axis, unless all are 0."""
    return values / nonzero_divisor(values.sum(axis=-1, keepdims=True))


def rank_features(counts: Sequence[np.ndarray]) -> Ranking:
    """Rank features, given each one's rows or weights by [class, code]."""
    wins = counts[0].sum(axis=1)
    measured = (wins > 0) & (wins < wins.sum())
    distances = np.zeros((wins.size, len(counts)))
    used = [count.compress(count.any(axis=0), axis=1) for count in counts]
    distances[measured] = _shares(_shares(_statistics(used, measured)).sum(axis=0))
    constant = [count.shape[1] < 2 for count in used]
    score = distances.sum(axis=0).round(12)  # Rounding errors must not break a tie.
    order = sorted(range(len(counts)), key=lambda feature: (constant[feature], -score[feature]))
    return Ranking(distances, measured, order, len(counts) - sum(constant))


def without_rare(rows: np.ndarray, weight_sum: np.ndarray) -> np.ndarray:
    """Return weight_sum[class, code] with each rare code's weight moved to the commonest code.

    A saved distance then cannot reveal the classes of a rare value's rows.
    """
    by_code = rows.sum(axis=0)
    is_rare = by_code < MIN_ROWS
    merged = weight_sum * ~is_rare
    merged[:, np.lexsort([*weight_sum, by_code])[-1]] += weight_sum[:, is_rare].sum(axis=1)
    return merged


def check_varying(names: list[Hashable], varying: list[Hashable], forced_names: Sequence[Hashable]) -> None:
    """Raise ValueError if no candidate varies, or a forced one does not."""
    if not varying:
        raise ValueError(f"Every feature is constant, or has only rare values: {names}. Add one whose values repeat.")
    for name in forced_names:
        if name not in varying:
            raise OptionError(
                f"Column {name!r} is constant, or has only rare values, so it cannot explain anything. Remove it from ",
                Option("always_include"),
                ".",
            )


def select(names: list[Hashable], ranking: Ranking, forced_names: Sequence[Hashable], number: int) -> list[int]:
    """Return the positions of `number` features, best first: the forced ones and the best of the others."""
    varying = ranking.order[: ranking.varying]
    forced = [position for position in varying if names[position] in forced_names]
    chosen = forced + [position for position in varying if position not in forced][: number - len(forced)]
    return [position for position in varying if position in chosen]
