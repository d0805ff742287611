"""Which column plays which part, checked before any data is read."""

import numbers
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from .features import DEFAULT_BINS, Treatment
from .table import Table

Names = Hashable | Iterable[Hashable]


@dataclass(frozen=True)
class Roles:
    """The user's wishes for the columns."""

    features: dict[Hashable, Treatment]  # the candidates
    named: set[Hashable]  # the candidates that the user asked for by name
    forced: list[Hashable]
    targets: list[Hashable]
    id: Hashable | None
    listed: bool  # whether the user gave the list of features


def _listed(names: Names | None) -> list[Hashable]:
    if names is None:
        return []
    if hasattr(names, "tolist"):
        names = names.tolist()
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def _treatment(wish: Any, column: Hashable | None) -> Treatment:
    if wish is None:
        return Treatment()
    if wish is False:
        return Treatment(untouched=True)
    if isinstance(wish, numbers.Integral) and 2 <= int(wish) <= 1000:
        return Treatment(int(wish), forced=column is not None)
    if column is None:
        raise ValueError(
            f"bins is {wish!r}. Give a count from 2 to 1000 ({DEFAULT_BINS} by default), False, or a dict."
        )
    if isinstance(wish, Iterable) and not isinstance(wish, str):
        return Treatment(forced=True, edges=list(wish))
    raise ValueError(f"bins[{column!r}] is {wish!r}. Give a count from 2 to 1000, a list of edges, or False.")


def assign_roles(
    table: Table,
    features: Names | None,
    targets: Names | None,
    id_col: Hashable | None,
    forced: Names | None,
    bins: Any,
) -> Roles:
    """Raise ValueError for any name or wish that does not fit the table."""
    target_names, forced_names = _listed(targets), _listed(forced)
    if not target_names:
        raise ValueError(
            "No target is given. The second argument is the features: name it, as in fit(df, target_cols='churn')."
        )
    table.check(target_names, "target")
    table.check(forced_names, "always_include")
    if id_col is None and "id" in table.names and "id" not in target_names:
        id_col = "id"
    if id_col is not None:
        table.check([id_col], "id")

    named = _listed(features)
    candidates = [name for name in table.names if name not in (*target_names, id_col)] if features is None else named
    candidates = candidates + [name for name in forced_names if name not in candidates]
    table.check(candidates, "feature")
    if not candidates:
        reason = "The table has no column but the target and the id" if features is None else "feature_cols is empty"
        raise ValueError(f"{reason}. Give at least one feature.")
    for name in target_names:
        if name in candidates:
            raise ValueError(f"Column {name!r} is both a feature and a target. Remove it from the features.")

    if isinstance(bins, Mapping):
        table.check([name for name in bins if name is not None], "bins")
        usual = _treatment(bins.get(None), None)
        wishes = {name: _treatment(bins[name], name) if name in bins else usual for name in candidates}
    else:
        wishes = dict.fromkeys(candidates, _treatment(bins, None))
    return Roles(wishes, {*named, *forced_names}, forced_names, target_names, id_col, features is not None)
