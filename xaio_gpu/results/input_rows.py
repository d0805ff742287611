"""What an explanation keeps of the table that its new rows came in."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ..encoding.codebook import Coding
from ..encoding.roles import find_in_any_case
from ..tables.columns import objects
from ..tables.row_positions import printable
from ..tables.table import Table
from ..text.labels import MISSING, show
from ..text.spelling import tidy


class RowStates(NamedTuple):
    """What one column's values are to the fit."""

    coding: Coding
    states: np.ndarray  # [row]


def _as_text(value: object) -> str:
    if isinstance(value, float):
        return show(float(value), "number")
    return tidy(str(value)).removesuffix(" 00:00:00") or MISSING


def as_texts(values: pd.Series) -> np.ndarray:
    """Each value as a person would write it."""
    if isinstance(values.dtype, np.dtype) and values.dtype.char in "bBhHiIlLqQfd" and values.dtype.isnative:
        numbers = values.to_numpy()
        if numbers.dtype == np.float64:  # 0.6 rather than 0.6000000000000001
            is_everyday = (np.abs(numbers) > 1e-3) & (np.abs(numbers) < 1e6)
            numbers = np.where(is_everyday, numbers.clip(-1e6, 1e6).round(9), numbers)
        spelled = pa.array(numbers, from_pandas=True).cast(pa.string())
        return spelled.fill_null(MISSING).to_numpy(zero_copy_only=False)
    which, distinct = pd.factorize(printable(values))
    return objects([*map(_as_text, distinct.tolist()), MISSING])[which]


@dataclass(frozen=True)
class InputRows:
    """The table, and what was odd about its rows."""

    table: Table  # with its own copy of each column whose codes do not tell its values
    features: dict[Hashable, Hashable]  # each explained column's name there, by that in the fit
    blurred: list[Hashable]  # the names there of those columns
    states: list[RowStates]  # of the columns that have any to flag
    lost_id: Hashable | None  # the fit's id column, if the table lacks it
    positions: np.ndarray | None = None  # of these rows in the table, unless they are all of it
    as_fitted: np.ndarray | None = None  # if they are, [pattern, feature]: the fitted code that each counts as, or −1

    @classmethod
    def of(
        cls,
        table: Table,
        features: dict[Hashable, Hashable],
        codebook: Sequence[Coding],
        states: list[RowStates],
        lost_id: Hashable | None,
        idle: Collection[Hashable],
    ) -> "InputRows":
        """Of a whole table. The `idle` features are never quoted."""
        blurred = [
            features[part.name] for one in codebook if one.blurs and one.name not in idle for part in one.members
        ]
        return cls(table.with_copies(blurred), features, blurred, states, lost_id)

    def __getstate__(self) -> dict[str, object]:
        """A pickle holds no column that is not explained, and nothing on a device."""
        return {
            **vars(self),
            "table": Table({name: self._whole(name) for name in self.blurred}),
            "positions": None,
            "as_fitted": None,
        }

    def take(self, positions: np.ndarray) -> "InputRows":
        """That of some of the rows."""
        states = [RowStates(coding, by_row[positions]) for coding, by_row in self.states]
        in_table = positions if self.positions is None else self.positions[positions]
        return replace(self, states=states, positions=in_table, as_fitted=None)

    def find(self, name: Hashable) -> Hashable | None:
        """What the table calls a column."""
        return find_in_any_case(name, self.table.names)

    def _whole(self, name: Hashable) -> pd.Series:
        column = self.table.on_host(name)
        return (column if self.positions is None else column.take(self.positions)).reset_index(drop=True)

    def column(self, name: Hashable, role: str) -> pd.Series:
        """A copy of any column, as it came. Raises ValueError if there is none of that name."""
        found = self.find(name)
        found = name if found is None else found
        self.table.check([found], role)
        return self._whole(found).copy()

    def own_values(self, coding: Coding, rows: np.ndarray) -> np.ndarray:
        """A feature's values in these rows, as text, before they were binned or pooled."""
        positions = rows if self.positions is None else self.positions[rows]
        first, *others = (
            as_texts(self.table.on_host(self.features[part.name]).take(positions)) for part in coding.members
        )
        return sum((" / " + texts for texts in others), first)
