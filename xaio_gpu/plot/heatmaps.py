"""The heatmap of each feature's values and their mean pushes."""

import re
import textwrap
from collections.abc import Hashable

import numpy as np

from ..common.formatting import NumberFormat, share_in_words
from ..display.theme import DOWN, INK, UP
from ..explainer import Explainer
from ..explanation.levels import FeatureLevels
from . import drawing
from .drawing import Axes, ColourScale, shorten, text_style
from .plot_inputs import MAX_FEATURES, Plottable, explanation_of, number_format_for, push_units, target_form_of

CHARACTERS_PER_INCH = 14.5  # of a cell's text


def _cell_text(words: str, push: str, share: float, width: int) -> str:
    """Return a cell's value, on at most two lines of `width` characters, with its push and its share of rows below."""
    percent = share_in_words(share).replace("under ", "<")
    figures = f"{push} · {percent}" if len(push) + len(percent) + 3 <= width else f"{push}\n{percent}"
    lines = textwrap.wrap(words, width)
    if len(lines) > 2:
        lines = textwrap.wrap(re.sub(r"^over (.*) to under ", r">\1 to <", words), width)
    if len(lines) > 2:
        lines = [shorten(words, width, 1)]
    return "\n".join([*lines, figures])


def _draw_strip(
    ax: Axes, y: int, levels: FeatureLevels, class_position: int, colours: ColourScale, number_format: NumberFormat
) -> None:
    """Draw one feature's cells at the height `y`, from x = 0 to 1."""
    means = levels.means[class_position]
    shares = levels.rows / levels.rows.sum()
    min_width = min(0.1, 0.85 / shares.size)  # so that a rare value can still be read
    widths = min_width + (1 - min_width * shares.size) * shares
    lefts = np.cumsum(widths) - widths
    ax.barh(y, widths, height=0.9, left=lefts, color=colours.to_rgba(means), edgecolor="white", linewidth=1.5)
    characters = ax.get_position().width * ax.figure.get_figwidth() * CHARACTERS_PER_INCH
    for words, left, width, share, mean in zip(levels.words, lefts, widths, shares, means, strict=True):
        text = _cell_text(words, number_format.number(mean, "+"), share, width=max(7, int(width * characters)))
        ink = "white" if abs(mean) > 0.7 * colours.norm.vmax else INK
        ax.text(left + width / 2, y, text, ha="center", va="center", fontsize=8, color=ink, **text_style())


def heatmap(source: Plottable, target: Hashable | None = None, *, ax: Axes | None = None) -> Axes:
    """Plot how each value of each feature moves the target, with a strip per feature and a cell per value.

    A cell's colour is the value's mean push, and its width grows with the value's share of the rows. If a feature has
    more than ten values, those that push alike are merged.

    Args:
        source: A fitted Explainer, or an Explanation.
        target: The class to draw. By default, the "yes" of two classes, or the first of more.
        ax: The Matplotlib axes to draw on, which are also returned. By default, those of a new figure.
    """
    form = target_form_of(source)
    class_position = form.class_position(target)
    if isinstance(source, Explainer):
        strips = source.levels(target)
    else:
        names = explanation_of(source).global_importance()["feature"].head(MAX_FEATURES)
        strips = {name: source.levels(name, target) for name in names}
    ax = drawing.prepare_axes(ax, len(strips), width=12, row_height=0.68)
    largest = max(np.abs(levels.means[class_position]).max() for levels in strips.values()) or 1.0
    colours = drawing.colour_scale(-largest, largest, DOWN, "#F4F4F4", UP)
    number_format = number_format_for(form, largest)
    for y, levels in enumerate(strips.values()):
        _draw_strip(ax, y, levels, class_position, colours, number_format)
    drawing.label_rows(ax, list(strips))
    ax.set(xlim=(0, 1), xticks=[])
    ax.spines[:].set_visible(False)
    colour_bar = ax.figure.colorbar(colours, ax=ax, pad=0.01, aspect=30)
    colour_bar.set_label(f"mean push ({push_units(form)})", **text_style())
    drawing.format_ticks(colour_bar.ax.yaxis, is_chance=number_format.is_chance)
    colour_bar.outline.set_visible(False)
    title = f"How each value moves {shorten(form.title(class_position), 40, 1)}"
    return drawing.set_titles(ax, title, "each cell: value, mean push, share of rows")
