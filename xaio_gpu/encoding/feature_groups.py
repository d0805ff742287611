"""Several columns as one feature: the user's groups, and one-hot columns folded back."""

import copy
import itertools
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..backends import PLAIN, Backend
from ..backends.arrays import Codes, code_type
from ..tables.columns import objects
from ..text.labels import FEW_LEVELS, OTHER, label_text
from ..text.spelling import Reading
from .codebook import CheckedColumn, Coding, EncodedFeature, NewColumns
from .features import rare_below
from .value_states import ValueState

ANY = -1  # in a cell: whatever value no longer cell has
NONE_SET = "none of these"
_SEPARATOR = re.compile(r"[_=:. -]+")
_PIPELINE_STEP = re.compile(r"^[a-z0-9_-]+__(?=.)", re.IGNORECASE)  # as scikit-learn's ColumnTransformer adds
_FLAGS = {"1": True, "true": True, "0": False, "false": False}
_VERBS = ("is", "has", "was", "in")


def as_flag(label: Hashable) -> bool | None:
    """Whether a one-hot column's value is set, as a number, a bool or their text. None for any other value."""
    return _FLAGS.get(str(label).casefold().removesuffix(".0"))


def code_of_set(flag: Coding) -> int:
    """The code of a one-hot column's 1."""
    return [*map(as_flag, flag.labels)].index(True)


def _row_numbers(rows: np.ndarray) -> Codes:
    """Equal rows of codes get one number."""
    columns = [Codes(column, int(column.max()) + 1) for column in np.ascontiguousarray(rows.T)]
    return PLAIN.number(PLAIN.pack(columns))[0]


def as_fitted(coded: Sequence[EncodedFeature], backend: Backend) -> tuple[Codes, np.ndarray, np.ndarray]:
    """Each row's combination; and [combination, part], its codes and the fitted codes that they count as."""
    index, examples = backend.number(backend.pack([part.codes for part in coded]))
    codes = [backend.fetch_codes(part.codes, examples).values for part in coded]
    fitted = [part.stand_ins[column] for part, column in zip(coded, codes, strict=True)]
    return index, np.stack(codes, axis=1, dtype=np.int64), np.stack(fitted, axis=1)


@dataclass(frozen=True)
class CompositeCoding(Coding, ABC):
    """The coding of a feature that is made of several columns."""

    parts: list[Coding] = field(default_factory=list)

    @property
    def members(self) -> list[Coding]:
        return self.parts

    @property
    def blurs(self) -> bool:
        return True

    def copy(self) -> Coding:
        return copy.deepcopy(self)

    @abstractmethod
    def combine(self, coded: Sequence[EncodedFeature], backend: Backend) -> EncodedFeature:
        """From each part's codes."""

    def apply_to(self, columns: NewColumns, backend: Backend, reading: Reading) -> EncodedFeature:
        coded = [part.apply_to(columns, backend, reading) for part in self.parts]
        return self.combine(coded, backend)._replace(checked=[one for part in coded for one in part.checked])


@dataclass(frozen=True)
class GroupCoding(CompositeCoding):
    """A row's code is the longest cell that its parts' codes start with."""

    cells: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.int64))  # [code, part], ending in any ANY
    rows: np.ndarray | None = None  # [code]; None for one-hot columns

    @property
    def blurs(self) -> bool:
        return self.rows is not None

    def sources(self, is_there: Callable[[Hashable], bool]) -> list[Coding]:
        """A small batch's one-hot columns lack the values that it lacks, and it may not be one-hot coded at all."""
        if self.rows is not None:
            return self.parts
        present = [part for part in self.parts if is_there(part.name)]
        if not present and is_there(self.name):
            return [Coding(self.name, self.labels, usual=self.usual)]
        has_one_in_every_row = len(self.cells) == len(self.parts)  # Otherwise an absent 1 would pass for none set.
        return present if present and has_one_in_every_row else self.parts

    def only(self, used: np.ndarray) -> "GroupCoding":
        return replace(
            self, labels=self.labels[used], cells=self.cells[used], rows=None if self.rows is None else self.rows[used]
        )

    def _cells_of(self, rows: np.ndarray) -> np.ndarray:
        """For each row of the parts' codes, its cell or −1."""
        lengths = (self.cells != ANY).sum(axis=1)
        found = np.full(len(rows), -1)
        for length in np.unique(lengths).tolist():
            codes = np.flatnonzero(lengths == length)
            if not length:
                found[:] = codes[0]
                continue
            numbers = _row_numbers(np.vstack([self.cells[codes, :length], rows[:, :length]]))
            code_of = np.full(numbers.size, -1)
            code_of[numbers.values[: codes.size]] = codes
            matches = code_of[numbers.values[codes.size :]]
            found = np.where(matches >= 0, matches, found)
        return found

    def _stand_in(self, row: np.ndarray, are_known: np.ndarray) -> int:
        """For a combination never seen: the largest of the cells that agree with it on the most parts."""
        agreement = ((self.cells == row) & are_known).sum(axis=1)
        if self.rows is not None:
            return int(np.argmax(agreement * (self.rows.max() + 1) + self.rows)) if agreement.any() else -1
        are_set = np.flatnonzero(row == [code_of_set(part) for part in self.parts])
        return int(are_set[0]) if are_set.size == 1 else -1  # A single 1 decides, whatever is missing beside it.

    def combine(self, coded: Sequence[EncodedFeature], backend: Backend) -> EncodedFeature:
        index, rows, fitted = as_fitted(coded, backend)
        are_known = fitted >= 0
        fitted = np.where(are_known, fitted, rows)
        cells = self._cells_of(fitted)
        unseen = np.flatnonzero(cells < 0)
        cells[unseen] = self.labels.size + np.arange(unseen.size)

        name_cell = _one_hot_label if self.rows is None else _joint_label
        labels = objects([*self.labels, *map(name_cell(self.parts, [part.labels for part in coded]), rows[unseen])])
        stand_ins = [*range(self.labels.size), *map(self._stand_in, fitted[unseen], are_known[unseen])]
        table = backend.put(cells.astype(code_type(labels.size)))
        return EncodedFeature(Codes(backend.take(table, index.values), labels.size), labels, np.array(stand_ins))

    def apply_to(self, columns: NewColumns, backend: Backend, reading: Reading) -> EncodedFeature:
        sources = self.sources(columns.__contains__)
        if sources[0].name not in [part.name for part in self.parts]:
            return sources[0].apply_to(columns, backend, reading)
        coded = {part.name: part.apply_to(columns, backend, reading) for part in sources}
        zeros = backend.xp.zeros(coded[sources[0].name].codes.values.size, np.int8)

        def never_set(part: Coding) -> EncodedFeature:
            return EncodedFeature(Codes(zeros, 2, code_of_set(part) - 1), part.labels, np.arange(2))

        combined = self.combine([coded.get(part.name) or never_set(part) for part in self.parts], backend)
        checked = [one for part in coded.values() for one in part.checked]
        if self.rows is None:  # With no column set, or several, each column looks sound by itself.
            states = (combined.stand_ins < 0) * np.int8(ValueState.UNSEEN)
            checked.append(CheckedColumn(self, combined.codes, states, combined.labels.tolist()))
        return combined._replace(checked=checked)


def _joint_label(parts: Sequence[Coding], labels: Sequence[np.ndarray]) -> Callable[[np.ndarray], str]:
    """`Paris / 75001`. A number or a yes says nothing without its column's name."""

    def of_part(part: Coding, label: Hashable) -> str:
        speaks_for_itself = (
            isinstance(label, str) and part.unit is None and label.casefold() not in ("yes", "no", OTHER)
        )
        return str(label) if speaks_for_itself else f"{part.name} {label_text(label)}"

    def of_cell(cell: np.ndarray) -> str:
        named = [
            of_part(part, known[code]) for part, known, code in zip(parts, labels, cell, strict=True) if code != ANY
        ]
        return " / ".join(named if len(named) == len(parts) else [*named, OTHER])

    return of_cell


def joined(name: Hashable, parts: Sequence[Coding], combinations: np.ndarray, rows: np.ndarray) -> GroupCoding:
    """From the distinct rows of the parts' codes, the most telling part first. Rare ones share a shorter cell."""
    total = int(rows.sum())
    least = rare_below(rows.size, total) if rows.size > FEW_LEVELS else 0
    cells = np.full(combinations.shape, ANY)
    for length in range(1, len(parts) + 1):
        starts = _row_numbers(combinations[:, :length])
        is_common = PLAIN.tally(starts, rows)[starts.values] >= least
        cells[is_common, length - 1] = combinations[is_common, length - 1]
    longest = max(1, int((cells != ANY).sum(axis=1).max()))
    cells, cell_of = np.unique(cells[:, :longest], axis=0, return_inverse=True)
    parts = list(parts[:longest])
    labels = objects([*map(_joint_label(parts, [part.labels for part in parts]), cells)])
    return GroupCoding(
        name, labels, parts=parts, cells=cells, rows=PLAIN.tally(Codes(cell_of.ravel(), len(cells)), rows)
    )


def _common_start(names: Sequence[str]) -> str:
    """Up to and with the last separator that all the names share, and that leaves something of each."""
    starts = [names[0][: found.end()] for found in _SEPARATOR.finditer(names[0]) if found.start()]
    shared = [start for start in starts if all(name.startswith(start) and name != start for name in names)]
    return shared[-1] if shared else ""


def _one_hot_label(parts: Sequence[Coding], labels: Sequence[np.ndarray]) -> Callable[[np.ndarray], str]:
    names = [str(part.name) for part in parts]
    values = [name.removeprefix(_common_start(names)) for name in names]

    def of_cell(cell: np.ndarray) -> str:
        flags = [as_flag(known[code]) for known, code in zip(labels, cell, strict=True)]
        are_set = [value for value, flag in zip(values, flags, strict=True) if flag]
        if None in flags and len(are_set) != 1:
            return label_text(None)
        if are_set:
            return " + ".join(are_set)
        return f"not {' or '.join(values)}" if len(values) <= 3 else NONE_SET

    return of_cell


def folded(parts: Sequence[Coding], with_none_set: bool, taken: Sequence[Hashable]) -> GroupCoding:
    """One-hot columns, each with the labels 0 and 1, under the name that they share unless that is taken."""
    names = [str(part.name) for part in parts]
    start = _common_start(names)
    name = _PIPELINE_STEP.sub("", start.rstrip("_=:. -"))
    if not name or name.casefold() in _VERBS:
        name = " / ".join(names if len(names) <= 3 else [*names[:2], "…"])
    while name in taken:
        name += " (one-hot)"
    code_of_one = np.array([code_of_set(part) for part in parts])
    cells = np.where(np.eye(len(parts) + with_none_set, len(parts), dtype=bool), code_of_one, 1 - code_of_one)
    labels = objects([*map(_one_hot_label(parts, [part.labels for part in parts]), cells)])
    return GroupCoding(name, labels, parts=list(parts), cells=cells)


def families_by_name(names: Sequence[Hashable]) -> list[list[Hashable]]:
    """The sets of names that start alike, up to a separator, the largest first."""
    by_start = defaultdict(list)
    for name in names:
        text = str(name)
        for found in _SEPARATOR.finditer(text):
            if found.start() and found.end() < len(text):
                by_start[text[: found.start()]].append(name)
    # Beside job_type_a and job_type_b, the rest of those that start with job may be a family too.
    rests = []
    for start, family in by_start.items():
        inner = [
            other
            for longer, other in by_start.items()
            if len(other) > 1 and longer.startswith(start) and other != family
        ]
        rests.append([name for name in family if not any(name in other for other in inner)] if len(family) > 3 else [])
    families = dict.fromkeys(tuple(family) for family in [*by_start.values(), *rests] if len(family) > 1)
    return [list(family) for family in sorted(families, key=len, reverse=True)]


def families_by_count(names: Sequence[Hashable], ones: Sequence[int], rows: int) -> Iterator[list[Hashable]]:
    """The runs of neighbouring columns that have just one 1 for each row between them."""
    ends = {total: position for position, total in enumerate(itertools.accumulate(ones, initial=0))}
    for total, start in ends.items():
        if total + rows in ends:
            yield list(names[start : ends[total + rows]])
