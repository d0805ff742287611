"""Feature selection by Jensen-Shannon distance."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from ..common.errors import Option, OptionError
from ..encoding.privacy import MIN_ROWS


@dataclass(frozen=True)
class Ranking:
    """How well each candidate feature tells the classes apart."""

    distances: np.ndarray  # [class, feature]
    measured: np.ndarray  # [class]: False if it wins no row, or all of them
    order: list[int]  # best first, constant features last
    varying: int  # how many are not constant


def _statistics_of_alike(counts: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """[statistic, measured class, feature], from counts[class, feature, level] in which every level is used."""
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
    """The same for features of any numbers of levels. Those of one number are worked out together."""
    by_levels = defaultdict(list)
    for feature, count in enumerate(counts):
        by_levels[count.shape[1]].append(feature)
    statistics = np.empty((4, np.count_nonzero(measured), len(counts)))
    for alike in by_levels.values():
        stacked = np.stack([counts[feature] for feature in alike], axis=1)
        statistics[:, :, alike] = _statistics_of_alike(stacked, measured)
    return statistics


def _shares(values: np.ndarray) -> np.ndarray:
    """Scale to sum to 1 over the last axis, unless all are 0."""
    total = values.sum(axis=-1, keepdims=True)
    return values / np.where(total > 0, total, 1)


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
    """Return mass[class, code] with each rare code's added to the commonest, so that no distance shows its classes."""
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
    """The places of the best candidates and the forced ones, best first."""
    varying = ranking.order[: ranking.varying]
    forced = [position for position in varying if names[position] in forced_names]
    chosen = forced + [position for position in varying if position not in forced][: number - len(forced)]
    return [position for position in varying if position in chosen]
