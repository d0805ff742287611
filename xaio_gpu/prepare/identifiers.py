"""Recognises columns that only tell rows apart. Each function gives the reason, or None."""

import re
from collections.abc import Hashable

from .ordered import Sorted

# Names whose whole numbers are labels rather than amounts.
_LABEL = re.compile(
    r"((?i:(^|[\W_])(id|key|code|zip)|(account|client|customer|order|passenger|user|zip)(id|code)"
    r"|^ticket|(account|card|customer|invoice|order|serial|ticket)[\W_]?(no|nr|num|number))|[a-z](I[dD]|Key|Code))\W*$"
)
# Names that make an identifier only if nearly all its numbers differ.
_HINT = re.compile(r"(?i)^id[\W_]|(?<!a|b|l|u)(?<!ac|gr|um|ip)id$|(^|[\W_])(no|nr|num|number|account|ssn|phone)\W*$|#$")


def names_labels(name: Hashable) -> bool:
    """Whether a column's name says that its whole numbers are labels, as `store_id` and `zip` do."""
    return bool(_LABEL.search(str(name)))


def among_labels(levels: int, known: int, singles: int, rare_rows: int, rows: int) -> str | None:
    """For many levels, given the rows that are known, alone in their level, in a rare level, and in the table."""
    # The second test allows for blanks and placeholders among values that are otherwise unique.
    if (levels > rows / 2 and rare_rows >= 0.9 * rows) or singles >= max(0.9 * rare_rows, known / 2):
        return f"it has {levels:,} different values in {known:,} rows"
    return None


def among_whole_numbers(name: Hashable, ordered: Sorted) -> str | None:
    """For a column of many whole numbers."""
    rows = ordered.size
    middle_half = ordered.at(3 * rows // 4) - ordered.at(rows // 4)
    consecutive, hinted = middle_half <= 3 * rows // 4 - rows // 4, bool(_HINT.search(str(name)))
    expected = rows**2 / (8 * max(middle_half, 1))  # repeats in the middle half, if these were measurements
    if not (consecutive or hinted or expected >= 12) or (repeats := ordered.repeats(rows // 20)) > rows // 20:
        return None
    if repeats <= rows // 100 and (consecutive or expected >= 12 + 5 * repeats):
        return f"its {rows:,} whole numbers lie close together yet hardly repeat, like a counter's"
    return f"its name suggests so, and {rows - repeats:,} of its {rows:,} whole numbers differ" if hinted else None
