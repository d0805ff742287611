"""Refuses a fit that would take too long, before it starts."""

from collections.abc import Sequence

from ..backends import Backend
from ..backends.arrays import Codes
from ..backends.cube import cell_count
from ..backends.game import MAX_FEATURES, Game
from ..backends.runner import GPU_FROM_WORTHS

DEFAULT_MAX_WORK = 1e12


def check_width(number_of_features: int, candidates: int, forced: int) -> None:
    """Raise ValueError if more features are asked for than can be explained exactly."""
    if forced > number_of_features:
        raise ValueError(
            f"always_include has {forced} features, but number_of_features is {number_of_features}. Raise it."
        )
    if min(number_of_features, candidates) > MAX_FEATURES:
        raise ValueError(
            f"number_of_features={number_of_features} is past the limit of {MAX_FEATURES}: each feature doubles the "
            f"coalitions. Set it to {MAX_FEATURES} or fewer; the best of the {candidates} candidates are then selected."
        )


def work(levels: Sequence[int], patterns: int, targets: int) -> int:
    """An upper bound on the number of worths to compute."""
    return targets * min(cell_count(levels), patterns * 2 ** len(levels))


def gpu_pays(game: Game) -> bool:
    """Whether this solve is long enough for a GPU to pay."""
    return work(game.levels, game.count.size, len(game.base)) >= GPU_FROM_WORTHS


def check_work(features: Sequence[Codes], targets: int, max_work: float, backend: Backend) -> None:
    """Raise ValueError if the work on these features, given best first, is past the limit."""
    levels, rows = [feature.size for feature in features], features[0].values.size
    if work(levels, rows, targets) <= max_work:
        return
    # Only repeated patterns can save this fit. Count them in ever longer heads of the table, to refuse early.
    allowed = int(max_work / targets / 2 ** len(levels))
    head, patterns = allowed + 1, 0
    while patterns <= allowed:
        if head >= 2 * rows:
            return
        patterns = backend.number(backend.pack([f._replace(values=f.values[:head]) for f in features]))[0].size
        head *= 2
    most = patterns + max(0, rows - head // 2)
    fitting = max((m for m in range(1, len(levels)) if work(levels[:m], most, targets) <= max_work), default=0)
    remedy = f"number_of_features={fitting} would fit, as would {allowed:,} rows; or raise" if fitting else "Raise"
    raise ValueError(
        f"Explaining {len(levels)} features of these {rows:,} rows exactly takes "
        f"{'up to ' * (most > patterns)}{work(levels, most, targets):.2g} worths, past max_work={max_work:.2g}. "
        f"{remedy} max_work."
    )
