"""Recognises columns that only tell rows apart."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

# Names whose whole numbers are labels rather than amounts.
_LABEL = re.compile(
    r"((?i:(^|[\W_])(id|key|code|zip|plz|fips)|(account|client|customer|order|passenger|user|zip|post|postal)(id|code)"
    r"|^ticket|(account|card|customer|invoice|order|serial|ticket)[\W_]?(no|nr|num|number))|[a-z](I[dD]|Key|Code))\W*$"
)
# Names that make an identifier only if nearly all its numbers differ.
_HINT = re.compile(r"(?i)^id[\W_]|(?<!a|b|l|u)(?<!ac|gr|um|ip)id$|(^|[\W_])(no|nr|num|number|account|ssn|phone)\W*$|#$")
_PERSON = re.compile(
    r"(?i)^((full[\W_]?)?name|e-?mail"
    r"|(account|client|customer|member|patient|person|subject|user)[\W_]?(id|no|number)?"
    r"|(applicant|borrower|employee|participant|pupil|respondent|staff|student|worker)[\W_]?(id|no|number|name))$"
)
_SURELY_PERSON = re.compile(r"(?i)(name|mail|id|no|number)$")
_ID = re.compile(r"(?i:(^|[\W_])id)$|[a-z]I[dD]$")
_COUNTER = re.compile(
    r"(?i)^(unnamed.*|level_\d+|column_?\d+|[x.\W]*1?|[in]|obs|case|instant)$|index|idx|row|record|seq|serial"
)
# What readers call a first column that has no name.
_ROW_LABELS = re.compile(r"Unnamed: 0(\.\d+)?|\.\.\.1|__index_level_\d+__|__null_dask_index__|")


def names_row_labels(name: Hashable) -> bool:
    """Whether a column's name, or its lack of one, says that it is the index of a table that was saved."""
    return bool(_ROW_LABELS.fullmatch(str(name).strip()))


def names_labels(name: Hashable) -> bool:
    """Whether a column's name says that its whole numbers are labels, as `store_id` and `zip` do."""
    return bool(_LABEL.search(str(name)))


def names_codes(name: Hashable) -> bool:
    """Whether a column's name says that even such as 20-03-15 is a label."""
    return names_labels(name) or bool(re.search(r"(?i)version|release$|build$|sortcode", str(name)))


def names_people(name: Hashable) -> bool:
    """Whether a column's name says that it names people."""
    return bool(_PERSON.search(str(name)))


def holds_people(name: Hashable, labels: Sequence[Hashable]) -> bool:
    """Return whether a column of these few labels names people. A `member` may be a yes, and a `subject` history."""
    are_codes = all(re.search(r"\d", str(label)) for label in labels) and len(labels) > 2
    return names_people(name) and (are_codes or bool(_SURELY_PERSON.search(str(name))))


def names_ids(name: Hashable) -> bool:
    """Whether a column's name says that it names people or things."""
    return names_people(name) or bool(_ID.search(str(name)))


def names_counter(name: Hashable) -> bool:
    """Whether a column's name says that it only numbers the rows. It may still follow the target, in a sorted table."""
    return bool(_HINT.search(str(name)) or _COUNTER.search(str(name)))


def among_labels(levels: int, known: int, singles: int, rare_rows: int, rows: int) -> str | None:
    """Why a column of many levels is an identifier, if it is.

    The counts are of the rows that are known, alone in their level, in a rare level, and in the table.
    """
    mostly_rare = levels > rows / 2 and rare_rows >= 0.9 * rows
    unique_but_for_placeholders = singles >= max(0.9 * rare_rows, known / 2)
    if mostly_rare or unique_but_for_placeholders:
        return f"it has {levels:,} different values in {known:,} rows"
    return None


@dataclass(frozen=True)
class WholeNumbers:
    """A column of many whole numbers."""

    name: Hashable
    rows: int  # that are known
    middle_half: float  # the distance between its quartiles

    @property
    def max_repeats(self) -> int:
        """With more rows that repeat an earlier one, it is no identifier."""
        return self.rows // 20

    @property
    def _consecutive(self) -> bool:
        return self.middle_half <= 3 * self.rows // 4 - self.rows // 4

    @property
    def _expected_repeats(self) -> float:
        """In the middle half, if these were measurements."""
        return self.rows**2 / (8 * max(self.middle_half, 1))

    @property
    def _hinted(self) -> bool:
        return bool(_HINT.search(str(self.name)))

    @property
    def suspect(self) -> bool:
        """Whether its repeats are worth counting."""
        return self._consecutive or self._hinted or self._expected_repeats >= 12

    def reason(self, repeats: int) -> str | None:
        """Why it is an identifier, if it is."""
        rows = self.rows
        if repeats <= rows // 100 and (self._consecutive or self._expected_repeats >= 12 + 5 * repeats):
            return f"its {rows:,} whole numbers lie close together yet hardly repeat, like a counter's"
        if repeats <= self.max_repeats and self._hinted:
            return f"its name suggests so, and {rows - repeats:,} of its {rows:,} whole numbers differ"
        return None
