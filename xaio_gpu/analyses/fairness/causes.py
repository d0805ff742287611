"""The explanation of why two groups are selected at different rates: `explain_gap`, on the audit's own codings."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ...backends import NUMPY
from ...encoding.codebook import Coding
from ...encoding.privacy import MIN_ROWS
from ...tables.batched_table import BatchedTable, DerivedTable
from ...tables.column_forms import object_array
from ...tables.column_reading import read_column
from ...tables.dask_frames import is_partitioned, without_rows
from ...tables.frames import AnyTable
from ...tables.table import Table, suggest_name
from ...text.labels import label_text
from ..gap.explain_gap import explain_gap
from ..gap.gap_result import Gap
from .audit_classes import find_label
from .audit_results import AuditResults
from .group_table import FAILS
from .model_outputs import IS_MODEL_OUTPUT, warning_about


def _apply_coding(table: Table, coding: Coding) -> np.ndarray:
    """Return each record's code. Every value that the coding lacks gets the one after its last."""
    column = read_column(coding.name, table.for_backend(NUMPY)[coding.name], NUMPY)
    return np.minimum(NUMPY.pack([coding.encode(column, NUMPY)[0]]).values, coding.labels.size)


@dataclass(frozen=True)
class _GapColumns:
    """The recipe for the table that `explain_gap` is given.

    The attribute's column holds each record's group as text, and a new target says whether the record is selected.
    """

    attribute: Coding
    prediction: Coding
    is_selected: np.ndarray  # [code of the prediction]: 1, 0, or NaN for no prediction
    target_name: str
    copied: list[Hashable]  # the columns that are passed on as they are
    withheld: list[tuple[Coding, np.ndarray]]  # attributes, each with the codes whose records get no group

    def new_columns(self, table: Table) -> dict[Hashable, object]:
        groups, target = object_array([]), np.zeros(0)
        if table.rows:
            group_of_code = object_array([*map(label_text, self.attribute.labels), None])
            groups = group_of_code[_apply_coding(table, self.attribute)]
            for coding, codes in self.withheld:
                groups[np.isin(_apply_coding(table, coding), codes)] = None
            target = np.append(self.is_selected, np.nan)[_apply_coding(table, self.prediction)]
        return {self.attribute.name: pd.Series(groups, dtype=object), self.target_name: target}

    def columns(self, table: Table) -> dict[Hashable, object]:
        return {name: table[name] for name in self.copied} | self.new_columns(table)

    def in_batches(self, table: BatchedTable) -> BatchedTable:
        codings = [self.attribute, self.prediction, *(coding for coding, _ in self.withheld)]
        return DerivedTable(table, self.copied, self.new_columns, [coding.name for coding in codings])

    def frame(self, partition: AnyTable) -> pd.DataFrame:
        """Return the columns for one partition of a Dask DataFrame."""
        columns = self.columns(Table(partition).for_backend(NUMPY))
        return pd.DataFrame({name: pd.Series(column).reset_index(drop=True) for name, column in columns.items()})


def _explain_selection_gap(
    results: AuditResults, attribute: int, class_position: int, between: tuple[Hashable, Hashable]
) -> Gap:
    """Return the gap in how often two groups are predicted a class. The truth and the model's output stay out of it."""
    df = results.df
    audit = results.audit
    outputs = results.model_outputs.left_out
    if outputs and not results.can_explain_gaps:
        raise ValueError(
            f"Only the model's own output could account for a gap: {outputs}. Add the model's inputs to the table."
        )
    roles = audit.request.roles
    coding = audit.attributes[attribute].coding
    class_of_code = audit.classes.by_prediction_code
    recipe = _GapColumns(
        attribute=coding,
        prediction=audit.prediction.coding,
        is_selected=np.where(class_of_code < 0, np.nan, class_of_code == class_position),
        target_name=audit.outcome_in_words(audit.classes.names[class_position]),
        copied=[name for name in [*roles.features, *roles.auxiliary_columns] if name not in (coding.name, *outputs)],
        withheld=[(audit.attributes[j].coding, codes) for j, codes in audit.withheld],
    )
    table: AnyTable
    if isinstance(df, BatchedTable):
        table = recipe.in_batches(df)
    elif is_partitioned(df):
        table = df.map_partitions(recipe.frame, meta=recipe.frame(without_rows(df)), enforce_metadata=False)
    else:
        table = recipe.columns(Table(df))
    gap = explain_gap(
        table,
        recipe.target_name,
        coding.name,
        [str(group) for group in between],
        id_col=roles.id,
        count_col=roles.count,
        weight_col=roles.weight,
        spelling=roles.spelling,
        backend=results.hardware.backend,
        threads=results.hardware.threads,
    )
    left_out = dict.fromkeys(outputs, IS_MODEL_OUTPUT) | gap.left_out
    doubts = [warning_about(name) for name in results.model_outputs.doubtful if name not in left_out]
    return replace(gap, left_out=left_out, doubts=doubts)


def compared_row(results: AuditResults, attribute: Hashable, group: Hashable | None) -> pd.Series | None:
    """Return the row of the group table for the group that is to be compared with an attribute's reference.

    By default it is the one with the widest gap among the groups that fail the four-fifths rule, or else among those
    that are large enough to judge, or else among all that have `MIN_ROWS`. Return None if there is no such group.
    """
    table = results.groups[list(results.audit.request.attributes).index(attribute)]
    table = table[(table["group"] != table["reference"]) & (table["target_label"] == results.leading_class)]
    table = table[table["rows"] >= (MIN_ROWS if group is None else 2)]
    if group is not None:
        names = list(dict.fromkeys(table["group"]))
        position = find_label(group, names)
        if position is None:
            hint = suggest_name(group, names, "others")
            raise ValueError(
                f"{group!r} is not a group of {attribute!r} that can be compared with the reference group. {hint}"
            )
        table = table[table["group"] == names[position]]
    if table.empty:
        return None
    fails = table["four_fifths"] == FAILS
    is_judged = ~table["too_small"] | fails
    return table.iloc[np.lexsort([table["selection_rate_gap"].abs(), is_judged, fails])[-1]]


def explain_row(results: AuditResults, row: pd.Series) -> Gap:
    """Return the gap between the group of a row of the group table and its reference. The result is cached."""
    attribute = list(results.audit.request.attributes).index(row["attribute"])
    class_position = find_label(row["target_label"], results.audit.classes.names)
    assert class_position is not None
    key = attribute, class_position, (row["reference"], row["group"])
    if key not in results.gaps:
        results.gaps[key] = _explain_selection_gap(results, *key)
    return results.gaps[key]


def widest_gaps(results: AuditResults) -> list[tuple[pd.Series, Gap]]:
    """Return the default `compared_row` and its gap, for each attribute that has a gap to explain."""
    if not results.can_explain_gaps:
        return []
    rows = (compared_row(results, attribute, None) for attribute in results.audit.request.attributes)
    return [(row, explain_row(results, row)) for row in rows if row is not None and row["selection_rate_gap"]]
