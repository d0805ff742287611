"""`Audit`: a table's rows counted by sensitive attributes, prediction and truth."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...backends import NUMPY
from ...backends.arrays import Codes
from ...common.forking import cached_property
from ...encoding.features import ColumnOptions, Feature
from ...encoding.roles import Roles
from ...encoding.weights import Weighting
from ...profiling.feature_coding import CodingContext
from ...tables.group_sums import group_sums
from ...text.labels import MISSING, label_text
from .amounts import Amounts
from .audit_classes import AuditClasses
from .audit_coding import is_non_answer
from .audit_counts import WEIGHT_SUMS, AuditCells
from .favourable import as_yes_or_no

MIN_CENSORED_SHARE = 0.05  # The truth follows the prediction if classes with no truth at all hold this share of rows.


class AuditRequest(NamedTuple):
    """The checked arguments of `Fairness.fit` that say what is audited."""

    roles: Roles  # Its features are the attributes, and the columns that may be proxies or account for a gap.
    attributes: Mapping[Hashable, ColumnOptions]
    prediction: Hashable
    truth: Hashable | None
    threshold: float | None = None
    high_scores: Hashable | None = None
    favourable: Hashable | None = None
    predict_type: str = "auto"

    @property
    def outcome_columns(self) -> list[Hashable]:
        """The names of the prediction, and of any truth."""
        return [self.prediction] if self.truth is None else [self.prediction, self.truth]


class Crosstab(NamedTuple):
    """The rows that have a prediction, by group, true class and predicted class.

    The groups are those of one attribute, or of an intersection. One more true class, the last, stands for unknown.
    """

    name: Hashable
    groups: list[Hashable]
    sums: np.ndarray  # int64 [the sums of `AuditCells`, group, true class, predicted class]
    codes: list[np.ndarray]  # for each attribute: [group]
    is_answer: np.ndarray  # [group]: False if any of its values is missing, or a non-answer such as "unknown"

    @property
    def group_names(self) -> list[Hashable]:
        """The groups, with a name in place of None for missing values."""
        return [MISSING if group is None else group for group in self.groups]

    @property
    def group_rows(self) -> np.ndarray:
        """The number of rows in each group."""
        return self.sums[0].sum(axis=(1, 2))


@dataclass(frozen=True)
class Audit:
    """The counts from which every rate of a fairness audit is computed, with the codings behind them.

    Methods take an `attribute` by its position in `attributes`.
    """

    request: AuditRequest
    context: CodingContext
    weighting: Weighting | None
    attributes: list[Feature]
    outcomes: list[Feature]  # the prediction, and any truth
    classes: AuditClasses  # An amount has just one, which every row with a value is in.
    amounts: Amounts | None  # None if the prediction holds classes, or scores that are cut into them
    cells: AuditCells  # Its columns are the attributes, then the prediction, and then any truth.
    rows_with_no_weight: int
    skipped_rows: int  # totals and repeated headers
    withheld: Sequence[tuple[int, np.ndarray]] = ()  # the groups left out for privacy, as (attribute, codes)
    recut: Sequence[Hashable] = ()  # the attributes in which a badly treated range was made a group

    @property
    def prediction(self) -> Feature:
        return self.outcomes[0]

    @property
    def leading_figure(self) -> str:
        """The name of the figure by which groups are compared first of all."""
        return "mean" if self.amounts else "selection_rate"

    @property
    def predicted_class(self) -> np.ndarray:
        """Each cell's predicted class, or −1 if it has no prediction."""
        return self.classes.by_prediction_code[self.cells.columns[len(self.attributes)].values]

    @property
    def _true_class(self) -> np.ndarray:
        """Each cell's true class, or −1 if that is unknown."""
        if self.classes.by_truth_code is None:
            return np.full(self.predicted_class.size, -1)
        return self.classes.by_truth_code[self.cells.columns[-1].values]

    @property
    def has_prediction(self) -> np.ndarray:
        """A mask of the cells that have a prediction."""
        return self.predicted_class >= 0

    @property
    def rows_with_no_prediction(self) -> int:
        """The number of rows that have no prediction, and so count for no rate."""
        return int(self.cells.rows[~self.has_prediction].sum())

    @property
    def rows_with_no_truth(self) -> int:
        """The number of rows that have a prediction but no true class, and so count only for selection rates."""
        return int(self.cells.rows[self.has_prediction & (self._true_class < 0)].sum())

    @cached_property
    def truth_follows_prediction(self) -> bool:
        """Whether the truth is known only after some predictions, as a declined loan is never repaid."""
        kept = self.has_prediction
        predicted = self.predicted_class[kept]
        rows = self.cells.rows[kept]
        all_rows = np.bincount(predicted, rows)
        with_truth = np.bincount(predicted, rows * (self._true_class[kept] >= 0))
        return bool(with_truth.any() and all_rows[with_truth == 0].sum() >= MIN_CENSORED_SHARE * rows.sum())

    @property
    def has_verdicts(self) -> bool:
        """Whether the favourable class is known, without which the four-fifths rule cannot be applied."""
        return self.classes.favourable is not None

    @cached_property
    def rated_classes(self) -> list[int]:
        """The positions of the classes whose rates are reported: the favourable one or, if none is known, all.

        Being selected is usually the rarer outcome, so the least often predicted class then comes first. A class that
        is never predicted comes last.
        """
        if self.classes.favourable is not None:
            return [self.classes.favourable]
        kept = self.has_prediction
        rows = np.bincount(self.predicted_class[kept], self.cells.rows[kept], len(self.classes.names))
        return np.lexsort([rows, rows == 0]).tolist()

    def outcome_in_words(self, label: Hashable) -> str:
        """Return a predicted class in words, such as "approved = yes" or "score >= 0.5"."""
        request = self.request
        if self.amounts:
            return str(request.prediction)
        if request.threshold is None:
            return f"{request.prediction} = {label}"
        is_high = label == self.classes.names[self.classes.by_prediction_code[1]]
        return f"{request.prediction} {'>=' if is_high else '<'} {request.threshold:g}"

    def outcome_for_readers(self, label: Hashable) -> str:
        """Return a predicted class as a page names it, such as “approved”, or the name of a predicted amount."""
        request = self.request
        if self.amounts:
            return str(request.prediction)
        if request.threshold is not None:
            is_high = label == self.classes.names[self.classes.by_prediction_code[1]]
            return f"a {request.prediction} {'of at least' if is_high else 'under'} {request.threshold:g}"
        answer = as_yes_or_no(label) if len(self.classes.names) <= 2 else None
        if answer is not None:
            return f"“{'' if answer else 'not '}{request.prediction}”"
        return f"“{label}”" if isinstance(label, str) else f"“{request.prediction} {label}”"

    def group_for_readers(self, attribute: Hashable, group: Hashable) -> str:
        """Return a group as a condition, such as "age is under 26"."""
        words = next((one.coding.bin_words for one in self.attributes if one.name == attribute), {})
        return f"{attribute} is {words.get(group, group)}"

    def effective_rows(self, sums: np.ndarray) -> np.ndarray:
        """Return Kish's effective number of rows, from an array whose first axis is the sums of `AuditCells`."""
        rows, weight_sum, squares = sums[:WEIGHT_SUMS].astype(np.float64)
        if self.weighting is None:
            return rows
        return np.minimum(self.weighting.effective_rows(weight_sum, squares), rows)

    def group_codes(self, attribute: int) -> list[int]:
        """Return the codes of the groups that have a prediction: bins in ascending order, others as they appear."""
        used = set(self.cells.columns[attribute].values[self.has_prediction].tolist())
        codes = [code for code in self.cells.first_seen[attribute] if code in used]
        return codes if self.attributes[attribute].coding.edges is None else sorted(codes)

    def groups_with_no_prediction(self, attribute: int) -> dict[Hashable, int]:
        """Return the number of rows in each of an attribute's groups in which no row has a prediction."""
        rows = np.bincount(self.cells.columns[attribute].values, self.cells.rows)
        codes = sorted(set(self.cells.first_seen[attribute]) - set(self.group_codes(attribute)))
        return {self.attributes[attribute].coding.labels[code]: int(rows[code]) for code in codes}

    def crosstab(self, attributes: Sequence[int]) -> Crosstab:
        """Return the crosstab of one attribute, or of the intersection of several, whose names are joined by ×."""
        kept = self.has_prediction
        ranks = []
        for attribute in attributes:
            column = self.cells.columns[attribute]
            order = self.group_codes(attribute)
            rank = np.zeros(column.size, np.int64)
            rank[order] = np.arange(len(order))
            ranks.append(Codes(rank[column.values[kept]], len(order)))
        group, examples = NUMPY.factorize(NUMPY.pack(ranks))
        codes = [self.cells.columns[j].values[kept][examples] for j in attributes]
        values = [self.attributes[j].coding.labels[by_group] for j, by_group in zip(attributes, codes, strict=True)]
        is_answer = ~np.any([list(map(is_non_answer, labels)) for labels in values], axis=0)
        class_count = len(self.classes.names)
        true = Codes(self._true_class[kept] % (class_count + 1), class_count + 1)  # −1 becomes the last class.
        predicted = Codes(self.predicted_class[kept], class_count)
        sums = group_sums([group, true, predicted], self.cells.sums[:, kept], None, NUMPY)
        if len(attributes) == 1:
            return Crosstab(self.attributes[attributes[0]].name, values[0].tolist(), sums, codes, is_answer)
        groups: list[Hashable] = [" × ".join(map(label_text, labels)) for labels in zip(*values, strict=True)]
        return Crosstab(self.intersection_name(attributes), groups, sums, codes, is_answer)

    def intersection_name(self, attributes: Sequence[int]) -> str:
        """Return a name such as "sex × race"."""
        return " × ".join(str(self.attributes[attribute].name) for attribute in attributes)
