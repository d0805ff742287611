"""The plots' common look, and users' text as Matplotlib must be given it."""

import textwrap
from collections.abc import Sequence
from functools import cache
from typing import Any

from ..options import require

# Okabe and Ito's colours, which colour-blind readers can tell apart.
UP, DOWN, GREEN, PINK, GREY, INK = "#D55E00", "#0072B2", "#009E73", "#CC79A7", "#9A9A9A", "#222222"
_OTHER_SCRIPTS = (
    *("Noto Sans", "Noto Sans CJK JP", "Noto Sans CJK SC", "Noto Sans Devanagari", "Noto Sans Thai"),
    *("Arial Unicode MS", "PingFang SC", "Hiragino Sans", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI"),
)


@cache
def _installed_fallbacks() -> list[str]:
    from matplotlib import font_manager

    installed = set(font_manager.get_font_names())
    return [name for name in _OTHER_SCRIPTS if name in installed]


def as_text() -> dict[str, Any]:
    """Text properties under which `$` is a dollar sign, and any script that an installed font has is drawn."""
    from matplotlib import rcParams

    return {"parse_math": False, "usetex": False, "fontfamily": [*rcParams["font.family"], *_installed_fallbacks()]}


def short(name: object, width: int = 26, lines: int = 2) -> str:
    """A name on at most so many lines. A long one loses its middle, since names often differ at the end."""
    text, room = " ".join(str(name).split()), width * lines
    if len(text) > room:
        text = f"{text[: room // 2]}…{text[len(text) - (room - 1) // 2 :]}"
    return textwrap.fill(text, width + 6 * (lines > 1) * (len(text) > room - 8)) if lines > 1 else text


def axes(ax: Any, lines: int, width: float = 8.0, line_height: float = 0.42) -> Any:
    """The given axes, or those of a new figure that has room for so many lines."""
    if ax is None:
        ax = require("matplotlib.pyplot", "plot").subplots(
            figsize=(width, 1.4 + line_height * max(lines, 3)), layout="constrained"
        )[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def name_lines(ax: Any, names: Sequence[object]) -> None:
    """Name the lines of a horizontal plot, the first on top."""
    ax.set_yticks(range(len(names)), [short(name) for name in names], **as_text())
    ax.set_ylim(len(names) - 0.45, -0.55)
    ax.tick_params(axis="y", length=0)


def titled(ax: Any, title: str, x: str = "", y: str = "") -> Any:
    """Set the title and the axes' labels, and return the axes."""
    ax.set_title(title, loc="left", fontweight="bold", **as_text())
    ax.set_xlabel(x, **as_text())
    ax.set_ylabel(y, **as_text())
    return ax


def low_to_high(low: float, high: float, middle: str) -> Any:
    """A colour scale from blue through the middle colour to orange."""
    from matplotlib import cm, colors

    return cm.ScalarMappable(
        colors.Normalize(low, high), colors.LinearSegmentedColormap.from_list("", [DOWN, middle, UP])
    )
