"""The heatmap of feature-values."""

import re
import textwrap
from collections.abc import Hashable

import numpy as np

from ..common.figures import Figures, share_in_words
from ..explainer import Explainer
from ..explanation.levels import FeatureLevels
from ..report import theme
from ..report.theme import DOWN, INK, UP, Axes, ColourScale, as_text, short
from .plot_inputs import MAX_FEATURES, Plottable, figures_for, rows_of, target_of, units

CHARACTERS_PER_INCH = 14.5


def _cell_text(words: str, push: str, share: float, room: int) -> str:
    percent = share_in_words(share).replace("under ", "<")
    figures = f"{push} · {percent}" if len(push) + len(percent) + 3 <= room else f"{push}\n{percent}"
    lines = textwrap.wrap(words, room)
    if len(lines) > 2:
        lines = textwrap.wrap(re.sub(r"^over (.*) to under ", r">\1 to <", words), room)
    return "\n".join([*(lines if len(lines) <= 2 else [short(words, room, 1)]), figures])


def _draw_strip(
    ax: Axes, line: int, levels: FeatureLevels, position: int, colours: ColourScale, figures: Figures
) -> None:
    means = levels.means[position]
    shares = levels.rows / levels.rows.sum()
    least = min(0.1, 0.85 / shares.size)  # so that a rare value can still be read
    widths = least + (1 - least * shares.size) * shares
    lefts = np.cumsum(widths) - widths
    ax.barh(line, widths, 0.9, lefts, color=colours.to_rgba(means), edgecolor="white", linewidth=1.5)
    characters = ax.get_position().width * ax.figure.get_figwidth() * CHARACTERS_PER_INCH
    for words, left, width, share, mean in zip(levels.words, lefts, widths, shares, means, strict=True):
        text = _cell_text(words, figures.number(mean, "+"), share, room=max(7, int(width * characters)))
        ink = "white" if abs(mean) > 0.7 * colours.norm.vmax else INK
        ax.text(left + width / 2, line, text, ha="center", va="center", fontsize=8, color=ink, **as_text())


def heatmap(source: Plottable, target: Hashable | None = None, *, ax: Axes | None = None) -> Axes:
    """A strip per feature and a cell per value: colour is its mean push, and width grows with its share of the rows."""
    form = target_of(source)
    position = form.position(target)
    if isinstance(source, Explainer):
        strips = source.levels(target)
    else:
        names = rows_of(source).global_importance()["feature"].head(MAX_FEATURES)
        strips = {name: source.levels(name, target) for name in names}
    ax = theme.axes(ax, len(strips), 12, 0.68)
    largest = max(np.abs(levels.means[position]).max() for levels in strips.values()) or 1.0
    colours = theme.colour_scale(-largest, largest, DOWN, "#F4F4F4", UP)
    figures = figures_for(form, largest)
    for line, levels in enumerate(strips.values()):
        _draw_strip(ax, line, levels, position, colours, figures)
    theme.name_lines(ax, list(strips))
    ax.set(xlim=(0, 1), xticks=[])
    ax.spines[:].set_visible(False)
    bar = ax.figure.colorbar(colours, ax=ax, pad=0.01, aspect=30)
    bar.set_label(f"mean push ({units(form)})", **as_text())
    theme.spell_ticks(bar.ax.yaxis, is_chance=figures.is_chance)
    bar.outline.set_visible(False)
    title = f"How each value moves {short(form.title(position), 40, 1)}"
    return theme.titled(ax, title, "each cell: value, mean push, share of rows")
