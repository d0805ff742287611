"""The codings of an audit's sensitive attributes, truth and prediction.

Unlike a fit, an audit pools no rare values, since a small group is just what it must not lose.
"""

import numbers
import re
from collections.abc import Hashable

import numpy as np

from ...common.errors import Option, OptionError
from ...encoding.features import ColumnOptions, Feature, rebinned
from ...profiling.column_profile import NumberProfile, profile_column
from ...profiling.feature_coding import CodingContext, code_every_value, decide_column
from ...profiling.scope import ColumnReader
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


def _refuse_words(feature: Feature, noun: str) -> Feature:
    """Return a binned feature, or raise ValueError if it has any word among its amounts."""
    if words := feature.coding.labels[feature.coding.amount_codes.size + 1 :].tolist():
        raise ValueError(
            f"Column {feature.name!r} holds {words[0]!r}, which is not {noun}. Replace it with a missing value."
        )
    return feature


def code_scores(name: Hashable, threshold: float, context: CodingContext) -> PassPlan[Feature]:
    """Return a column of scores as a feature whose codes are 0 below the threshold, 1 from it on, and 2 if missing."""
    try:
        feature = yield from decide_column(name, ColumnOptions(must_bin=True, edges=[threshold]), context)
    except ValueError as error:
        raise ValueError(f"threshold needs scores in column {name!r}. Leave it out for classes. ({error})") from error
    assert isinstance(feature, Feature)
    return _refuse_words(feature, "a score")


def code_amounts(name: Hashable, context: CodingContext) -> PassPlan[Feature]:
    """Return a column of numbers as a feature whose codes are 0 for any number, and 1 for a missing one."""
    problem = f"Column {name!r} holds no numbers, which a numeric audit needs. Convert it, or leave out "
    try:
        feature = yield from decide_column(name, ColumnOptions(1, must_bin=True), context)
    except ValueError as error:
        raise OptionError(problem, Option("predict_type"), ".") from error
    if not isinstance(feature, Feature) or feature.coding.unit != "number":
        raise OptionError(problem, Option("predict_type"), ".")
    return _refuse_words(rebinned(feature, []), "an amount")


def check_threshold(threshold: object) -> None:
    """Raise ValueError unless `threshold` is None or a finite number."""
    if threshold is None:
        return
    if isinstance(threshold, bool) or not isinstance(threshold, numbers.Real) or not np.isfinite(float(threshold)):
        raise ValueError(f"threshold is {threshold!r}. Give a finite number: the lowest score that counts as high.")
