"""The role of each column: feature, target, id, count or weight. Roles are checked before any data is read."""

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

DEFAULT_ID = "id"


@dataclass(frozen=True)
class Roles:
    """The columns that the user gave each role, and the options for them, checked against the table."""

    features: dict[Hashable, ColumnOptions]  # the candidate columns, each with its `bins` option
    named: set[Hashable]  # the candidates that the user asked for by name
    always_included: list[Hashable]  # the columns and groups in `always_include`
    groups: dict[Hashable, list[Hashable]]
    targets: list[Hashable]
    id: Hashable | None
    count: Hashable | None
    weight: Hashable | None
    has_feature_list: bool  # whether the user gave `feature_cols`
    text_columns: set[Hashable]  # the features, targets, count and weight whose type is one for text
    spelling: Spelling  # how the user said that the table's text is written
    per: Hashable | None = None  # the column that a gap's target is divided by

    @property
    def auxiliary_columns(self) -> list[Hashable]:
        """The id, count, weight and divisor columns, where the table has them."""
        return [name for name in (self.id, self.count, self.weight, self.per) if name is not None]

    @property
    def columns(self) -> set[Hashable]:
        """Every column that has a role."""
        return {*self.features, *self.targets, *self.auxiliary_columns} - {None}

    @property
    def candidate_count(self) -> int:
        """The number of candidate features, with each group counted once."""
        return len(self.features) - sum(len(columns) - 1 for columns in self.groups.values())


def find_column(name: Hashable, names: Sequence[Hashable], key: Callable[[Hashable], str] = str) -> Hashable | None:
    """Return the column with this name, or else the first whose name has the same `key`, or else None.

    The default key is the name as text, since a file's header turns every name into text.
    """
    return name if name in names else next((known for known in names if key(known) == key(name)), None)


def find_column_loosely(name: Hashable, names: Sequence[Hashable], others: Sequence[Hashable] = ()) -> Hashable | None:
    """Return the column with this name, ignoring letter case and padding if there is no exact match.

    An inexact match must be the only one, and must not be among `others`. Returns None if there is no match.
    """
    exact = find_column(name, names)
    if exact is not None:
        return exact
    matches = [known for known in names if loose_key(known) == loose_key(name) and known not in others]
    position = stand_in_position(name)
    if not matches and position is not None:  # pandas has other names for the nameless columns of a file.
        matches = [known for known in names if known == position or stand_in_position(known) == position]
    return matches[0] if len(matches) == 1 else None


def find_id(
    names: Sequence[Hashable], chosen: Hashable | None, taken: Sequence[Hashable], key: Callable[[Hashable], str] = str
) -> Hashable | None:
    """Return the id column, or None. It is the `chosen` one or, by default, `id` unless that name is `taken`."""
    if chosen is not None:
        return find_column(chosen, names, key)
    default = find_column(DEFAULT_ID, names, key)
    return None if default in taken else default


def as_name_list(names: Names | None) -> list[Hashable]:
    """Return None, one name or several names as a list."""
    if names is None:
        return []
    if hasattr(names, "tolist"):
        names = names.tolist()
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def _parse_bin_option(option: BinOption, column: Hashable | None) -> ColumnOptions:
    """Parse the `bins` option of one column. `column` is None for the default that applies to all of them."""
    if option is None:
        return ColumnOptions()
    if option is False:
        return ColumnOptions(keeps_all_values=True)
    if isinstance(option, numbers.Integral) and 2 <= int(option) <= 1000:
        return ColumnOptions(int(option), must_bin=column is not None)
    if column is None:
        raise ValueError(f"bins is {option!r}. Give a count from 2 to 1000, False, or a dict.")
    if isinstance(option, Iterable) and not isinstance(option, str):
        return ColumnOptions(must_bin=True, edges=list(option))
    raise ValueError(f"bins[{column!r}] is {option!r}. Give a count from 2 to 1000, a list of edges, or False.")


def _options_by_column(table: Table, candidates: list[Hashable], bins: Bins) -> dict[Hashable, ColumnOptions]:
    if not isinstance(bins, Mapping):
        return dict.fromkeys(candidates, _parse_bin_option(bins, None))
    table.check_columns([name for name in bins if name is not None], "bins")
    default = _parse_bin_option(bins.get(None), None)
    return {name: _parse_bin_option(bins[name], name) if name in bins else default for name in candidates}


def _reserved_columns(table: Table, targets: list[Hashable], count: Hashable, weight: Hashable) -> dict[Hashable, str]:
    """Check the target, count and weight columns, and return each one's role in words for a message."""
    if not targets:
        raise ValueError(
            "No target is given. Name its column, as in fit(df, target_cols='churn'), or pass it, as in fit(X, y)."
        )
    table.check_columns(targets, "target")
    role_of = dict.fromkeys(targets, "a target")
    for role, name in (("count", count), ("weight", weight)):
        if name is None:
            continue
        if not isinstance(name, Hashable):
            raise TypeError(f"{role}_col is a {type(name).__name__}. Put it in the table, and give its name.")
        table.check_columns([name], role)
        if name in role_of:
            raise ValueError(f"Column {name!r} is both the {role} and {role_of[name]}. Give each a column of its own.")
        role_of[name] = f"the {role}"
    return role_of


def _checked_groups(table: Table, groups: Groups) -> dict[Hashable, list[Hashable]]:
    """Return each group's columns. Raise ValueError for an empty group, a clash of names, or groups that overlap."""
    if not isinstance(groups, Mapping | None):
        raise TypeError(f"groups is a {type(groups).__name__}. Give a dict, such as {{'address': ['city', 'zip']}}.")
    checked = {name: as_name_list(columns) for name, columns in (groups or {}).items()}
    group_of: dict[Hashable, Hashable] = {}
    for name, columns in checked.items():
        if not columns:
            raise ValueError(f"The group {name!r} has no columns. Give it some, or remove it.")
        table.check_columns(columns, "group")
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
    always_include: Names | None = None,
    bins: Bins = None,
    groups: Groups = None,
    spelling: SpellingOption = None,
) -> Roles:
    """Give each column its role. Raise ValueError for any name or option that does not fit the table.

    `features` may name groups as well as columns. If it is None, every column without another role is a candidate.
    """
    target_names = as_name_list(targets)
    checked_groups = _checked_groups(table, groups)
    group_of = {column: name for name, columns in checked_groups.items() for column in columns}
    included_names = as_name_list(always_include)
    taken = _reserved_columns(table, target_names, count_col, weight_col)
    included_columns = [name for name in included_names if name not in checked_groups]
    table.check_columns(included_columns, "always_include")
    id_name = find_id(table.names, None, list(taken)) if id_col is None else id_col
    if id_name is not None:
        table.check_columns([id_name], "id")

    named = [column for name in as_name_list(features) for column in checked_groups.get(name, [name])]
    unclaimed = [name for name in table.names if name not in taken and name != id_name]
    candidates = unclaimed if features is None else named
    candidates = candidates + [name for name in dict.fromkeys([*included_columns, *group_of]) if name not in candidates]
    table.check_columns(candidates, "feature")
    if not candidates:
        reason = "The table has no column but the target and the id" if features is None else "feature_cols is empty"
        raise ValueError(f"{reason}. Give at least one feature.")
    for name in candidates:
        if name in taken:
            raise ValueError(f"Column {name!r} is both a feature and {taken[name]}. Remove it from the features.")

    return Roles(
        features=_options_by_column(table, candidates, bins),
        named={*named, *included_columns, *group_of},
        always_included=list(dict.fromkeys(group_of.get(name, name) for name in included_names)),
        groups=checked_groups,
        targets=target_names,
        id=id_name,
        count=count_col,
        weight=weight_col,
        has_feature_list=features is not None,
        text_columns={name for name in [*candidates, *taken] if table.holds_text(name)},
        spelling=Spelling.from_option(spelling),
    )
