"""Features that are made of several columns: the user's groups, and one-hot columns folded back into one feature.

A *part* is one column of such a feature. A *combination* is a code for each part. A *cell* is one level of the feature:
a whole combination, or the start that several rare ones share.
"""

import copy
import itertools
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..backends import NUMPY, Backend
from ..backends.arrays import Codes, code_type
from ..tables.column_forms import object_array
from ..text.labels import MAX_FEW_LEVELS, OTHER, label_text
from ..text.spelling import Reading
from .codebook import CheckedColumn, Coding, EncodedFeature, NewColumns
from .features import rare_threshold
from .value_states import ValueState

ANY = -1  # in a cell: the part may have any code, unless a longer cell matches
NONE_SET = "none of these"
_SEPARATOR = re.compile(r"[_=:. -]+")
_PIPELINE_STEP = re.compile(r"^[a-z0-9_-]+__(?=.)", re.IGNORECASE)  # as scikit-learn's ColumnTransformer adds
_FLAGS = {"1": True, "true": True, "0": False, "false": False}
_VERBS = ("is", "has", "was", "in")  # prefixes, as in is_red, that would make a poor name for a feature


def as_flag(label: Hashable) -> bool | None:
    """Return whether a one-hot column's value is set. It may be 0/1, a bool or their text; any other gives None."""
    return _FLAGS.get(str(label).casefold().removesuffix(".0"))


def set_flag_code(flag: Coding) -> int:
    """Return the code that a one-hot column has where it is set."""
    return [*map(as_flag, flag.labels)].index(True)


def _number_rows(rows: np.ndarray) -> Codes:
    """Number the distinct rows of a matrix of codes, and return each row's number."""
    columns = [Codes(column, int(column.max()) + 1) for column in np.ascontiguousarray(rows.T)]
    return NUMPY.factorize(NUMPY.pack(columns))[0]


def distinct_combinations(encoded: Sequence[EncodedFeature], backend: Backend) -> tuple[Codes, np.ndarray, np.ndarray]:
    """Find the distinct combinations of the parts' codes.

    Returns:
        Each record's combination, and two matrices [combination, part]: the codes, and the fitted codes that they are
        explained as, with −1 for none.
    """
    index, examples = backend.factorize(backend.pack([part.codes for part in encoded]))
    codes = [backend.fetch_codes(part.codes, examples).values for part in encoded]
    fitted = [part.fitted_codes[column] for part, column in zip(encoded, codes, strict=True)]
    return index, np.stack(codes, axis=1, dtype=np.int64), np.stack(fitted, axis=1)


@dataclass(frozen=True)
class CompositeCoding(Coding, ABC):
    """The coding of a feature that is made of several columns."""

    parts: list[Coding] = field(default_factory=list)

    @property
    def members(self) -> list[Coding]:
        return self.parts

    @property
    def merges_values(self) -> bool:
        return True

    def copy(self) -> Coding:
        return copy.deepcopy(self)

    @abstractmethod
    def combine(self, encoded: Sequence[EncodedFeature], backend: Backend) -> EncodedFeature:
        """Return the feature's codes, given those of each part."""

    def encode_new_rows(self, columns: NewColumns, backend: Backend, reading: Reading) -> EncodedFeature:
        encoded = [part.encode_new_rows(columns, backend, reading) for part in self.parts]
        return self.combine(encoded, backend)._replace(checked=[column for part in encoded for column in part.checked])


@dataclass(frozen=True)
class GroupCoding(CompositeCoding):
    """The coding of a group, or of one-hot columns. A record's code is the longest cell that matches it."""

    cells: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.int64))  # [code, part], padded with ANY
    rows: np.ndarray | None = None  # [code]: the fitted rows; None for one-hot columns

    @property
    def _is_one_hot(self) -> bool:
        return self.rows is None

    @property
    def merges_values(self) -> bool:
        return not self._is_one_hot

    def required_members(self, has_column: Callable[[Hashable], bool]) -> list[Coding]:
        """Return the codings of the columns to read from new rows.

        A group needs all its columns. One-hot columns may be absent, since a small batch has none for the values that
        it lacks. The batch may also hold the original column of labels in their place.
        """
        if not self._is_one_hot:
            return self.parts
        present = [part for part in self.parts if has_column(part.name)]
        if not present and has_column(self.name):
            return [Coding(self.name, self.labels, baseline=self.baseline)]
        has_one_in_every_row = len(self.cells) == len(self.parts)  # Otherwise an absent 1 would pass for none set.
        return present if present and has_one_in_every_row else self.parts

    def subset(self, used: np.ndarray) -> "GroupCoding":
        rows = None if self.rows is None else self.rows[used]
        return replace(self, labels=self.labels[used], cells=self.cells[used], rows=rows)

    def _find_cells(self, combinations: np.ndarray) -> np.ndarray:
        """Return the longest cell that matches each row of the matrix [combination, part], or −1 if none does."""
        lengths = (self.cells != ANY).sum(axis=1)
        longest = np.full(len(combinations), -1)
        for length in np.unique(lengths).tolist():
            codes = np.flatnonzero(lengths == length)
            if not length:
                longest[:] = codes[0]
                continue
            numbers = _number_rows(np.vstack([self.cells[codes, :length], combinations[:, :length]]))
            code_of = np.full(numbers.size, -1)
            code_of[numbers.values[: codes.size]] = codes
            matches = code_of[numbers.values[codes.size :]]
            longest = np.where(matches >= 0, matches, longest)
        return longest

    def _nearest_cell(self, combination: np.ndarray, are_known: np.ndarray) -> int:
        """Return the cell that an unseen combination is explained as, or −1.

        For a group, that is the cell that agrees with it on the most parts, and on a tie the one with the most rows.
        """
        agreement = ((self.cells == combination) & are_known).sum(axis=1)
        if self.rows is not None:
            return int(np.argmax(agreement * (self.rows.max() + 1) + self.rows)) if agreement.any() else -1
        are_set = np.flatnonzero(combination == [set_flag_code(part) for part in self.parts])
        return int(are_set[0]) if are_set.size == 1 else -1  # A single 1 decides, whatever is missing beside it.

    def combine(self, encoded: Sequence[EncodedFeature], backend: Backend) -> EncodedFeature:
        index, combinations, fitted = distinct_combinations(encoded, backend)
        are_known = fitted >= 0
        fitted = np.where(are_known, fitted, combinations)
        cells = self._find_cells(fitted)
        unseen = np.flatnonzero(cells < 0)
        cells[unseen] = self.labels.size + np.arange(unseen.size)

        labeller = _one_hot_labeller if self._is_one_hot else _group_labeller
        label_of = labeller(self.parts, [part.labels for part in encoded])
        labels = object_array([*self.labels, *map(label_of, combinations[unseen])])
        fitted_codes = [*range(self.labels.size), *map(self._nearest_cell, fitted[unseen], are_known[unseen])]
        table = backend.put(cells.astype(code_type(labels.size)))
        return EncodedFeature(Codes(backend.take(table, index.values), labels.size), labels, np.array(fitted_codes))

    def encode_new_rows(self, columns: NewColumns, backend: Backend, reading: Reading) -> EncodedFeature:
        required = self.required_members(columns.__contains__)
        if required[0].name not in [part.name for part in self.parts]:
            return required[0].encode_new_rows(columns, backend, reading)
        encoded = {part.name: part.encode_new_rows(columns, backend, reading) for part in required}
        zeros = backend.xp.zeros(encoded[required[0].name].codes.values.size, np.int8)

        def never_set(part: Coding) -> EncodedFeature:
            return EncodedFeature(Codes(zeros, 2, set_flag_code(part) - 1), part.labels, np.arange(2))

        combined = self.combine([encoded.get(part.name) or never_set(part) for part in self.parts], backend)
        checked = [column for part in encoded.values() for column in part.checked]
        if self._is_one_hot:  # If none of the columns is set, or several are, no single column shows the fault.
            states = (combined.fitted_codes < 0) * np.int8(ValueState.UNSEEN)
            checked.append(CheckedColumn(self, combined.codes, states, combined.labels.tolist()))
        return combined._replace(checked=checked)


def _group_labeller(parts: Sequence[Coding], labels: Sequence[np.ndarray]) -> Callable[[np.ndarray], str]:
    """Return a function that labels a group's cell, as in `Paris / zip 75001`. `labels` are those of each part.

    A number, a yes or a no means nothing alone, so it follows its column's name.
    """

    def label_part(part: Coding, label: Hashable) -> str:
        is_descriptive = isinstance(label, str) and part.unit is None and label.casefold() not in ("yes", "no", OTHER)
        return str(label) if is_descriptive else f"{part.name} {label_text(label)}"

    def label_cell(cell: np.ndarray) -> str:
        named = [
            label_part(part, part_labels[code])
            for part, part_labels, code in zip(parts, labels, cell, strict=True)
            if code != ANY
        ]
        return " / ".join(named if len(named) == len(parts) else [*named, OTHER])

    return label_cell


def group_coding(name: Hashable, parts: Sequence[Coding], combinations: np.ndarray, rows: np.ndarray) -> GroupCoding:
    """Return the coding of a group. A rare combination is cut back to its longest start that is common.

    Args:
        parts: The codings of the group's columns, the most informative first. Those that no cell reaches are dropped.
        combinations: The distinct combinations of their codes, as [combination, part].
        rows: The number of rows that have each combination.
    """
    total = int(rows.sum())
    min_rows = rare_threshold(rows.size, total) if rows.size > MAX_FEW_LEVELS else 0
    cells = np.full(combinations.shape, ANY)
    for length in range(1, len(parts) + 1):
        prefixes = _number_rows(combinations[:, :length])
        is_common = NUMPY.tally(prefixes, rows)[prefixes.values] >= min_rows
        cells[is_common, length - 1] = combinations[is_common, length - 1]
    longest = max(1, int((cells != ANY).sum(axis=1).max()))
    cells, cell_of = np.unique(cells[:, :longest], axis=0, return_inverse=True)
    parts = list(parts[:longest])
    labels = object_array([*map(_group_labeller(parts, [part.labels for part in parts]), cells)])
    rows_by_cell = NUMPY.tally(Codes(cell_of.ravel(), len(cells)), rows)
    return GroupCoding(name, labels, parts=parts, cells=cells, rows=rows_by_cell)


def _common_prefix(names: Sequence[str]) -> str:
    """Return the longest prefix of all the names that ends in a separator, and leaves something of each name."""
    prefixes = [names[0][: separator.end()] for separator in _SEPARATOR.finditer(names[0]) if separator.start()]
    shared = [prefix for prefix in prefixes if all(name.startswith(prefix) and name != prefix for name in names)]
    return shared[-1] if shared else ""


def _one_hot_labeller(parts: Sequence[Coding], labels: Sequence[np.ndarray]) -> Callable[[np.ndarray], str]:
    """Return a function that labels a cell of one-hot columns by those that are set, without their common prefix."""
    names = [str(part.name) for part in parts]
    values = [name.removeprefix(_common_prefix(names)) for name in names]

    def label_cell(cell: np.ndarray) -> str:
        flags = [as_flag(part_labels[code]) for part_labels, code in zip(labels, cell, strict=True)]
        are_set = [value for value, flag in zip(values, flags, strict=True) if flag]
        if None in flags and len(are_set) != 1:
            return label_text(None)
        if are_set:
            return " + ".join(are_set)
        return f"not {' or '.join(values)}" if len(values) <= 3 else NONE_SET

    return label_cell


def one_hot_coding(parts: Sequence[Coding], with_none_set: bool, taken: Sequence[Hashable]) -> GroupCoding:
    """Return the coding that folds one-hot columns into one feature, named after their common prefix.

    Args:
        parts: The columns' codings, each with the labels 0 and 1.
        with_none_set: Whether some fitted rows have none of the columns set. Those get a level of their own.
        taken: The names that the feature must not have.
    """
    names = [str(part.name) for part in parts]
    prefix = _common_prefix(names)
    name = _PIPELINE_STEP.sub("", prefix.rstrip("_=:. -"))
    if not name or name.casefold() in _VERBS:
        name = " / ".join(names if len(names) <= 3 else [*names[:2], "…"])
    while name in taken:
        name += " (one-hot)"
    code_of_one = np.array([set_flag_code(part) for part in parts])
    cells = np.where(np.eye(len(parts) + with_none_set, len(parts), dtype=bool), code_of_one, 1 - code_of_one)
    labels = object_array([*map(_one_hot_labeller(parts, [part.labels for part in parts]), cells)])
    return GroupCoding(name, labels, parts=list(parts), cells=cells)


def one_hot_sets_by_name(names: Sequence[Hashable]) -> list[list[Hashable]]:
    """Return the sets of names that share a prefix up to a separator, as one-hot columns do, the largest first."""
    by_prefix = defaultdict(list)
    for name in names:
        text = str(name)
        for separator in _SEPARATOR.finditer(text):
            if separator.start() and separator.end() < len(text):
                by_prefix[text[: separator.start()]].append(name)
    # Beside job_type_a and job_type_b, the other names that start with job may be a set too.
    remainders = []
    for prefix, family in by_prefix.items():
        inner = [
            other
            for longer, other in by_prefix.items()
            if len(other) > 1 and longer.startswith(prefix) and other != family
        ]
        if len(family) > 3:
            remainders.append([name for name in family if not any(name in other for other in inner)])
    families = dict.fromkeys(tuple(family) for family in [*by_prefix.values(), *remainders] if len(family) > 1)
    return [list(family) for family in sorted(families, key=len, reverse=True)]


def one_hot_sets_by_count(names: Sequence[Hashable], ones: Sequence[int], rows: int) -> Iterator[list[Hashable]]:
    """Yield the runs of adjacent 0/1 columns whose 1s add up to the number of rows, as those of one-hot columns do.

    `ones` is the number of rows in which each column is 1.
    """
    ends = {total: position for position, total in enumerate(itertools.accumulate(ones, initial=0))}
    for total, start in ends.items():
        if total + rows in ends:
            yield list(names[start : ends[total + rows]])
