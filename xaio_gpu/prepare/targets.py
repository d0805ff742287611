"""Target columns as numbers between 0 and 1."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..backends import Backend
from ..backends.arrays import Array, Codes, code_type, on_device, to_host
from .table import Column, Table


@dataclass(frozen=True)
class Targets:
    """The target: one column per class. The arrays are copies, so the caller may change the table after the fit."""

    names: list[Hashable]
    columns: list[Array]  # all int8 if every value is 0 or 1, else all float64
    winner: Codes
    mirrored: bool  # two classes that add up to 1, so that the second needs no solve of its own

    @property
    def binary(self) -> bool:
        """Whether every value is 0 or 1."""
        return bool(self.columns[0].dtype == np.int8)

    @property
    def solved(self) -> list[Array]:
        """The columns that need a solve."""
        return self.columns[:1] if self.mirrored else self.columns

    @property
    def bits(self) -> int:
        """The fixed point's fraction bits: as many as leave the sum of all rows exact in a float64."""
        return 0 if self.binary else 53 - self.winner.values.size.bit_length()

    def fixed(self, target: int, backend: Backend) -> Array:
        """One column in fixed point."""
        column = self.columns[target]
        return column if self.binary else backend.xp.rint(column * 2.0**self.bits).astype(np.int64)


def _read_class(name: Hashable, column: Column, backend: Backend) -> Array:
    remedy = "Give one column per class, holding 0/1 or probabilities."
    if not on_device(column):
        if not (isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"):
            numbers = pd.to_numeric(column.astype(object), errors="coerce")
            if (wrong := numbers.isna() & column.notna()).any():
                raise ValueError(f"Target column {name!r} holds {column[wrong].iloc[0]!r}. {remedy}")
            column = numbers.astype(np.float64)
        column = column.to_numpy()
    values = backend.put(column)
    low, high = float(values.min()), float(values.max())
    if not 0 <= low <= high <= 1:
        wrong = to_host(values[~((values >= 0) & (values <= 1))][:1])[0]
        raise ValueError(f"Target column {name!r} holds {wrong}. {remedy}")
    whole = values.astype(np.int8)
    return whole if values.dtype.kind != "f" or bool((whole == values).all()) else values.astype(np.float64)


def read_targets(table: Table, names: Sequence[Hashable], backend: Backend) -> Targets:
    """Check and copy the target columns, and find each row's winner."""
    if len(names) < 2:
        raise ValueError(f"target_cols is {list(names)}. Give one column per class, and at least two.")
    xp = backend.xp
    columns = [_read_class(name, table[name], backend) for name in names]
    if any(column.dtype != np.int8 for column in columns):
        columns = [column.astype(np.float64, copy=False) for column in columns]

    best, winner = columns[0], (columns[1] > columns[0]).astype(code_type(len(names)))
    for target in range(2, len(names)):
        best = xp.maximum(best, columns[target - 1])
        winner = xp.maximum(winner, (columns[target] > best).astype(winner.dtype) * target)
    mirrored = len(names) == 2 and float(xp.abs(columns[0] + columns[1] - 1).max()) <= 2.0**-50
    return Targets(list(names), columns, Codes(winner, len(names)), mirrored)
