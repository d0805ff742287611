"""Reads a table for an audit, and holds its counts."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...backends import PLAIN
from ...backends.arrays import Codes
from ...common.errors import Option
from ...common.forking import cached_property
from ...encoding.features import ColumnOptions, Feature
from ...encoding.roles import Roles
from ...encoding.weights import Weighting
from ...profiling import target_totals
from ...profiling.feature_coding import CodingContext
from ...profiling.outcome import first_reading
from ...profiling.scope import Scope
from ...tables.group_sums import group_sums
from ...tables.source import Source
from ...text.labels import MISSING, label_text
from . import audit_coding
from .audit_coding import AuditClasses
from .audit_counts import AuditCells, count_audit_cells

COMMON = 0.05  # of the rows


class AuditRequest(NamedTuple):
    """What is to be audited."""

    roles: Roles  # Its features are all the columns that have no other part, and the attributes.
    attributes: Mapping[Hashable, ColumnOptions]
    prediction: Hashable
    truth: Hashable | None
    threshold: float | None = None
    high_scores: Hashable | None = None
    favourable: Hashable | None = None


class Crosstab(NamedTuple):
    """Of one attribute, or of several together. The last true class stands for an unknown one."""

    name: Hashable
    groups: list[Hashable]
    sums: np.ndarray  # int64 [rows, mass and squared weights; group; true class; predicted class]
    codes: list[np.ndarray]  # per attribute: each group's code
    is_answer: np.ndarray  # [group]: whether it is named by real values, and not by a missing one or "unknown"

    @property
    def group_names(self) -> list[Hashable]:
        """The groups, with a name for that of missing values."""
        return [MISSING if group is None else group for group in self.groups]


@dataclass(frozen=True)
class Audit:
    """The cells' columns are the attributes, the prediction, and any truth."""

    request: AuditRequest
    setting: CodingContext
    weighting: Weighting | None
    attributes: list[Feature]
    prediction: Feature
    classes: AuditClasses
    cells: AuditCells
    rows_with_no_weight: int
    skipped_rows: int  # that are not data
    withheld: Sequence[tuple[int, np.ndarray]] = ()  # the groups left out for privacy: an attribute's place, and codes

    @property
    def predicted(self) -> np.ndarray:
        """[cell]: its class, or −1."""
        return self.classes.of_prediction[self.cells.columns[len(self.attributes)].values]

    @property
    def _true(self) -> np.ndarray:
        of_truth = self.classes.of_truth
        return np.full(self.predicted.size, -1) if of_truth is None else of_truth[self.cells.columns[-1].values]

    @property
    def rows_with_no_prediction(self) -> int:
        """They are left out."""
        return int(self.cells.sums[0, self.predicted < 0].sum())

    @property
    def rows_with_no_truth(self) -> int:
        """Of the others. They count only for the rates that need none."""
        return int(self.cells.sums[0, (self.predicted >= 0) & (self._true < 0)].sum())

    @cached_property
    def truth_follows_prediction(self) -> bool:
        """Whether a common prediction never has a truth, as a declined loan is never repaid."""
        kept = self.predicted >= 0
        rows = self.cells.sums[0, kept]
        predicted, known = (np.bincount(self.predicted[kept], part) for part in (rows, rows * (self._true[kept] >= 0)))
        return bool(known.any() and predicted[known == 0].sum() >= COMMON * rows.sum())

    @property
    def has_verdicts(self) -> bool:
        """Whether it is known which prediction people want."""
        return self.classes.favourable is not None

    @cached_property
    def rated_classes(self) -> list[int]:
        """The favourable one or, if none is known, each: the least often predicted first, as what selects is rare."""
        if self.classes.favourable is not None:
            return [self.classes.favourable]
        kept = self.predicted >= 0
        rows = np.bincount(self.predicted[kept], self.cells.sums[0, kept], len(self.classes.names))
        return np.lexsort([rows, rows == 0]).tolist()

    def outcome(self, label: Hashable) -> str:
        """A predicted class in words, such as "approved = yes"."""
        request = self.request
        if request.threshold is None:
            return f"{request.prediction} = {label}"
        is_high = label == self.classes.names[self.classes.of_prediction[1]]
        return f"{request.prediction} {'>=' if is_high else '<'} {request.threshold:g}"

    def groups_with_no_prediction(self, position: int) -> dict[Hashable, int]:
        """Of one attribute, with their rows."""
        rows = np.bincount(self.cells.columns[position].values, self.cells.sums[0])
        lacking = sorted(set(self.cells.first_seen[position]) - set(self.group_codes(position)))
        return {self.attributes[position].coding.labels[code]: int(rows[code]) for code in lacking}

    def evidence(self, sums: np.ndarray) -> np.ndarray:
        """Kish's effective rows, from [rows, mass and squared weights; …]."""
        rows, weight_sum, squares = sums.astype(np.float64)
        if self.weighting is None:
            return rows
        return np.minimum(weight_sum**2 / np.maximum(squares, 1) / self.weighting.heaviest_integer, rows)

    def group_codes(self, position: int) -> list[int]:
        """One attribute's codes that rows with a prediction have: bins in their order, and others as they come."""
        used = set(self.cells.columns[position].values[self.predicted >= 0].tolist())
        codes = [code for code in self.cells.first_seen[position] if code in used]
        return codes if self.attributes[position].coding.edges is None else sorted(codes)

    def crosstab(self, positions: Sequence[int]) -> Crosstab:
        """Of the attributes at these places. The groups of several are named by their values."""
        kept = self.predicted >= 0
        ranks = []
        for position in positions:
            order = self.group_codes(position)
            rank = np.zeros(self.cells.columns[position].size, np.int64)
            rank[order] = np.arange(len(order))
            ranks.append(Codes(rank[self.cells.columns[position].values[kept]], len(order)))
        group, examples = PLAIN.number(PLAIN.pack(ranks))
        codes = [self.cells.columns[j].values[kept][examples] for j in positions]
        values = [self.attributes[j].coding.labels[own] for j, own in zip(positions, codes, strict=True)]
        is_answer = ~np.any([list(map(audit_coding.is_non_answer, labels)) for labels in values], axis=0)
        classes = len(self.classes.names)
        true = Codes(self._true[kept] % (classes + 1), classes + 1)
        predicted = Codes(self.predicted[kept], classes)
        sums = group_sums([group, true, predicted], self.cells.sums[:, kept], None, PLAIN)
        if len(positions) == 1:
            return Crosstab(self.attributes[positions[0]].name, values[0].tolist(), sums, codes, is_answer)
        name = " × ".join(str(self.attributes[position].name) for position in positions)
        groups: list[Hashable] = [" × ".join(map(label_text, labels)) for labels in zip(*values, strict=True)]
        return Crosstab(name, groups, sums, codes, is_answer)


def _naming_the_outcome(request: AuditRequest) -> list[Hashable]:
    """The columns whose names tell what a yes is. A score's name does not, since it may rise or fall with that."""
    columns = [request.prediction, request.truth] if request.threshold is None else [request.truth]
    return [name for name in columns if name is not None]


def take_audit(source: Source, request: AuditRequest) -> Audit:
    """Raises ValueError for columns that cannot be audited."""
    roles = request.roles
    scope = Scope(roles.count, roles.weight, reading=first_reading(roles))
    counts, extent = source.answer(target_totals.count_rows(scope))
    said = replace(roles.spelling, decimal=None, dates=None, years_from=None)
    setting = CodingContext(scope, counts.rows, source.travels, True, roles.spelling, frozenset(request.attributes))
    for_labels = replace(setting, said=said)
    plans = [audit_coding.code_attribute(name, wish, setting) for name, wish in request.attributes.items()]
    if request.threshold is None:
        remedy = "If they are scores, give ", Option("threshold"), "."
        plans.append(audit_coding.code_labels(request.prediction, for_labels, *remedy))
    else:
        plans.append(audit_coding.code_scores(request.prediction, request.threshold, setting))
    if request.truth is not None:
        plans.append(audit_coding.code_labels(request.truth, for_labels, "Give the true classes, or leave it out."))
    coded = source.answer_all(plans)
    weighting = target_totals.weighting(extent)
    cells = source.answer(count_audit_cells(coded, scope, weighting))

    width = len(request.attributes)
    prediction = coded[width]
    truth = None if request.truth is None else coded[-1]
    if request.threshold is None:
        classes = audit_coding.of_labels(prediction, cells.first_seen[width], truth, cells.first_seen[-1])
    else:
        classes = audit_coding.of_scores(truth, cells, request.high_scores)
    if (classes.of_prediction[cells.first_seen[width]] < 0).all():
        raise ValueError(f"No row has a prediction in {request.prediction!r}. Check that it is the right column.")
    classes = classes.with_favourable(request.favourable, _naming_the_outcome(request))
    weightless = counts.counted_rows - counts.rows
    return Audit(
        request, setting, weighting, coded[:width], prediction, classes, cells, weightless, len(source.skipped)
    )
