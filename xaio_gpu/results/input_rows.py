"""What an explanation keeps of the table that its new rows came in."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ..encoding.codebook import Coding
from ..encoding.roles import find_column_loosely
from ..tables.column_forms import object_array
from ..tables.row_positions import with_printable_times
from ..tables.table import Table
from ..text.labels import MISSING, amount_text
from ..text.spelling import tidy


class RowStates(NamedTuple):
    """The ValueState of each row in one column."""

    coding: Coding
    states: np.ndarray  # [row]


def _as_text(value: object) -> str:
    if isinstance(value, float):
        return amount_text(float(value), "number")
    return tidy(str(value)).removesuffix(" 00:00:00") or MISSING


def as_texts(values: pd.Series) -> np.ndarray:
    """Return each value as a person would write it, in an object array."""
    if isinstance(values.dtype, np.dtype) and values.dtype.char in "bBhHiIlLqQfd" and values.dtype.isnative:
        numbers = values.to_numpy()
        if numbers.dtype == np.float64:  # 0.6 rather than 0.6000000000000001
            is_everyday = (np.abs(numbers) > 1e-3) & (np.abs(numbers) < 1e6)
            numbers = np.where(is_everyday, numbers.clip(-1e6, 1e6).round(9), numbers)
        spelled = pa.array(numbers, from_pandas=True).cast(pa.string())
        return spelled.fill_null(MISSING).to_numpy(zero_copy_only=False)
    codes, distinct = pd.factorize(with_printable_times(values))
    return object_array([*map(_as_text, distinct.tolist()), MISSING])[codes]


@dataclass(frozen=True)
class InputRows:
    """The table that some new rows came in, and the flags of its values. Reason codes quote from it."""

    table: Table  # has its own copy of each column in `quotable`
    features: dict[Hashable, Hashable]  # each explained column's name in the table, by its name in the fit
    quotable: list[Hashable]  # the table's names for the columns whose codes do not tell their values
    states: list[RowStates]  # only of the columns that have any flagged row
    lost_id: Hashable | None  # the fit's id column, if the table lacks it
    positions: np.ndarray | None = None  # the rows' positions in the table, or None for the whole table
    # only for the whole table, [pattern, feature]: the fitted code that each value counts as, or −1
    as_fitted: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        table: Table,
        features: dict[Hashable, Hashable],
        codebook: Sequence[Coding],
        states: list[RowStates],
        lost_id: Hashable | None,
        unused: Collection[Hashable],
    ) -> "InputRows":
        """Return the input rows of a whole table. The `unused` features are never quoted, so they are not copied."""
        quotable = [
            features[member.name]
            for coding in codebook
            if coding.merges_values and coding.name not in unused
            for member in coding.members
        ]
        return cls(table.with_copies(quotable), features, quotable, states, lost_id)

    def __getstate__(self) -> dict[str, object]:
        """Return a state that holds only the quotable columns, and nothing on a GPU."""
        return {
            **vars(self),
            "table": Table({name: self._values_of(name) for name in self.quotable}),
            "positions": None,
            "as_fitted": None,
        }

    def take(self, positions: np.ndarray) -> "InputRows":
        """Return the rows at these positions."""
        states = [RowStates(coding, by_row[positions]) for coding, by_row in self.states]
        in_table = positions if self.positions is None else self.positions[positions]
        return replace(self, states=states, positions=in_table, as_fitted=None)

    def find(self, name: Hashable) -> Hashable | None:
        """Return the table's name for a column, in whichever letter case, or None if it has no such column."""
        return find_column_loosely(name, self.table.names)

    def _values_of(self, name: Hashable) -> pd.Series:
        column = self.table.host_column(name)
        return (column if self.positions is None else column.take(self.positions)).reset_index(drop=True)

    def column(self, name: Hashable, role: str) -> pd.Series:
        """Return a copy of any column as it came. `role` describes it in the ValueError if there is no such column."""
        in_table = self.find(name)
        if in_table is None:
            in_table = name
        self.table.check_columns([in_table], role)
        return self._values_of(in_table).copy()

    def raw_values(self, coding: Coding, rows: np.ndarray) -> np.ndarray:
        """Return a feature's values in these rows as text, as they were before binning or pooling.

        The values of a group's columns are joined by " / ".
        """
        positions = rows if self.positions is None else self.positions[rows]
        first, *others = (
            as_texts(self.table.host_column(self.features[part.name]).take(positions)) for part in coding.members
        )
        return sum((" / " + texts for texts in others), first)
