"""The classes of an audit, which match the labels or scores of the prediction with the labels of the truth."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ...common.errors import Option, OptionError
from ...common.stats import Z_95, g_statistic
from ...encoding.features import Feature
from ...text.labels import loose_key, natural_key
from .audit_counts import AuditCells
from .favourable import as_yes_or_no, guess_favourable

MAX_PREDICTED_FOR_TWO = 4  # More predicted values than this, against two true classes, are taken for scores.


def _label_key(label: Hashable) -> Hashable:
    """Return a key that is the same for 1, "1", "yes" and True, and for a label in any case."""
    answer = as_yes_or_no(label)
    return loose_key(label if answer is None else int(answer))


def find_label(name: Hashable, labels: Sequence[Hashable]) -> int | None:
    """Return the position of the label that `name` means in any spelling, or None. An exact match comes first."""
    matches = [position for position, label in enumerate(labels) if type(label) is type(name) and label == name]
    matches = matches or [position for position, label in enumerate(labels) if _label_key(label) == _label_key(name)]
    return matches[0] if matches else None


class AuditClasses(NamedTuple):
    """The classes that occur in the prediction or the truth, and the map from each column's codes to them."""

    names: list[Hashable]
    by_prediction_code: np.ndarray  # [code]: its class, or −1 for none
    by_truth_code: np.ndarray | None  # [code]: its class, or −1 for none
    favourable: int | None  # the position of the favourable class; None if no verdict can be given
    has_direction: bool = True  # False if the truth does not show which class high scores predict

    @classmethod
    def of_amounts(cls, prediction: Hashable, truth: Hashable | None = None) -> "AuditClasses":
        """Return the one class of a numeric prediction, for columns that `code_amounts` has coded."""
        by_code = np.array([0, -1])
        return cls([prediction], by_code, None if truth is None else by_code, None)

    def with_favourable(self, name: Hashable | None, columns: Sequence[Hashable]) -> "AuditClasses":
        """Return the classes with the favourable one set to `name` or, for None, guessed with the help of `columns`.

        It stays unknown for scores that have no direction. Raise ValueError if `name` is not a class.
        """
        position = guess_favourable(self.names, columns) if name is None else find_label(name, self.names)
        if position is None and name is not None:
            raise ValueError(f"favourable is {name!r}, which is no class. The classes are {self.names[:12]}.")
        return self._replace(favourable=position if self.has_direction else None)


def _add_classes(labels: np.ndarray, used_codes: Sequence[int], names: list[Hashable]) -> np.ndarray:
    """Append a column's new classes to `names`, in the order of `used_codes`. Return each code's class, or −1."""
    class_of_code = np.full(labels.size, -1)
    for code in used_codes:
        if labels[code] is None:
            continue
        position = find_label(labels[code], names)
        if position is None:
            position = len(names)
            names.append(labels[code])
        class_of_code[code] = position
    return class_of_code


def classes_of_labels(
    prediction: Feature, prediction_codes: Sequence[int], truth: Feature | None, truth_codes: Sequence[int]
) -> AuditClasses:
    """Return the classes of predicted labels, in the order of the prediction's codes and then of the truth's.

    Raise ValueError if the two columns seem to spell their classes differently, or the prediction to hold scores.
    """
    names: list[Hashable] = []
    by_prediction_code = _add_classes(prediction.coding.labels, prediction_codes, names)
    if truth is None:
        return AuditClasses(names, by_prediction_code, None, None)
    predicted_count = len(names)
    by_truth_code = _add_classes(truth.coding.labels, truth_codes, names)
    shared_count = int(np.count_nonzero(np.unique(by_truth_code[by_truth_code >= 0]) < predicted_count))
    true_count = len(names) - predicted_count + shared_count
    are_spelt_differently = predicted_count > 1 and (not shared_count or shared_count < predicted_count == true_count)
    are_scores = true_count == 2 and predicted_count > MAX_PREDICTED_FOR_TWO
    if true_count and (are_spelt_differently or are_scores):
        predicted_labels = sorted(names[:predicted_count], key=natural_key)
        true_labels = truth.coding.labels[by_truth_code >= 0].tolist()
        raise ValueError(
            f"Column {prediction.name!r} holds {predicted_labels[:12]}, but {truth.name!r} holds {true_labels[:12]}. "
            "Spell the classes alike, or give scores a threshold."
        )
    return AuditClasses(names, by_prediction_code, by_truth_code, None)


def _infer_high_class(cells: AuditCells, by_truth_code: np.ndarray) -> tuple[int, bool]:
    """Return the true class that high scores go with, and whether a G-test finds that significant at 5%."""
    side = cells.columns[-2].values
    true_class = by_truth_code[cells.columns[-1].values]
    rows = np.array([[cells.rows[(side == i) & (true_class == j)].sum() for j in (0, 1)] for i in (0, 1)], float)
    return int(np.linalg.det(rows) >= 0), bool(rows.any()) and g_statistic(rows)[0] > Z_95**2


def classes_of_scores(truth: Feature | None, cells: AuditCells, high_scores: Hashable | None) -> AuditClasses:
    """Return the two classes of scores that are cut at a threshold: those of the truth, or else False and True.

    `high_scores` is the class that high scores predict. By default it is the true class that they go with, or True.
    """
    names: list[Hashable] = [False, True]
    by_truth_code = None
    if truth is not None:
        names = []
        by_truth_code = _add_classes(truth.coding.labels, cells.first_seen[-1], names)
        if len(names) != 2:
            raise ValueError(
                f"A threshold tells two classes apart, but {truth.name!r} has {names[:12]}. "
                "Give predicted classes in place of scores."
            )
    high = 1 if high_scores is None else find_label(high_scores, names)
    if high is None:
        raise OptionError(Option("high_scores"), f" is {high_scores!r}, which is no class. The classes are {names}.")
    has_direction = True
    if by_truth_code is not None and high_scores is None:
        high, has_direction = _infer_high_class(cells, by_truth_code)
    return AuditClasses(names, np.array([1 - high, high, -1]), by_truth_code, None, has_direction)
