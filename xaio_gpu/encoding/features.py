"""What becomes of a feature column: kept as it is, binned, pooled, or left out as an identifier.

These are the rules alone. `passes.columns` asks the table for what they need.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..common.errors import Option, OptionError
from ..tables.columns import Unit, objects
from ..text.identifiers import names_labels
from ..text.labels import OTHER, amount_labels, natural_key
from ..text.spelling import Spelling
from . import bins
from .codebook import Coding

RARE_ROWS = 20  # In a column of many labels, one with fewer rows is usually pooled.
SMALLEST_LEVEL = 5  # rows, for the default engine in a column of mostly small levels
DEFAULT_BINS = 5


@dataclass(frozen=True)
class ColumnOptions:
    """What the user asked for one column."""

    count: int | None = None  # of quantile bins; None leaves the bins to the engine
    forced: bool = False  # bin it, however few its values and whatever they look like
    edges: Sequence[object] | None = None
    untouched: bool = False

    @property
    def common_from(self) -> int:
        """The rows from which a value must be listed."""
        return 1 if self.untouched else RARE_ROWS


@dataclass(frozen=True)
class Feature:
    """A column that can be explained. Missing is a value of its own."""

    coding: Coding
    action: str = "kept"
    detail: str = ""
    merges: str = ""  # the spellings that count as others, in words
    used: np.ndarray | None = None  # once known: a mask of the first coding's labels, those that some row has
    members: Sequence["Feature"] = ()  # of a group
    may_bin: bool = False  # whether its edges are for the target to decide
    ln_search: float = 0.0  # ln of the number of ways in which a group could have been made
    suspicion: str = ""  # why it is an identifier, unless it turns out to explain the target
    marks: frozenset[str] = frozenset()  # the decimal marks that its text shows
    assumes_mark: bool = False  # whether its text could be read with either, and nothing said which

    @property
    def name(self) -> Hashable:
        """The column's."""
        return self.coding.name

    @property
    def columns(self) -> list[Hashable]:
        """Those of the table that it is made of."""
        return [member.name for member in self.coding.members]

    @property
    def has_amounts(self) -> bool:
        """Whether it holds numbers, dates or durations that are more than labels."""
        coding = self.coding
        return (
            coding.unit is not None and not coding.pooled and (coding.edges is not None or not names_labels(self.name))
        )

    def narrowed(self, rows: np.ndarray) -> "Feature":
        """The feature once each code's rows have been counted: without the labels that no row has."""
        used = rows > 0
        return replace(self, coding=self.coding.only(used).counted(rows[used]), used=used)


@dataclass(frozen=True)
class Identifier:
    """A column that only tells rows apart."""

    name: Hashable
    reason: str


def columns_of(features: Iterable[Feature]) -> list[Hashable]:
    """The table's columns that these are made of."""
    return [name for feature in features for name in feature.columns]


def refuse_named(identifiers: Iterable[Identifier], named: set[Hashable]) -> None:
    """Raise ValueError if the user asked for one of these by name."""
    for column in identifiers:
        if column.name in named:
            raise OptionError(
                f"Column {column.name!r} only identifies rows, and would take credit for everything: {column.reason}. "
                "Remove it from the features, or say in ",
                Option("bins"),
                " how to treat it.",
            )


def no_feature_error(names: list[Hashable]) -> ValueError:
    """The error for a table whose candidates are all identifiers."""
    return ValueError(f"No feature is left: {names} only identify rows. Add a column that describes them.")


def sort_out(decided: Sequence[Feature | Identifier], named: set[Hashable]) -> tuple[list[Feature], list[Identifier]]:
    """The candidates and the identifiers. Raises ValueError if the user named one of those, or all are."""
    candidates = [column for column in decided if isinstance(column, Feature)]
    identifiers = [column for column in decided if isinstance(column, Identifier)]
    refuse_named(identifiers, named)
    if not candidates:
        raise no_feature_error([identifier.name for identifier in identifiers])
    return candidates, identifiers


def in_order(values: Iterable[Hashable], categories: pd.Index | None) -> list[Hashable]:
    """Labels in the order of a Categorical, or else in their natural one."""
    if categories is None:
        return sorted(values, key=natural_key)
    position_of = {category: position for position, category in enumerate(categories.tolist())}
    return sorted(values, key=position_of.__getitem__)


def of_labels(name: Hashable, ordered: Sequence[Hashable]) -> Feature:
    """A feature with a code for each of these labels."""
    return Feature(Coding(name, objects([None, *ordered])))


def of_amounts(name: Hashable, amounts: np.ndarray, unit: Unit, as_integers: bool) -> Feature:
    """A feature with a code for each of these ascending amounts."""
    labels = dict.fromkeys(amount_labels(amounts, unit, as_integers))
    return Feature(Coding(name, objects([*labels, None]), unit, single=amounts.dtype == np.float32))


def of_bins(name: Hashable, edges: list[bins.Edge], unit: Unit, single: bool) -> Feature:
    """A feature with a code for each bin."""
    return Feature(Coding(name, objects([*bins.labels(edges, unit), None]), unit, edges, single), "binned")


def rebinned(feature: Feature, edges: list[bins.Edge]) -> Feature:
    """The feature of amounts with these edges. Missing, and any words, keep their codes after the bins."""
    coding = feature.coding
    assert coding.unit is not None
    labels = objects([*bins.labels(edges, coding.unit), *coding.labels[coding.amount_codes.size :]])
    return replace(feature, coding=replace(coding, labels=labels, edges=edges), action="binned")


def with_pool(feature: Feature, rare_levels: int, levels: int) -> Feature:
    """The feature with one more code, for all values that it lacks."""
    coding = feature.coding
    coding = replace(coding, labels=objects([*coding.labels, OTHER]), pooled=True)
    return Feature(coding, "pooled", f"{rare_levels:,} of {levels:,} values are rare, and count as {OTHER}")


def with_words(feature: Feature, words: Iterable[Hashable]) -> Feature:
    """The feature of amounts, with a code for each word among them, such as "unknown"."""
    labels = objects([*feature.coding.labels, *sorted(words, key=natural_key)])
    return replace(feature, coding=replace(feature.coding, labels=labels))


def spelled(feature: Feature, spelling: Spelling) -> Feature:
    """The feature of a column that is written so."""
    return replace(feature, coding=replace(feature.coding, spelling=spelling))


def rare_below(levels: int, known_rows: int) -> float:
    """The rows under which one of many levels is pooled. Up to 100 about equally common ones are all kept."""
    return RARE_ROWS if levels > 100 else min(RARE_ROWS, max(3.0, known_rows / levels / 2))


def users_edges(name: Hashable, edges: Sequence[object], unit: Unit, zone: str | None) -> list[bins.Edge]:
    """Raises ValueError unless they are ascending values of the column's kind."""
    try:
        return bins.given_edges(edges, unit, zone)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The edges for column {name!r} are {edges!r}: {error}. Give {unit}s in ascending order."
        ) from error
