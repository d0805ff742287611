"""How the sensitive attributes, the truth and the prediction become codes."""

import numbers
import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ...common.errors import Option, OptionError
from ...common.stats import Z_95, g_statistic
from ...encoding import features
from ...encoding.bins import Edge
from ...encoding.features import ColumnOptions, Feature
from ...profiling.column_profile import NumberProfile, survey
from ...profiling.feature_coding import CodingContext, decide_column
from ...profiling.scope import ColumnReader
from ...profiling.value_counts import count_distinct_values
from ...tables.source import PassPlan
from ...text.labels import loose_key, natural_key
from ...text.spelling import MISSING_AMONG_AMOUNTS
from .audit_counts import AuditCells
from .favourable import answer_of, guess_favourable

MAX_GROUPS = 1000
MAX_CLASSES = 100
_CODED_GROUPS = re.compile(r"(?i)ethnic|\brace|national|religio|country|region|language")
_NON_ANSWER = re.compile(
    r"\b(unknown|missing|refused?|declined?|withheld|un(disclosed|specified|stated|reported)|no (answer|response|data)"
    r"|not (to|available|applicable|known|provided|given|stated|specified|reported|recorded|disclosed|collected)"
    r"|not answered|rather not|(do not|don.?t) (know|wish|want))\b"
)


def is_non_answer(label: Hashable) -> bool:
    """Return whether a value only says that the attribute is not known. None may be a religion, and NA a region."""
    words = " ".join(str(label).casefold().replace("_", " ").split())
    return label is None or words in MISSING_AMONG_AMOUNTS - {"none", "na"} or bool(_NON_ANSWER.search(words))


def each_value(name: Hashable, setting: CodingContext, most: int) -> PassPlan[Feature | int]:
    """With no value pooled, since a small group is what an audit must not lose. If they are too many, their number."""
    view, profile = yield from survey(ColumnReader(setting.scope, name, spelling=setting.said))
    is_number = isinstance(profile, NumberProfile)
    value_counts = yield from count_distinct_values(view, merging=None if is_number else setting.said)
    if value_counts.levels > most:
        return value_counts.levels
    if not value_counts.lists_all:
        value_counts = yield from count_distinct_values(
            view, common_from=1, merging=None if is_number else setting.said
        )
    if isinstance(profile, NumberProfile):
        feature = features.of_amounts(name, profile.in_order(value_counts.listed), profile.unit, profile.holds_integers)
    else:
        feature = features.of_labels(name, features.in_order(value_counts.listed, None))
    return features.spelled(feature, setting.said)


def _each_value(name: Hashable, setting: CodingContext, most: int, *remedy: str | Option) -> PassPlan[Feature]:
    found = yield from each_value(name, setting, most)
    if isinstance(found, int):
        raise OptionError(f"Column {name!r} has {found:,} values, and the limit is {most:,}. ", *remedy)
    return found


def code_attribute(name: Hashable, wish: ColumnOptions, setting: CodingContext) -> PassPlan[Feature]:
    """Many amounts get quantile bins, unless the column's name says that they are codes."""
    decided = yield from decide_column(name, wish, setting)
    if isinstance(decided, Feature) and not decided.coding.pooled and decided.coding.labels.size <= MAX_GROUPS + 1:
        are_codes = decided.coding.edges and wish == ColumnOptions() and _CODED_GROUPS.search(str(name))
        if not are_codes:
            return decided
    return (yield from _each_value(name, setting, MAX_GROUPS, "Merge its rare groups, or give it bins."))


def code_labels(name: Hashable, setting: CodingContext, *remedy: str | Option) -> PassPlan[Feature]:
    """Of a column of classes. Raises ValueError for one of amounts."""
    _, profile = yield from survey(ColumnReader(setting.scope, name, spelling=setting.said))
    if isinstance(profile, NumberProfile) and not profile.is_empty and not profile.holds_integers:
        raise OptionError(
            f"Column {name!r} holds amounts from {profile.low:g} to {profile.high:g}, not classes. ", *remedy
        )
    decided = yield from decide_column(name, ColumnOptions(), setting)
    if isinstance(decided, Feature) and not decided.coding.blurs:
        return decided
    return (yield from _each_value(name, setting, MAX_CLASSES, *remedy))


def code_scores(name: Hashable, threshold: float, setting: CodingContext) -> PassPlan[Feature]:
    """Its first code is below the threshold, and its second at or above it."""
    try:
        decided = yield from decide_column(name, ColumnOptions(forced=True, edges=[threshold]), setting)
    except ValueError as error:
        raise ValueError(f"threshold needs scores in column {name!r}. Leave it out for classes. ({error})") from error
    assert isinstance(decided, Feature)
    assert decided.coding.edges == [Edge(threshold)]
    if decided.coding.labels.size > 3:
        raise ValueError(f"Column {name!r} holds {decided.coding.labels[3]!r}, which is no score. Make it missing.")
    return decided


def check_threshold(threshold: object) -> None:
    """Raise ValueError unless it is None or a finite number."""
    is_number = (
        isinstance(threshold, numbers.Real) and not isinstance(threshold, bool) and np.isfinite(float(threshold))
    )
    if threshold is not None and not is_number:
        raise ValueError(f"threshold is {threshold!r}. Give the score from which a row is selected.")


def _key(label: Hashable) -> Hashable:
    """Equal for 1, "1" and True, and for a label in any case."""
    answer = answer_of(label)
    return loose_key(label if answer is None else int(answer))


def find_label(name: Hashable, labels: Sequence[Hashable]) -> int | None:
    """The place of a label that is given in any spelling."""
    exact = [position for position, label in enumerate(labels) if type(label) is type(name) and label == name]
    alike = exact or [position for position, label in enumerate(labels) if _key(label) == _key(name)]
    return alike[0] if alike else None


class AuditClasses(NamedTuple):
    """Those of the prediction and of the truth together."""

    names: list[Hashable]
    of_prediction: np.ndarray  # [code]: its class, or −1
    of_truth: np.ndarray | None
    favourable: int | None  # None unless a verdict can be given
    has_direction: bool = True  # False for scores of which nothing shows what a high one predicts

    def with_favourable(self, name: Hashable | None, columns: Sequence[Hashable]) -> "AuditClasses":
        """Raises ValueError for a name that is no class."""
        position = guess_favourable(self.names, columns) if name is None else find_label(name, self.names)
        if position is None and name is not None:
            raise ValueError(f"favourable is {name!r}, which is no class. The classes are {self.names[:12]}.")
        return self._replace(favourable=position if self.has_direction else None)


def _classes_of(labels: np.ndarray, seen: Sequence[int], names: list[Hashable]) -> np.ndarray:
    """[code]. `seen` are the codes that rows have, in order. Their new labels are added to the names."""
    found = np.full(labels.size, -1)
    for code in (code for code in seen if labels[code] is not None):
        position = find_label(labels[code], names)
        found[code] = len(names) if position is None else position
        names += [labels[code]] * (position is None)
    return found


def of_labels(
    prediction: Feature, predicted: Sequence[int], truth: Feature | None, true: Sequence[int]
) -> AuditClasses:
    """In the order in which they first come in the prediction, and then in the truth."""
    names: list[Hashable] = []
    of_prediction = _classes_of(prediction.coding.labels, predicted, names)
    if truth is None:
        return AuditClasses(names, of_prediction, None, None)
    own = len(names)
    of_truth = _classes_of(truth.coding.labels, true, names)
    shared = int(np.count_nonzero(np.unique(of_truth[of_truth >= 0]) < own))
    true_classes = len(names) - own + shared
    are_spelt_apart = own > 1 and (not shared or shared < own == true_classes)
    are_scores = true_classes == 2 and own > 4
    if true_classes and (are_spelt_apart or are_scores):
        raise ValueError(
            f"Column {prediction.name!r} holds {sorted(names[:own], key=natural_key)[:12]}, but {truth.name!r} holds "
            f"{truth.coding.labels[of_truth >= 0].tolist()[:12]}. Spell the classes alike, or give scores a threshold."
        )
    return AuditClasses(names, of_prediction, of_truth, None)


def of_scores(truth: Feature | None, cells: AuditCells, high_scores: Hashable | None) -> AuditClasses:
    """`high_scores` is the class that they predict. By default it is the true class that they go with."""
    names: list[Hashable] = [False, True] if truth is None else []
    of_truth = None if truth is None else _classes_of(truth.coding.labels, cells.first_seen[-1], names)
    if truth is not None and len(names) != 2:
        raise ValueError(f"A threshold tells two classes apart, but {truth.name!r} has {names[:12]}. Give labels.")
    high = 1 if high_scores is None else find_label(high_scores, names)
    if high is None:
        raise OptionError(Option("high_scores"), f" is {high_scores!r}, which is no class. The classes are {names}.")
    has_direction = True
    if of_truth is not None and high_scores is None:
        side, true = cells.columns[-2].values, of_truth[cells.columns[-1].values]
        rows = np.array([[cells.sums[0, (side == i) & (true == j)].sum() for j in (0, 1)] for i in (0, 1)], float)
        high = int(np.linalg.det(rows) >= 0)
        has_direction = bool(rows.any()) and g_statistic(rows)[0] > Z_95**2
    return AuditClasses(names, np.array([1 - high, high, -1]), of_truth, None, has_direction)
