"""The common look of plots and pages, and users' text as Matplotlib must be given it."""

import textwrap
from collections.abc import Sequence
from functools import cache
from typing import Any

from ..common.figures import Figures
from ..common.options import require

Axes = Any
"""Matplotlib's axes. Matplotlib is optional, so its classes cannot be imported here."""

ColourScale = Any
"""Matplotlib's `ScalarMappable`."""

# Okabe and Ito's colours, which colour-blind readers can tell apart.
UP = "#D55E00"
DOWN = "#0072B2"
GREEN = "#009E73"
YELLOW = "#D8C91F"
PINK = "#CC79A7"
GREY = "#9A9A9A"
INK = "#222222"
SIZE = "#4F5663"  # of an importance, which has no direction
TONES = {"up": UP, "down": DOWN, "size": SIZE, "grey": GREY, "alert": PINK}

_OTHER_SCRIPTS = (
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


def tone_of(push: float) -> str:
    """Orange is up and blue is down, and neither stands for anything else."""
    return "up" if push > 0 else "down" if push < 0 else "grey"


@cache
def _installed_fallbacks() -> list[str]:
    from matplotlib import font_manager

    installed = set(font_manager.get_font_names())
    return [name for name in _OTHER_SCRIPTS if name in installed]


def as_text() -> dict[str, object]:
    """Text properties under which `$` is a dollar sign, and any script that an installed font has is drawn."""
    from matplotlib import rcParams

    return {"parse_math": False, "usetex": False, "fontfamily": [*rcParams["font.family"], *_installed_fallbacks()]}


def short(name: object, width: int = 26, lines: int = 2) -> str:
    """A name on at most so many lines. A long one loses its middle, since names often differ at the end."""
    text = " ".join(str(name).split())
    room = width * lines
    if len(text) > room:
        start = text[: room // 2]
        end = text[len(text) - (room - 1) // 2 :]
        text = f"{start}…{end}"
    if lines <= 1:
        return text
    nearly_full = len(text) > room - 8  # Breaking at spaces wastes room, so such a name gets longer lines.
    return textwrap.fill(text, width + 6 if nearly_full else width)


def axes(ax: Axes | None, lines: int, width: float = 8.0, line_height: float = 0.42) -> Axes:
    """The given axes, or those of a new figure that has room for so many lines."""
    if ax is None:
        pyplot = require("matplotlib.pyplot", "plot")
        height = 1.4 + line_height * max(lines, 3)
        _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    spell_ticks(ax.xaxis)
    return ax


def spell_ticks(axis: Any, *, is_chance: bool = False, unit: str = "") -> None:
    """As Figures does, with the decimals that tell the ticks apart."""

    def spelled(value: float, _: int) -> str:
        ticks = axis.get_majorticklocs() * (100 if is_chance else 1)
        closeness = 1e-3 * (ticks[1] - ticks[0]) if ticks.size > 1 else 1
        decimals = next((n for n in range(16) if abs(ticks.round(n) - ticks).max() <= abs(closeness)), 16)
        return Figures(is_chance, decimals).number(value) + unit

    axis.set_major_formatter(spelled)


def name_lines(ax: Axes, names: Sequence[object], width: int = 26, lines: int = 2) -> None:
    """Name the lines of a horizontal plot, the first on top."""
    ax.set_yticks(range(len(names)), [short(name, width, lines) for name in names], **as_text())
    ax.set_ylim(len(names) - 0.45, -0.55)
    ax.tick_params(axis="y", length=0)


def titled(ax: Axes, title: str, x: str = "", y: str = "") -> Axes:
    """Set the title and the axes' labels, and return the axes."""
    ax.set_title(title, loc="left", fontweight="bold", **as_text())
    ax.set_xlabel(x, **as_text())
    ax.set_ylabel(y, **as_text())
    return ax


def colour_scale(low: float, high: float, *through: str) -> ColourScale:
    """From the first of these colours to the last."""
    from matplotlib import cm, colors

    colours = colors.LinearSegmentedColormap.from_list("", through)
    return cm.ScalarMappable(colors.Normalize(low, high), colours)
