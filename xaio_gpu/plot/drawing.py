"""The Matplotlib steps that all plots share: axes, titles, ticks, and the safe display of the user's own text."""

import textwrap
from collections.abc import Sequence
from functools import cache
from typing import Any

from ..common.formatting import NumberFormat
from ..common.options import import_optional

Axes = Any
"""Matplotlib's axes. Matplotlib is optional, so its classes cannot be imported here."""

ColourScale = Any
"""Matplotlib's `ScalarMappable`."""

# Fonts for the scripts that Matplotlib's own font lacks. Those that are installed serve as fallbacks.
_FALLBACK_FONTS = (
    "Noto Sans",
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "Noto Sans Devanagari",
    "Noto Sans Thai",
    "Arial Unicode MS",
    "PingFang SC",
    "Hiragino Sans",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Nirmala UI",
)


@cache
def _installed_fallbacks() -> list[str]:
    from matplotlib import font_manager

    installed = set(font_manager.get_font_names())
    return [name for name in _FALLBACK_FONTS if name in installed]


def text_style() -> dict[str, object]:
    """Return Matplotlib's properties for the user's text: `$` starts no formula, and other scripts get a font."""
    from matplotlib import rcParams

    return {"parse_math": False, "usetex": False, "fontfamily": [*rcParams["font.family"], *_installed_fallbacks()]}


def shorten(name: object, width: int = 26, lines: int = 2) -> str:
    """Return a name wrapped to about `lines` lines of `width` characters.

    A name that is too long loses its middle, since names often differ at the end.
    """
    text = " ".join(str(name).split())
    max_length = width * lines
    if len(text) > max_length:
        start = text[: max_length // 2]
        end = text[len(text) - (max_length - 1) // 2 :]
        text = f"{start}…{end}"
    if lines <= 1:
        return text
    is_nearly_full = len(text) > max_length - 8  # Breaking at spaces wastes room, so such a name gets longer lines.
    return textwrap.fill(text, width + 6 if is_nearly_full else width)


def prepare_axes(ax: Axes | None, rows: int, width: float = 8.0, row_height: float = 0.42) -> Axes:
    """Return `ax` in the common style, or else the axes of a new figure with room for so many rows of bars.

    `width` and `row_height` are in inches.
    """
    if ax is None:
        pyplot = import_optional("matplotlib.pyplot", "plot")
        height = 1.4 + row_height * max(rows, 3)
        _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    format_ticks(ax.xaxis)
    return ax


def format_ticks(axis: Any, *, is_chance: bool = False, unit: str = "") -> None:
    """Label an axis's ticks as `NumberFormat` spells numbers, with just enough decimals. A chance is scaled by 100."""

    def tick_label(value: float, _: int) -> str:
        ticks = axis.get_majorticklocs() * (100 if is_chance else 1)
        tolerance = 1e-3 * (ticks[1] - ticks[0]) if ticks.size > 1 else 1
        decimals = next((n for n in range(16) if abs(ticks.round(n) - ticks).max() <= abs(tolerance)), 16)
        return NumberFormat(is_chance, decimals).number(value) + unit

    axis.set_major_formatter(tick_label)


def label_rows(ax: Axes, names: Sequence[object], width: int = 26, lines: int = 2) -> None:
    """Label the rows of a horizontal plot, with the first on top. `width` and `lines` limit each label's text."""
    ax.set_yticks(range(len(names)), [shorten(name, width, lines) for name in names], **text_style())
    ax.set_ylim(len(names) - 0.45, -0.55)
    ax.tick_params(axis="y", length=0)


def set_titles(ax: Axes, title: str, x: str = "", y: str = "") -> Axes:
    """Set the title and the axes' labels, and return the axes."""
    ax.set_title(title, loc="left", fontweight="bold", **text_style())
    ax.set_xlabel(x, **text_style())
    ax.set_ylabel(y, **text_style())
    return ax


def colour_scale(low: float, high: float, *stops: str) -> ColourScale:
    """Return a colour scale that runs through the colours `stops` as a value goes from `low` to `high`."""
    from matplotlib import cm, colors

    colours = colors.LinearSegmentedColormap.from_list("", stops)
    return cm.ScalarMappable(colors.Normalize(low, high), colours)
