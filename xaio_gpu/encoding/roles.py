"""Which column plays which part, checked before any data is read."""

import numbers
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ..tables.table import Table
from ..text.labels import loose_key, stand_in_position
from ..text.spelling import Spelling, SpellingOption
from .features import ColumnOptions

Names = Hashable | Iterable[Hashable]
BinOption = int | Literal[False] | Iterable[object] | None
Bins = int | Literal[False] | Mapping[Hashable, BinOption] | None
Groups = Mapping[Hashable, Names] | None

USUAL_ID = "id"


@dataclass(frozen=True)
class Roles:
    """The user's wishes for the columns."""

    features: dict[Hashable, ColumnOptions]  # the candidates
    named: set[Hashable]  # the candidates that the user asked for by name
    forced: list[Hashable]  # columns, or groups
    groups: dict[Hashable, list[Hashable]]
    targets: list[Hashable]
    id: Hashable | None
    count: Hashable | None
    weight: Hashable | None
    listed: bool  # whether the user gave the list of features
    spelling: Spelling  # of their text

    @property
    def beside(self) -> list[Hashable]:
        """The id, the count and the weight, as far as there are any."""
        return [name for name in (self.id, self.count, self.weight) if name is not None]

    @property
    def columns(self) -> set[Hashable]:
        """All that have a part."""
        return {*self.features, *self.targets, *self.beside} - {None}

    @property
    def candidates(self) -> int:
        """How many there are, with each group counted once."""
        return len(self.features) - sum(len(columns) - 1 for columns in self.groups.values())


def find_column(name: Hashable, names: Sequence[Hashable], key: Callable[[Hashable], str] = str) -> Hashable | None:
    """The column of that name or, since a file's header turns every name into text, the first with its key."""
    return name if name in names else next((known for known in names if key(known) == key(name)), None)


def find_in_any_case(name: Hashable, names: Sequence[Hashable], others: Sequence[Hashable] = ()) -> Hashable | None:
    """As `find_column`, or else the only one that differs just in case and padding and is none of the `others`."""
    found = find_column(name, names)
    if found is not None:
        return found
    alike = [known for known in names if loose_key(known) == loose_key(name) and known not in others]
    position = stand_in_position(name)
    if not alike and position is not None:  # pandas has other names for the nameless columns of a file.
        alike = [known for known in names if known == position or stand_in_position(known) == position]
    return alike[0] if len(alike) == 1 else None


def find_id(
    names: Sequence[Hashable], chosen: Hashable | None, taken: Sequence[Hashable], key: Callable[[Hashable], str] = str
) -> Hashable | None:
    """The column that names the rows: the chosen one, or else `id` unless that has another part. None if absent."""
    if chosen is not None:
        return find_column(chosen, names, key)
    usual = find_column(USUAL_ID, names, key)
    return None if usual in taken else usual


def listed(names: Names | None) -> list[Hashable]:
    """No name, one or several, as a list."""
    if names is None:
        return []
    if hasattr(names, "tolist"):
        names = names.tolist()
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def _treatment(wish: BinOption, column: Hashable | None) -> ColumnOptions:
    if wish is None:
        return ColumnOptions()
    if wish is False:
        return ColumnOptions(untouched=True)
    if isinstance(wish, numbers.Integral) and 2 <= int(wish) <= 1000:
        return ColumnOptions(int(wish), forced=column is not None)
    if column is None:
        raise ValueError(f"bins is {wish!r}. Give a count from 2 to 1000, False, or a dict.")
    if isinstance(wish, Iterable) and not isinstance(wish, str):
        return ColumnOptions(forced=True, edges=list(wish))
    raise ValueError(f"bins[{column!r}] is {wish!r}. Give a count from 2 to 1000, a list of edges, or False.")


def _treatments(table: Table, candidates: list[Hashable], bins: Bins) -> dict[Hashable, ColumnOptions]:
    if not isinstance(bins, Mapping):
        return dict.fromkeys(candidates, _treatment(bins, None))
    table.check([name for name in bins if name is not None], "bins")
    usual = _treatment(bins.get(None), None)
    return {name: _treatment(bins[name], name) if name in bins else usual for name in candidates}


def _parts_taken(table: Table, targets: list[Hashable], count: Hashable, weight: Hashable) -> dict[Hashable, str]:
    """The columns that cannot be features, each with its part."""
    if not targets:
        raise ValueError(
            "No target is given. Name its column, as in fit(df, target_cols='churn'), or pass it, as in fit(X, y)."
        )
    table.check(targets, "target")
    parts = dict.fromkeys(targets, "a target")
    for role, name in (("count", count), ("weight", weight)):
        if name is None:
            continue
        if not isinstance(name, Hashable):
            raise TypeError(f"{role}_col is a {type(name).__name__}. Put it in the table, and give its name.")
        table.check([name], role)
        if name in parts:
            raise ValueError(f"Column {name!r} is both the {role} and {parts[name]}. Give each a column of its own.")
        parts[name] = f"the {role}"
    return parts


def _checked_groups(table: Table, groups: Groups) -> dict[Hashable, list[Hashable]]:
    if not isinstance(groups, Mapping | None):
        raise TypeError(f"groups is a {type(groups).__name__}. Give a dict, such as {{'address': ['city', 'zip']}}.")
    checked = {name: listed(columns) for name, columns in (groups or {}).items()}
    group_of: dict[Hashable, Hashable] = {}
    for name, columns in checked.items():
        if not columns:
            raise ValueError(f"The group {name!r} has no columns. Give it some, or remove it.")
        table.check(columns, "group")
        if name in table.names and name not in columns:
            raise ValueError(f"The group {name!r} has the name of a column that is not in it. Give it another name.")
        for column in columns:
            if group_of.setdefault(column, name) != name:
                raise ValueError(
                    f"Column {column!r} is in the groups {group_of[column]!r} and {name!r}. Keep it in one."
                )
    return checked


def assign_roles(
    table: Table,
    features: Names | None,
    targets: Names | None,
    *,
    id_col: Hashable | None = None,
    count_col: Hashable | None = None,
    weight_col: Hashable | None = None,
    forced: Names | None = None,
    bins: Bins = None,
    groups: Groups = None,
    spelling: SpellingOption = None,
) -> Roles:
    """Raise ValueError for any name or wish that does not fit the table."""
    target_names = listed(targets)
    checked_groups = _checked_groups(table, groups)
    group_of = {column: name for name, columns in checked_groups.items() for column in columns}
    forced_names = listed(forced)
    taken = _parts_taken(table, target_names, count_col, weight_col)
    forced_columns = [name for name in forced_names if name not in checked_groups]
    table.check(forced_columns, "always_include")
    id_name = find_id(table.names, None, list(taken)) if id_col is None else id_col
    if id_name is not None:
        table.check([id_name], "id")

    named = [column for name in listed(features) for column in checked_groups.get(name, [name])]
    unclaimed = [name for name in table.names if name not in taken and name != id_name]
    candidates = unclaimed if features is None else named
    candidates = candidates + [name for name in dict.fromkeys([*forced_columns, *group_of]) if name not in candidates]
    table.check(candidates, "feature")
    if not candidates:
        reason = "The table has no column but the target and the id" if features is None else "feature_cols is empty"
        raise ValueError(f"{reason}. Give at least one feature.")
    for name in candidates:
        if name in taken:
            raise ValueError(f"Column {name!r} is both a feature and {taken[name]}. Remove it from the features.")

    return Roles(
        features=_treatments(table, candidates, bins),
        named={*named, *forced_columns, *group_of},
        forced=list(dict.fromkeys(group_of.get(name, name) for name in forced_names)),
        groups=checked_groups,
        targets=target_names,
        id=id_name,
        count=count_col,
        weight=weight_col,
        listed=features is not None,
        spelling=Spelling.said(spelling),
    )
