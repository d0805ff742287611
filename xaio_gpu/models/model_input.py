"""The user's rows, split into what the model takes and what an explanation may quote."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..common.errors import Option, OptionError
from ..tables.libraries import library
from ..tables.table import Table
from .aliases import Model, ModelInput
from .inspection import checked_names, input_names, match_names, unwrap
from .model_rows import is_sparse, numbers_of, on_host, own_copy


def _as_frame(model: Model, X: ModelInput) -> ModelInput:
    """Return a dict of columns, or one row as a dict or a Series, as a pandas frame. Leave other rows alone."""
    if not isinstance(X, Mapping | pd.Series):
        return X
    fitted = input_names(unwrap(model))
    if isinstance(X, pd.Series) and (fitted is None or None in match_names(list(X.index), fitted)):
        return X  # It is a column, which a table's own message refuses.
    table = Table.from_new_rows(X)
    meant = [name for name in match_names(table.names, fitted or []) if name is not None]
    columns = {name: table.host_column(name) for name in dict.fromkeys([*meant, *table.names])}  # the model's order
    values = {name: column.array if column.notna().any() else np.nan for name, column in columns.items()}  # not None
    return pd.DataFrame(values, index=table.ids(None))


def _without_other_columns(model: Model, X: ModelInput) -> ModelInput:
    """Return a frame without the columns that a model with names was not fitted on, if it has all the others."""
    fitted = input_names(unwrap(model)) if hasattr(X, "columns") else None
    if fitted is None or len(names := Table(X).names) <= len(fitted) or None in (meant := match_names(names, fitted)):
        return X
    kept = [name for name in names if name in meant]
    return X.select(kept) if library(X) == "pyarrow" else X[kept]


@dataclass(frozen=True)
class CheckedInput:
    """A copy of some rows that suit a model."""

    whole: ModelInput  # with any further columns, such as ids and decisions
    X: ModelInput  # the model's own columns
    names: list[Hashable]  # of those

    @classmethod
    def of(
        cls, model: Model, X: ModelInput, role: str = "X", feature_names: Sequence[Hashable] | None = None
    ) -> "CheckedInput":
        """Copy and check some rows. `role` is the argument that they came in."""
        if np.isscalar(X):
            raise OptionError(Option(role), f" is {X!r}. Give the rows themselves, as the model takes them.")
        given = _as_frame(model, X)
        needed = _without_other_columns(model, given)
        names = checked_names(model, needed, role)
        whole = own_copy(given)
        if feature_names is not None and not hasattr(whole, "columns"):
            if len(feature_names) != len(names) or len(set(feature_names)) != len(names):
                problem = f" has {len(set(feature_names)):,} different names, and {role} has {len(names):,} columns."
                raise OptionError(Option("feature_names"), f"{problem} Give each column its own.")
            names = list(feature_names)
        return cls(whole, whole if needed is given else own_copy(needed), names)

    def table(self, columns: Sequence[int]) -> Table:
        """Return the rows as a table. Unless they are a frame, it has only these columns."""
        if hasattr(self.whole, "columns"):
            return Table(self.whole)
        ascending = np.sort(columns)
        lines = numbers_of(self.X, ascending, np.float64) if is_sparse(self.X) else on_host(self.X).T[ascending]
        return Table({self.names[column]: line for column, line in zip(ascending, lines, strict=True)})
