"""The waterfall of one row."""

from collections.abc import Hashable

import numpy as np

from ..explainer import Explainer
from ..results.explanation import Explanation, name_of_row
from ..views import canvas
from ..views.canvas import DOWN, GREY, INK, UP, Axes, as_text, short
from ..views.steps import Steps, steps
from .common import Source, number, rows_of, units

MOST_STEPS = 13


def _chosen_row(source: Source, row: int, row_id: Hashable) -> Explanation:
    if row_id is not None:
        return (source.sample(ids=[row_id]) if isinstance(source, Explainer) else rows_of(source).with_ids([row_id]))[0]
    explanation = rows_of(source)
    if not -len(explanation) <= row < len(explanation):
        raise ValueError(f"row is {row}, but there are {len(explanation):,} rows. Give a position, or id=.")
    return explanation[row]


def _bars_of(way: Steps) -> list[tuple[str, float, str]]:
    """Each bar's name, length and colour."""
    pairs = zip(way.features, way.values, strict=True)
    names = [f"{short(feature, lines=1)}: {short(value, lines=1)}" for feature, value in pairs]
    pushes = way.pushes
    if len(names) > MOST_STEPS:
        shown = MOST_STEPS - 1
        names = [*names[:shown], f"{len(names) - shown} other features"]
        pushes = [*pushes[:shown], sum(pushes[shown:])]
    bars = [(name, push, UP if push >= 0 else DOWN) for name, push in zip(names, pushes, strict=True)]
    return bars if way.residual is None else [*bars, ("unexplained (residual)", way.residual, GREY)]


def _draw(way: Steps, ax: Axes | None) -> Axes:
    names, pushes, colours = zip(*_bars_of(way), strict=True)
    ends = way.base + np.cumsum([0, *pushes])
    lines = np.arange(len(pushes))
    extent = float(np.ptp(ends)) or 1.0

    ax = canvas.axes(ax, len(names) + 1, 9)
    ax.barh(lines, pushes, 0.68, ends[:-1], color=colours)
    ax.vlines(ends[1:-1], lines[:-1] + 0.34, lines[:-1] + 0.66, INK, linewidth=0.8)
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    for line, push in enumerate(pushes):
        right = max(ends[line], ends[line + 1])
        text = number(push, extent, "+")
        ax.annotate(text, (right, line), (4, 0), textcoords="offset points", va="center", color=INK, bbox=backing)
    worth = way.base + sum(way.pushes)
    for value, word, style in [
        (way.base, "overall", ":"),
        (worth, "model" if way.support is None else "explained", "--"),
    ]:
        ax.axvline(value, color=INK, linestyle=style, linewidth=0.9, zorder=0, label=f"{word}: {number(value, extent)}")
    ax.set_xlim(ends.min() - 0.05 * extent, ends.max() + 0.16 * extent)
    canvas.name_lines(ax, names)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderaxespad=0, borderpad=0.2)
    return ax


def waterfall(
    source: Source, row: int = 0, target: Hashable | None = None, *, id: Hashable = None, ax: Axes | None = None
) -> Axes:
    """One row, from the base value through its Shapley values. The row is chosen by position, or by `id`.

    After a fit on Dask, a position counts among the rows of `sample_ids_to_display`.
    """
    one_row = _chosen_row(source, row, id)
    form = one_row.target
    place = int(one_row.classes[0]) if target is None and len(form.names) > 2 else form.place(target)
    way = steps(one_row, place)
    ax = _draw(way, ax)
    support = (
        "" if way.support is None else f"; support: {way.support:,} identical {'row' if way.support == 1 else 'rows'}"
    )
    canvas.titled(ax, "", units(form) + support)
    title = f"{short(form.title(place), 30, 1)}, for row {short(name_of_row(one_row), 20, 1)}"
    ax.set_title(title, loc="left", fontweight="bold", pad=24, **as_text())
    return ax
