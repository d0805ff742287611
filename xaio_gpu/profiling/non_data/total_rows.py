"""Finds a table's totals, by their sums and never by their words.

A total's numbers are the sums of all other rows, or of the rows above it back to the start or to an earlier total.
It also has a gap or a label that no real row has.

Small numbers add up by chance too, as 1, 2, 3 and 6 do. So one of a table's totals must have a number that no real row
has. Unless that total is of all other rows, the number must be the largest in its column. And where most rows have a
label of their own, such as an id, a total's is no sign: then its sums must be ones that chance would seldom hit.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...backends import Hardware
from ...tables.row_positions import Partitions, as_text
from .row_sums import (
    FIRST_ROWS,
    MIN_TERMS,
    ROUNDING,
    PartitionSums,
    RunningSums,
    TotalRows,
    are_long,
    are_sums,
    matching,
    rows_of_numbers,
    scan,
    steps_of,
    summarise,
)


def _stand_out(labels: list[str], of_real_rows: list[str]) -> list[bool]:
    """Return which of the totals' cells in a column are more than a name among names."""
    real_ones_repeat = 2 * len(set(of_real_rows)) <= len(of_real_rows)
    counts = Counter(labels)
    return [real_ones_repeat or not label or counts[label] > 1 for label in labels]


class TotalFinder:
    """Looks through one table, or through one part of a file that goes by.

    Args:
        parts: The table, with the columns `names`, whose numbers must be sums.
        labelled: Gives the table with the columns in which a total may have its gap or its label, and their names.
        running: The rows above it, in a file's earlier parts. None if it is a whole table.
    """

    def __init__(
        self,
        parts: Partitions,
        names: Sequence[Hashable],
        labelled: Callable[[], tuple[Partitions, Sequence[Hashable]]],
        hardware: Hardware,
        running: RunningSums | None,
    ) -> None:
        self._parts = parts
        self._names = names
        self._labelled = labelled
        self._running = running or RunningSums.at_start(len(names))
        is_whole = running is None and parts.count == 1
        self._summaries: Sequence[PartitionSums] = parts.on_each(partial(summarise, names, hardware, is_whole))
        self._largest = np.max([summary.largest for summary in self._summaries], axis=0)

    @property
    def has_numbers(self) -> bool:
        """Whether any column holds one that is not 0."""
        return bool(self._largest.any())

    def _of_rows_above(self, real: list[int]) -> tuple[TotalRows, RunningSums]:
        found: TotalRows = {}
        running = self._running
        for number, (summary, start) in enumerate(zip(self._summaries, self._parts.starts.tolist(), strict=False)):
            at_end = running.above + np.array([summary.sums, summary.terms])
            if not running.is_beyond(summary):
                of_the_part = partial(scan, self._names, summary, running, np.array(real) - start)
                in_part, running = self._parts.on_one(number, of_the_part)
                for position, row in in_part.items():
                    found[start + position] = row
                    at_end -= np.array([np.nan_to_num(row), np.nan_to_num(row) != 0])
            if running.is_beyond(summary):
                running = replace(running, above=at_end, peak=np.maximum(running.peak, summary.largest))
        return found, running

    def _of_all_other_rows(self) -> TotalRows:
        sums, terms = self._running.above + np.sum([[one.sums, one.terms] for one in self._summaries], axis=0)
        filled = [summary for summary in self._summaries if summary.largest.any()]
        likely = [self._largest, np.abs(filled[0].first), np.abs(filled[-1].last)]
        if not (np.isclose(likely, np.abs(sums / 2), ROUNDING, 0) & (sums != 0) & (terms > MIN_TERMS)).any():
            return {}
        found: TotalRows = {}
        for number, (summary, start) in enumerate(zip(self._summaries, self._parts.starts.tolist(), strict=False)):
            in_part = self._parts.on_one(
                number, partial(matching, self._names, summary, np.array([sums / 2, terms - 1]))
            )
            found |= {start + position: row for position, row in in_part.items()}
        return found

    def _first_unproved(self, found: TotalRows, may_prove: np.ndarray) -> int | None:
        """Return the place of a row that is no total after all. `may_prove` is [row, column], of their numbers."""
        positions = np.array(list(found))
        if not may_prove.any():
            return int(positions[0])
        parts, columns = self._labelled()
        cells = parts.cells(columns, positions)
        in_table = parts.count_alike(cells)
        is_own = {}  # by column: whether no real row has each cell
        for name, values in cells.items():
            texts = as_text(values)
            own = Counter(texts)
            is_own[name] = np.array([in_table[name, text] == own[text] for text in texts])
        if not (may_prove & np.array([is_own[name] for name in self._names]).T).any():
            return int(positions[0])
        is_number = dict(zip(self._names, ~np.isnan(list(found.values())).T, strict=True))
        marks = {name: own & ~is_number.get(name, np.False_) for name, own in is_own.items()}
        is_marked = np.any(list(marks.values()), axis=0)
        if not is_marked.all():
            return int(positions[is_marked.argmin()])
        real = parts.cells(columns, np.setdiff1d(np.arange(min(FIRST_ROWS, parts.starts[-1])), positions))
        stands_out = any((marks[name] & _stand_out(as_text(cells[name]), as_text(real[name]))).any() for name in marks)
        return None if stands_out or self._are_beyond_chance(found) else int(positions[0])

    def _are_beyond_chance(self, found: TotalRows) -> bool:
        number = next(number for number, summary in enumerate(self._summaries) if summary.largest.any())
        head = partial(rows_of_numbers, self._names, self._summaries[number], span=slice(FIRST_ROWS))
        return bool(are_long(np.array([*found.values()]), steps_of(self._parts.on_one(number, head))).any())

    def _first_doubtful(self, found: TotalRows, running: RunningSums) -> int | None:
        """Return the place of one of these sums of the rows above them that is no total after all."""
        if not found:
            return None
        last = max(found)
        if not are_sums(found[last], running.starts[-1] - running.starts[:-1], self._largest).any():
            return last
        return self._first_unproved(found, np.abs([*found.values()]) == self._largest)

    def find(self) -> tuple[list[int], RunningSums]:
        """Return the places of the totals, and the state for the file's next part."""
        if not self.has_numbers:
            return [], self._running
        real: list[int] = []
        with np.errstate(all="ignore"):
            while True:
                found, running = self._of_rows_above(real)
                if (doubtful := self._first_doubtful(found, running)) is None:
                    break
                real.append(doubtful)
            if not found and len(lone := self._of_all_other_rows()) == 1:
                found = lone if self._first_unproved(lone, ~np.isnan([*lone.values()])) is None else {}
        return list(found), running
