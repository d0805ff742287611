"""Recognises identifiers, which are columns that only tell rows apart, by their names and by their values."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

# Names whose whole numbers are labels rather than amounts.
_LABEL_NAME = re.compile(
    r"((?i:(^|[\W_])(id|key|code|zip|plz|fips)|(account|client|customer|order|passenger|user|zip|post|postal)(id|code)"
    r"|^ticket|(account|card|customer|invoice|order|serial|ticket)[\W_]?(no|nr|num|number))|[a-z](I[dD]|Key|Code))\W*$"
)
# Names that make an identifier only if nearly all its numbers differ.
_POSSIBLE_ID_NAME = re.compile(
    r"(?i)^id[\W_]|(?<!a|b|l|u)(?<!ac|gr|um|ip)id$|(^|[\W_])(no|nr|num|number|account|ssn|phone)\W*$|#$"
)
_PERSON_NAME = re.compile(
    r"(?i)^((full[\W_]?)?name|e-?mail"
    r"|(account|client|customer|member|patient|person|subject|user)[\W_]?(id|no|number)?"
    r"|(applicant|borrower|employee|participant|pupil|respondent|staff|student|worker)[\W_]?(id|no|number|name))$"
)
_PERSON_NAME_ENDING = re.compile(r"(?i)(name|mail|id|no|number)$")
_ID_NAME = re.compile(r"(?i:(^|[\W_])id)$|[a-z]I[dD]$")
_COUNTER_NAME = re.compile(
    r"(?i)^(unnamed.*|level_\d+|column_?\d+|[x.\W]*1?|[in]|obs|case|instant)$|index|idx|row|record|seq|serial"
)
# What readers call a first column that has no name.
_ROW_LABELS = re.compile(r"Unnamed: 0(\.\d+)?|\.\.\.1|__index_level_\d+__|__null_dask_index__|")


def is_index_name(name: Hashable) -> bool:
    """Return whether a column's name is one that readers give to the nameless index of a saved table."""
    return bool(_ROW_LABELS.fullmatch(str(name).strip()))


def is_label_name(name: Hashable) -> bool:
    """Return whether a column's name says that its whole numbers are labels, as `store_id` and `zip` do."""
    return bool(_LABEL_NAME.search(str(name)))


def is_code_name(name: Hashable) -> bool:
    """Return whether a column's name says that even a value like a date, such as 20-03-15, is a label."""
    return is_label_name(name) or bool(re.search(r"(?i)version|release$|build$|sortcode", str(name)))


def is_person_name(name: Hashable) -> bool:
    """Return whether a column's name says that it identifies people."""
    return bool(_PERSON_NAME.search(str(name)))


def identifies_people(name: Hashable, labels: Sequence[Hashable]) -> bool:
    """Return whether a column with these few labels identifies people.

    The name alone may mislead: `member` may hold yes and no, and `subject` may hold history and maths. So the labels
    must look like codes, unless the name ends in a word such as "name" or "id".
    """
    are_codes = all(re.search(r"\d", str(label)) for label in labels) and len(labels) > 2
    return is_person_name(name) and (are_codes or bool(_PERSON_NAME_ENDING.search(str(name))))


def is_id_name(name: Hashable) -> bool:
    """Return whether a column's name says that it identifies people or things."""
    return is_person_name(name) or bool(_ID_NAME.search(str(name)))


def is_counter_name(name: Hashable) -> bool:
    """Return whether a column's name says that it only numbers the rows.

    Such a column may still go with the target, if the table is sorted.
    """
    return bool(_POSSIBLE_ID_NAME.search(str(name)) or _COUNTER_NAME.search(str(name)))


def why_labels_are_ids(levels: int, known_rows: int, lone_rows: int, rare_rows: int, rows: int) -> str | None:
    """Return why a column of many labels is an identifier, or None if it is not.

    It is one if there are more levels than half the rows, and 90% of the rows have a rare level. It also is if the
    levels that occur once make up half of the known rows and 90% of the rare ones.

    `known_rows` counts the rows that are not missing, `lone_rows` those that are alone in their level, `rare_rows`
    those in a rare level, and `rows` all of the table's.
    """
    mostly_rare = levels > rows / 2 and rare_rows >= 0.9 * rows
    unique_but_for_placeholders = lone_rows >= max(0.9 * rare_rows, known_rows / 2)
    if mostly_rare or unique_but_for_placeholders:
        return f"it has {levels:,} different values in {known_rows:,} rows"
    return None


@dataclass(frozen=True)
class WholeNumberIdTest:
    """The test of whether a column of many whole numbers is an identifier."""

    name: Hashable
    rows: int  # that are not missing
    interquartile_range: float  # the distance between its quartiles

    @property
    def max_repeats(self) -> int:
        """The most rows of an identifier that may repeat an earlier row's number."""
        return self.rows // 20

    @property
    def _are_consecutive(self) -> bool:
        """Whether the quartiles are no further apart than those of consecutive numbers."""
        return self.interquartile_range <= 3 * self.rows // 4 - self.rows // 4

    @property
    def _expected_repeats(self) -> float:
        """The repeats to expect between the quartiles, if the numbers were measurements."""
        return self.rows**2 / (8 * max(self.interquartile_range, 1))

    @property
    def _name_suggests_id(self) -> bool:
        return bool(_POSSIBLE_ID_NAME.search(str(self.name)))

    @property
    def may_be_ids(self) -> bool:
        """Whether the column could be an identifier, so that its repeats are worth counting."""
        return self._are_consecutive or self._name_suggests_id or self._expected_repeats >= 12

    def reason(self, repeats: int) -> str | None:
        """Return why the column is an identifier, or None, given how many rows repeat an earlier one's number.

        It is one if at most 1% repeat, and the numbers are consecutive or so dense that measurements would repeat far
        more often: 12 times, plus five for each actual repeat. It also is if at most 5% repeat and the name suggests an
        id.
        """
        rows = self.rows
        if repeats <= rows // 100 and (self._are_consecutive or self._expected_repeats >= 12 + 5 * repeats):
            return f"its {rows:,} whole numbers lie close together yet hardly repeat, like a counter's"
        if repeats <= self.max_repeats and self._name_suggests_id:
            return f"its name suggests so, and {rows - repeats:,} of its {rows:,} whole numbers differ"
        return None
