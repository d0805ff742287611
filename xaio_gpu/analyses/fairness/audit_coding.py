"""The codings of an audit's sensitive attributes, truth and prediction.

Unlike a fit, an audit pools no rare values, since a small group is just what it must not lose.
"""

import numbers
import re
from collections.abc import Hashable

import numpy as np

from ...common.errors import Option, OptionError
from ...encoding import features
from ...encoding.bins import Edge
from ...encoding.features import ColumnOptions, Feature
from ...profiling.column_profile import NumberProfile, profile_column
from ...profiling.feature_coding import CodingContext, decide_column
from ...profiling.scope import ColumnReader
from ...profiling.value_counts import count_distinct_values
from ...tables.source import PassPlan
from ...text.spelling import MISSING_AMONG_AMOUNTS

MAX_GROUPS = 1000
MAX_CLASSES = 100
_NAME_OF_CODES = re.compile(r"(?i)ethnic|\brace|national|religio|country|region|language")
_NON_ANSWER = re.compile(
    r"\b(unknown|missing|refused?|declined?|withheld|un(disclosed|specified|stated|reported)|no (answer|response|data)"
    r"|not (to|available|applicable|known|provided|given|stated|specified|reported|recorded|disclosed|collected)"
    r"|not answered|rather not|(do not|don.?t) (know|wish|want))\b"
)


def is_non_answer(label: Hashable) -> bool:
    """Return whether a value is missing, or only says that the attribute is not known.

    The texts "None" and "NA" count as answers, since one may be a religion and the other a region.
    """
    words = " ".join(str(label).casefold().replace("_", " ").split())
    return label is None or words in MISSING_AMONG_AMOUNTS - {"none", "na"} or bool(_NON_ANSWER.search(words))


def code_every_value(name: Hashable, context: CodingContext, max_values: int) -> PassPlan[Feature | int]:
    """Return a feature with a code for each of a column's values or, if there are over `max_values`, their number."""
    reader, profile = yield from profile_column(ColumnReader(context.scope, name, spelling=context.spelling))
    merging = None if isinstance(profile, NumberProfile) else context.spelling
    value_counts = yield from count_distinct_values(reader, merging=merging)
    if value_counts.levels > max_values:
        return value_counts.levels
    if not value_counts.lists_all:
        value_counts = yield from count_distinct_values(reader, min_listed_rows=1, merging=merging)
    if isinstance(profile, NumberProfile):
        amounts = profile.sort_values(value_counts.listed)
        feature = features.amount_feature(name, amounts, profile.unit, profile.holds_integers)
    else:
        feature = features.label_feature(name, features.sort_labels(value_counts.listed, None))
    return features.with_spelling(feature, context.spelling)


def _code_every_value_or_raise(
    name: Hashable, context: CodingContext, max_values: int, *remedy: str | Option
) -> PassPlan[Feature]:
    feature_or_count = yield from code_every_value(name, context, max_values)
    if isinstance(feature_or_count, int):
        raise OptionError(
            f"Column {name!r} has {feature_or_count:,} values, and the limit is {max_values:,}. ", *remedy
        )
    return feature_or_count


def code_attribute(name: Hashable, options: ColumnOptions, context: CodingContext) -> PassPlan[Feature]:
    """Return a sensitive attribute as a feature with a code for each group.

    Many numbers are cut into bins, unless the user gave no options and the column's name suggests that they are codes.
    """
    feature = yield from decide_column(name, options, context)
    if isinstance(feature, Feature) and not feature.coding.is_pooled and feature.coding.labels.size <= MAX_GROUPS + 1:
        has_binned_codes = feature.coding.edges and options == ColumnOptions() and _NAME_OF_CODES.search(str(name))
        if not has_binned_codes:
            return feature
    return (yield from _code_every_value_or_raise(name, context, MAX_GROUPS, "Merge its rare groups, or give it bins."))


def code_classes(name: Hashable, context: CodingContext, *remedy: str | Option) -> PassPlan[Feature]:
    """Return a column of classes as a feature with a code for each.

    If it holds fractions or too many values, raise an OptionError that ends with `remedy`.
    """
    _, profile = yield from profile_column(ColumnReader(context.scope, name, spelling=context.spelling))
    if isinstance(profile, NumberProfile) and not profile.is_empty and not profile.holds_integers:
        raise OptionError(
            f"Column {name!r} holds amounts from {profile.low:g} to {profile.high:g}, not classes. ", *remedy
        )
    feature = yield from decide_column(name, ColumnOptions(), context)
    if isinstance(feature, Feature) and not feature.coding.merges_values:
        return feature
    return (yield from _code_every_value_or_raise(name, context, MAX_CLASSES, *remedy))


def code_scores(name: Hashable, threshold: float, context: CodingContext) -> PassPlan[Feature]:
    """Return a column of scores as a feature whose codes are 0 below the threshold, 1 from it on, and 2 if missing."""
    try:
        feature = yield from decide_column(name, ColumnOptions(must_bin=True, edges=[threshold]), context)
    except ValueError as error:
        raise ValueError(f"threshold needs scores in column {name!r}. Leave it out for classes. ({error})") from error
    assert isinstance(feature, Feature)
    assert feature.coding.edges == [Edge(threshold)]
    if feature.coding.labels.size > 3:
        word = feature.coding.labels[3]
        raise ValueError(f"Column {name!r} holds {word!r}, which is not a score. Replace it with a missing value.")
    return feature


def check_threshold(threshold: object) -> None:
    """Raise ValueError unless `threshold` is None or a finite number."""
    if threshold is None:
        return
    if isinstance(threshold, bool) or not isinstance(threshold, numbers.Real) or not np.isfinite(float(threshold)):
        raise ValueError(f"threshold is {threshold!r}. Give a finite number: the lowest score that counts as high.")
