"""The treatments of a feature column: kept as it is, binned, pooled, or left out as an identifier.

This module builds the result of each treatment. `profiling.feature_coding` reads the table to choose between them.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..common.errors import Option, OptionError
from ..tables.column_forms import Unit, object_array
from ..text.identifiers import is_label_name
from ..text.labels import OTHER, amount_labels, natural_key
from ..text.spelling import Spelling
from . import bins
from .codebook import Coding

RARE_ROWS = 20  # In a column of many labels, one with fewer rows is usually pooled.
MIN_LEVEL_ROWS = 5  # replaces RARE_ROWS for the surrogate, in a column whose small levels hold many of the rows
DEFAULT_BINS = 5


@dataclass(frozen=True)
class ColumnOptions:
    """The user's `bins` option for one column."""

    bin_count: int | None = None  # of quantile bins; None leaves the bins to the engine
    must_bin: bool = False  # whether to bin it, however few its values are and whatever they look like
    edges: Sequence[object] | None = None
    keeps_all_values: bool = False  # whether to keep every value as a level, as `bins=False` asks

    @property
    def min_listed_rows(self) -> int:
        """The least number of rows for which a value must be listed when the column's values are counted."""
        return 1 if self.keeps_all_values else RARE_ROWS


@dataclass(frozen=True)
class Feature:
    """A column or a group that can be explained: its coding, and how it was prepared. Missing is a level of its own."""

    coding: Coding
    action: str = "kept"  # `action` and `detail` go into the `preparation` table.
    detail: str = ""
    merge_note: str = ""  # a description of the spellings that were merged
    used: np.ndarray | None = None  # after `narrowed`: a mask of the original labels, set for those that some row has
    members: Sequence["Feature"] = ()  # the columns of a group
    may_bin: bool = False  # whether the learner may choose its bins by the target
    log_search_size: float = 0.0  # the log of the number of ways in which a group could have been made
    identifier_reason: str = ""  # why it looks like an identifier; it is kept only if it explains the target

    @property
    def name(self) -> Hashable:
        """The name of the column, or of the group."""
        return self.coding.name

    @property
    def columns(self) -> list[Hashable]:
        """The names of the table's columns that make up the feature."""
        return [member.name for member in self.coding.members]

    @property
    def codes_key(self) -> Hashable:
        """A key that two features of one fit share only if they have the same codes, before they are `narrowed`."""
        coding = self.coding
        edges = None if coding.edges is None else tuple(coding.edges)
        return self.name, bool(self.members), coding.is_pooled, coding.spelling, edges

    @property
    def has_amounts(self) -> bool:
        """Whether the feature holds numbers, dates or durations. Labels in digits, such as postcodes, do not count."""
        coding = self.coding
        if coding.unit is None or coding.is_pooled:
            return False
        return coding.edges is not None or not is_label_name(self.name)

    def narrowed(self, rows: np.ndarray) -> "Feature":
        """Return the feature with a baseline, and without the labels that no row has. `rows` are the rows by code."""
        used = rows > 0
        return replace(self, coding=self.coding.subset(used).with_baseline(rows[used]), used=used)


@dataclass(frozen=True)
class Identifier:
    """A column that is left out because it only tells rows apart, as a customer number does."""

    name: Hashable
    reason: str


def columns_of(features: Iterable[Feature]) -> list[Hashable]:
    """Return the names of the table's columns that make up these features."""
    return [name for feature in features for name in feature.columns]


def refuse_named_identifiers(identifiers: Iterable[Identifier], named: set[Hashable]) -> None:
    """Raise OptionError if one of these identifiers is among the columns that the user `named` as features."""
    for column in identifiers:
        if column.name in named:
            raise OptionError(
                f"Column {column.name!r} only identifies rows, and would take credit for everything: {column.reason}. "
                "Remove it from the features or, to keep it, pass ",
                Option("as_is", column.name, f"bins={{{column.name!r}: False}}"),
                ".",
            )


def no_feature_error(names: list[Hashable]) -> ValueError:
    """Return the error for a table whose candidate features are all identifiers."""
    return ValueError(f"No feature is left: {names} only identify rows. Add a column that describes them.")


def split_off_identifiers(
    decided: Sequence[Feature | Identifier], named: set[Hashable]
) -> tuple[list[Feature], list[Identifier]]:
    """Split columns into features and identifiers.

    Raises ValueError if the user `named` an identifier as a feature, or if no feature is left.
    """
    candidates = [column for column in decided if isinstance(column, Feature)]
    identifiers = [column for column in decided if isinstance(column, Identifier)]
    refuse_named_identifiers(identifiers, named)
    if not candidates:
        raise no_feature_error([identifier.name for identifier in identifiers])
    return candidates, identifiers


def sort_labels(values: Iterable[Hashable], categories: pd.Index | None) -> list[Hashable]:
    """Sort labels in the order of a Categorical's `categories`, or in their natural order if that is None."""
    if categories is None:
        return sorted(values, key=natural_key)
    position_of = {category: position for position, category in enumerate(categories.tolist())}
    return sorted(values, key=position_of.__getitem__)


def label_feature(name: Hashable, ordered: Sequence[Hashable]) -> Feature:
    """Return a feature with code 0 for missing, and then a code for each of these labels."""
    return Feature(Coding(name, object_array([None, *ordered])))


def amount_feature(name: Hashable, amounts: np.ndarray, unit: Unit, as_integers: bool) -> Feature:
    """Return a feature with a code for each of these ascending amounts, and a last one for missing."""
    labels = dict.fromkeys(amount_labels(amounts, unit, as_integers))
    return Feature(Coding(name, object_array([*labels, None]), unit, is_float32=amounts.dtype == np.float32))


def binned_feature(name: Hashable, edges: list[bins.Edge], unit: Unit, is_float32: bool) -> Feature:
    """Return a feature with a code for each bin, and a last one for missing."""
    return Feature(Coding(name, object_array([*bins.bin_labels(edges, unit), None]), unit, edges, is_float32), "binned")


def rebinned(feature: Feature, edges: list[bins.Edge]) -> Feature:
    """Return a feature of amounts with new bin edges. The codes of missing and of any words still follow the bins."""
    coding = feature.coding
    assert coding.unit is not None
    labels = object_array([*bins.bin_labels(edges, coding.unit), *coding.labels[coding.amount_codes.size :]])
    return replace(feature, coding=replace(coding, labels=labels, edges=edges), action="binned")


def with_pool(feature: Feature, rare_levels: int, levels: int) -> Feature:
    """Return the feature with one more code, the *pool*, for the `rare_levels` of its `levels` that have no code."""
    coding = feature.coding
    coding = replace(coding, labels=object_array([*coding.labels, OTHER]), is_pooled=True)
    return Feature(coding, "pooled", f"{rare_levels:,} of {levels:,} values are rare, and count as {OTHER}")


def with_words(feature: Feature, words: Iterable[Hashable]) -> Feature:
    """Return a feature of amounts with a further code for each word that occurs among them, such as "unknown"."""
    labels = object_array([*feature.coding.labels, *sorted(words, key=natural_key)])
    return replace(feature, coding=replace(feature.coding, labels=labels))


def with_spelling(feature: Feature, spelling: Spelling) -> Feature:
    """Return the feature with the spelling by which its column's text is read."""
    return replace(feature, coding=replace(feature.coding, spelling=spelling))


def rare_threshold(levels: int, known_rows: int) -> float:
    """Return the number of rows below which a value is rare, in a column of `levels` values in `known_rows` rows.

    That is 20. In a column of at most 100 values it drops to half the average rows per value, but not below 3, so that
    values which are about equally common are all kept.
    """
    return RARE_ROWS if levels > 100 else min(RARE_ROWS, max(3.0, known_rows / levels / 2))


def checked_edges(name: Hashable, edges: Sequence[object], unit: Unit, zone: str | None) -> list[bins.Edge]:
    """Return the user's bin edges for a column. Raise ValueError unless they are ascending values of its unit."""
    try:
        return bins.parse_edges(edges, unit, zone)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The edges for column {name!r} are {edges!r}: {error}. Give {unit}s in ascending order."
        ) from error
