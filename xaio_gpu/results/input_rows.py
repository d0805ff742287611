"""What an explanation keeps of the table that its new rows came in."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ..backends import Backend
from ..backends.arrays import Codes
from ..backends.kept import KeptArray
from ..encoding.codebook import Coding
from ..encoding.roles import find_column_loosely
from ..tables.column_forms import CodedColumn, object_array
from ..tables.row_positions import with_printable_times
from ..tables.table import Table
from ..text.labels import MISSING, amount_text
from ..text.spelling import tidy


class RowStates(NamedTuple):
    """The ValueState of each row in one column."""

    coding: Coding
    states: KeptArray  # int8 [row]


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
    states: Sequence[RowStates]  # only of the columns that have any flagged row
    lost_id: Hashable | None  # the fit's id column, if the table lacks it
    fitted_codes: list[np.ndarray]  # per feature, [code]: the fitted code that it counts as, or −1
    positions: np.ndarray | None = None  # the rows' positions in the table, or None for the whole table

    def __getstate__(self) -> dict[str, object]:
        """Return a state that holds only the quotable columns, and nothing on a GPU."""
        return {
            **vars(self),
            "table": Table({name: self._values_of(name) for name in self.quotable}),
            "positions": None,
        }

    def take(self, positions: np.ndarray) -> "InputRows":
        """Return the rows at these positions."""
        states = [RowStates(coding, KeptArray(by_row.host()[positions])) for coding, by_row in self.states]
        in_table = positions if self.positions is None else self.positions[positions]
        return replace(self, states=states, positions=in_table)

    def find(self, name: Hashable) -> Hashable | None:
        """Return the table's name for a column, in whichever letter case, or None if it has no such column."""
        return find_column_loosely(name, self.table.names)

    def _values_of(self, name: Hashable) -> pd.Series:
        column = self.table.host_column(name)
        return (column if self.positions is None else column.take(self.positions)).reset_index(drop=True)

    def _name_in_table(self, name: Hashable, role: str) -> Hashable:
        in_table = self.find(name)
        if in_table is None:
            in_table = name
        self.table.check_columns([in_table], role)
        return in_table

    def column(self, name: Hashable, role: str) -> pd.Series:
        """Return any column as it came. `role` describes it in the ValueError if there is no such column."""
        return self._values_of(self._name_in_table(name, role))

    def coded_column(self, name: Hashable, role: str, backend: Backend) -> CodedColumn:
        """Return `column` as codes of its distinct values, on a back end."""
        name = self._name_in_table(name, role)
        if backend.xp is np or self.positions is not None or not self.table.has_on_device([name]):
            codes, distinct = pd.factorize(self._values_of(name))
            return CodedColumn(Codes(backend.put(codes), len(distinct) + 1, -1), distinct)
        column = self.table.read(name, backend)
        if isinstance(column, CodedColumn):
            return column
        codes, numbers = column.as_codes(backend)
        recoded = backend.recode(codes, np.roll(np.arange(numbers.size + 1), -1)[: codes.size])
        return CodedColumn(recoded._replace(size=numbers.size + 1), numbers)

    def raw_values(self, coding: Coding, rows: np.ndarray) -> np.ndarray:
        """Return a feature's values in these rows as text, as they were before binning or pooling.

        The values of a group's columns are joined by " / ".
        """
        positions = rows if self.positions is None else self.positions[rows]
        first, *others = (
            as_texts(self.table.host_column(self.features[part.name]).take(positions)) for part in coding.members
        )
        return sum((" / " + texts for texts in others), first)
