"""The columns that *restate* a sensitive attribute, as a column with the labels Husband and Wife restates sex."""

import itertools
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ...common.stats import nonzero_divisor
from ...encoding.features import RARE_ROWS, ColumnOptions, Feature
from ...profiling.feature_coding import decide_column
from ...tables.source import Source
from ...text.labels import label_text
from .audit import Audit
from .proxies import candidate_context, contingency_tables

MAX_STRAY_RATIO = 0.1  # A label gives a group away if it cuts the share of all other groups to this part of itself.
MIN_RESTATING_SHARE = 0.1  # of two groups' rows, which such labels must cover


class TellingLabel(NamedTuple):
    """A label whose rows are nearly all in one group."""

    attribute: Hashable
    group: str
    column: Hashable
    label: str
    weight: float  # of its rows in that group
    group_weight: float


def find_telling_labels(source: Source, audit: Audit) -> list[TellingLabel]:
    """Return the labels of all columns that give away a group of some attribute, the commonest first."""
    context = candidate_context(source, audit)
    decided = source.answer_all(
        [decide_column(name, ColumnOptions(), context) for name in audit.request.roles.features]
    )
    columns = [column for column in decided if isinstance(column, Feature) and column.coding.edges is None]
    if not columns:
        return []
    tables = source.answer(contingency_tables(audit.attributes, columns, audit))
    found = []
    for (attribute, column), sums in zip(itertools.product(audit.attributes, columns), tables, strict=True):
        weights, squares = sums.astype(np.float64)  # [group, label]
        rows = audit.weighting.effective_rows(weights, squares) if audit.weighting else weights
        group_weights = weights.sum(axis=1, keepdims=True)
        strays = 1 - weights / nonzero_divisor(weights.sum(axis=0))
        is_telling = (strays <= MAX_STRAY_RATIO * (1 - group_weights / weights.sum())) & (rows >= RARE_ROWS)
        for group, label in np.argwhere(is_telling & (column.name != attribute.name)):
            texts = label_text(attribute.coding.labels[group]), label_text(column.coding.labels[label])
            found.append(
                TellingLabel(
                    attribute.name, texts[0], column.name, texts[1], weights[group, label], group_weights[group, 0]
                )
            )
    return sorted(found, key=lambda label: -label.weight)


def restating_columns(
    labels: Sequence[TellingLabel], attribute: Hashable, groups: Sequence[str]
) -> dict[Hashable, list[str]]:
    """Return the columns with labels that give away both of two groups, each with the commonest such label of each."""
    found = {}
    for column in dict.fromkeys(label.column for label in labels):
        own = [label for label in labels if (label.attribute, label.column) == (attribute, column)]
        by_group = [[label for label in own if label.group == group] for group in groups]
        if all(by_group):
            covered = sum(label.weight for label in itertools.chain(*by_group))
            if covered >= MIN_RESTATING_SHARE * sum(first.group_weight for first, *_ in by_group):
                found[column] = [first.label for first, *_ in by_group]
    return found
