"""The colours that plots and pages share."""

# The hues are Okabe and Ito's, which colour-blind readers can tell apart.
UP = "#D55E00"  # orange, only for what raises the target
DOWN = "#0072B2"  # blue, only for what lowers it
GREEN = "#009E73"
YELLOW = "#D8C91F"
PINK = "#CC79A7"
GREY = "#9A9A9A"
INK = "#222222"
SIZE = "#4F5663"  # for a figure that has no direction, such as an importance

TONES = {"up": UP, "down": DOWN, "size": SIZE, "grey": GREY, "alert": PINK, "green": GREEN, "yellow": YELLOW}
"""The colour of each kind of bar. A page has each tone as a CSS class and a CSS variable of that name."""


def tone_of(push: float) -> str:
    """Return the key in TONES for a push's direction: "up", "down", or "grey" for 0."""
    if push > 0:
        return "up"
    return "down" if push < 0 else "grey"
