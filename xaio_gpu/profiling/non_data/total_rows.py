"""The search for a table's totals, which goes by their sums and never by words such as "Total".

A total's numbers are the sums of all other rows, or of the rows above it back to the top or to an earlier total. It
also has an empty cell or a label that no data row has. So a mean, a subtotal above its rows, and a subtotal of one row
all count as data.

Small numbers also add up by chance, as 1, 2, 3 and 6 do. So at least one of a table's totals must have a number that no
data row has. Unless that total is of all other rows, the number must be the largest in its column. Where most rows have
a unique label, such as an id, a total's unique label proves nothing. Its sums must then be long enough that chance
would seldom hit them.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ...backends import Hardware
from ...tables.row_positions import Partitions, stripped_texts
from .row_sums import (
    FIRST_ROWS,
    MIN_TERMS,
    SUM_RTOL,
    PartitionSums,
    RunningSums,
    TotalRows,
    are_long,
    are_sums,
    column_steps,
    rows_equal_to,
    rows_of_numbers,
    scan_for_totals,
    summarise,
)


def _stand_out(labels: list[str], data_labels: list[str]) -> list[bool]:
    """Return whether each total's label in one column is evidence, and not just one more unique name among names.

    It is if the data rows' labels mostly repeat, if it is empty, or if several totals share it.
    """
    data_labels_repeat = 2 * len(set(data_labels)) <= len(data_labels)
    counts = Counter(labels)
    return [data_labels_repeat or not label or counts[label] > 1 for label in labels]


class TotalFinder:
    """A search for the totals in one table, or in one chunk of a file.

    Args:
        parts: The table's partitions, with the columns `names`.
        names: The columns in which a total's numbers must be sums.
        open_with_labels: Returns the partitions with every column in which a total may have its label or an empty cell,
            and the names of those columns.
        running: The state of the scan after a file's earlier chunks, or None for a whole table.
    """

    def __init__(
        self,
        parts: Partitions,
        names: Sequence[Hashable],
        open_with_labels: Callable[[], tuple[Partitions, Sequence[Hashable]]],
        hardware: Hardware,
        running: RunningSums | None,
    ) -> None:
        self._parts = parts
        self._names = names
        self._open_with_labels = open_with_labels
        self._running = running or RunningSums.at_start(len(names))
        is_whole_table = running is None and parts.count == 1
        summaries = parts.on_each(partial(summarise, names, hardware, is_whole_table))
        self._is_ruled_out = summaries[0] is None
        self._summaries: Sequence[PartitionSums] = [] if self._is_ruled_out else summaries
        self._largest = np.max([np.zeros(len(names)), *(summary.largest for summary in self._summaries)], axis=0)

    @property
    def has_numbers(self) -> bool:
        """Whether any column holds a number other than 0."""
        return self._is_ruled_out or bool(self._largest.any())

    def _sums_of_rows_above(self, known_data: list[int]) -> tuple[TotalRows, RunningSums]:
        """Return the rows that are sums of the rows above them, other than `known_data`, and the state at the end."""
        totals: TotalRows = {}
        running = self._running
        for number, (summary, start) in enumerate(zip(self._summaries, self._parts.starts.tolist(), strict=False)):
            at_end = running.above + np.array([summary.sums, summary.terms])
            if not running.rules_out(summary):
                scan = partial(scan_for_totals, self._names, summary, running, np.array(known_data) - start)
                in_part, running = self._parts.on_one(number, scan)
                for position, row in in_part.items():
                    totals[start + position] = row
                    at_end -= np.array([np.nan_to_num(row), np.nan_to_num(row) != 0])
            if running.rules_out(summary):
                running = replace(running, above=at_end, peak=np.maximum(running.peak, summary.largest))
        return totals, running

    def _sums_of_all_other_rows(self) -> TotalRows:
        """Return the rows that are the sum of all other rows, and so are half the sum of the table.

        The rows are only searched if some column's largest, first or last number is such a half.
        """
        sums, terms = self._running.above + np.sum(
            [[summary.sums, summary.terms] for summary in self._summaries], axis=0
        )
        filled = [summary for summary in self._summaries if summary.largest.any()]
        likely = [self._largest, np.abs(filled[0].first), np.abs(filled[-1].last)]
        is_half = np.isclose(likely, np.abs(sums / 2), SUM_RTOL, 0) & np.isfinite(sums)
        if not (is_half & (sums != 0) & (terms > MIN_TERMS)).any():
            return {}
        other_rows = np.array([sums / 2, terms - 1])
        totals: TotalRows = {}
        for number, (summary, start) in enumerate(zip(self._summaries, self._parts.starts.tolist(), strict=False)):
            in_part = self._parts.on_one(number, partial(rows_equal_to, self._names, summary, other_rows))
            totals |= {start + position: row for position, row in in_part.items()}
        return totals

    def _first_unproved(self, totals: TotalRows, may_prove: np.ndarray) -> int | None:
        """Return the position of a candidate whose cells do not prove it a total, or None if all are proved.

        `may_prove` is a mask [candidate, column] of the numbers that count as proof if no data row has them.
        """
        positions = np.array(list(totals))
        if not may_prove.any():
            return int(positions[0])
        parts, columns = self._open_with_labels()
        cells = parts.cells(columns, positions)
        in_table = parts.count_matching(cells)
        is_exclusive = {}  # by column: whether no data row has each candidate's cell
        for name, values in cells.items():
            texts = stripped_texts(values)
            in_totals = Counter(texts)
            is_exclusive[name] = np.array([in_table[name, text] == in_totals[text] for text in texts])
        if not (may_prove & np.array([is_exclusive[name] for name in self._names]).T).any():
            return int(positions[0])
        is_number = dict(zip(self._names, ~np.isnan(list(totals.values())).T, strict=True))
        is_label = {name: exclusive & ~is_number.get(name, np.False_) for name, exclusive in is_exclusive.items()}
        has_label = np.any(list(is_label.values()), axis=0)
        if not has_label.all():
            return int(positions[has_label.argmin()])
        data_cells = parts.cells(columns, np.setdiff1d(np.arange(min(FIRST_ROWS, parts.starts[-1])), positions))
        stands_out = any(
            (is_label[name] & _stand_out(stripped_texts(cells[name]), stripped_texts(data_cells[name]))).any()
            for name in is_label
        )
        return None if stands_out or self._are_beyond_chance(totals) else int(positions[0])

    def _are_beyond_chance(self, totals: TotalRows) -> bool:
        """Return whether any of these totals is long, given the steps of the table's first numbers."""
        number = next(number for number, summary in enumerate(self._summaries) if summary.largest.any())
        head = partial(rows_of_numbers, self._names, self._summaries[number], span=slice(FIRST_ROWS))
        return bool(are_long(np.array([*totals.values()]), column_steps(self._parts.on_one(number, head))).any())

    def _false_total(self, totals: TotalRows, running: RunningSums) -> int | None:
        """Return the position of one of these sums of the rows above that is data after all, or None.

        The last must add up with the full MIN_TERMS, which confirms any subtotals of two rows before it.
        """
        if not totals:
            return None
        last = max(totals)
        if not are_sums(totals[last], running.starts[-1] - running.starts[:-1], self._largest).any():
            return last
        return self._first_unproved(totals, np.abs([*totals.values()]) == self._largest)

    def find(self) -> tuple[list[int], RunningSums]:
        """Return the positions of the totals, and the state of the scan for a file's next chunk."""
        if not self._largest.any():
            return [], self._running
        known_data: list[int] = []
        with np.errstate(all="ignore"):
            while True:
                totals, running = self._sums_of_rows_above(known_data)
                if (false_total := self._false_total(totals, running)) is None:
                    break
                known_data.append(false_total)
            if not totals:
                grand = self._sums_of_all_other_rows()
                if len(grand) == 1 and self._first_unproved(grand, ~np.isnan([*grand.values()])) is None:
                    totals = grand
        return list(totals), running
