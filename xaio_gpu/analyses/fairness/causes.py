"""The explanation of why two groups get different predictions: `explain_gap`, on the audit's own codings."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ...backends import NUMPY
from ...common.formatting import list_in_words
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
from .model_outputs import IS_MODEL_OUTPUT
from .restating import restating_columns


def _apply_coding(table: Table, coding: Coding) -> np.ndarray:
    """Return each record's code. Every value that the coding lacks gets the one after its last."""
    column = read_column(coding.name, table.for_backend(NUMPY)[coding.name], NUMPY)
    return np.minimum(NUMPY.pack([coding.encode(column, NUMPY)[0]]).values, coding.labels.size)


@dataclass(frozen=True)
class _GapColumns:
    """The recipe for the table that `explain_gap` is given.

    The attribute's column holds each record's group as text, and a new target says whether the record is selected.
    A numeric prediction is the target as it is.
    """

    attribute: Coding
    prediction: Coding
    is_selected: np.ndarray | None  # [code of the prediction]: 1, 0, or NaN for no prediction; None for an amount
    target_name: Hashable
    copied: list[Hashable]  # the columns that are passed on as they are
    withheld: list[tuple[Coding, np.ndarray]]  # attributes, each with the codes whose records get no group

    def new_columns(self, table: Table) -> dict[Hashable, object]:
        groups = object_array([])
        if table.rows:
            group_of_code = object_array([*map(label_text, self.attribute.labels), None])
            groups = group_of_code[_apply_coding(table, self.attribute)]
            for coding, codes in self.withheld:
                groups[np.isin(_apply_coding(table, coding), codes)] = None
        columns: dict[Hashable, object] = {self.attribute.name: pd.Series(groups, dtype=object)}
        if self.is_selected is not None:
            codes = _apply_coding(table, self.prediction) if table.rows else np.zeros(0, np.intp)
            columns[self.target_name] = np.append(self.is_selected, np.nan)[codes]
        return columns

    def columns(self, table: Table) -> dict[Hashable, object]:
        return {name: table[name] for name in self.copied} | self.new_columns(table)

    def in_batches(self, table: BatchedTable) -> BatchedTable:
        codings = [self.attribute, self.prediction, *(coding for coding, _ in self.withheld)]
        return DerivedTable(table, self.copied, self.new_columns, [coding.name for coding in codings])

    def frame(self, partition: AnyTable) -> pd.DataFrame:
        """Return the columns for one partition of a Dask DataFrame."""
        columns = self.columns(Table(partition).for_backend(NUMPY))
        return pd.DataFrame({name: pd.Series(column).reset_index(drop=True) for name, column in columns.items()})


def _gap_without(
    left_out: Collection[Hashable],
    results: AuditResults,
    attribute: int,
    class_position: int,
    between: tuple[Hashable, Hashable],
) -> Gap | None:
    """Return the gap in two groups' predictions, without the truth and these columns. None if that leaves no column."""
    df = results.df
    audit = results.audit
    roles = audit.request.roles
    coding = audit.attributes[attribute].coding
    features = [name for name in roles.features if name not in (coding.name, *left_out)]
    if not features:
        return None
    class_of_code = audit.classes.by_prediction_code
    recipe = _GapColumns(
        attribute=coding,
        prediction=audit.prediction.coding,
        is_selected=np.where(class_of_code < 0, np.nan, class_of_code == class_position),
        target_name=audit.outcome_in_words(audit.classes.names[class_position]),
        copied=[*features, *roles.auxiliary_columns],
        withheld=[(audit.attributes[j].coding, codes) for j, codes in audit.withheld],
    )
    if audit.amounts:
        name = audit.prediction.name
        recipe = replace(recipe, is_selected=None, target_name=name, copied=[*recipe.copied, name])
    table: AnyTable
    if isinstance(df, BatchedTable):
        table = recipe.in_batches(df)
    elif is_partitioned(df):
        table = df.map_partitions(recipe.frame, meta=recipe.frame(without_rows(df)), enforce_metadata=False)
    else:
        table = recipe.columns(Table(df))
    return explain_gap(
        table,
        recipe.target_name,
        coding.name,
        [str(group) for group in between],
        id_col=roles.id,
        count_col=roles.count,
        weight_col=roles.weight,
        target_type="numeric" if audit.amounts else "auto",
        spelling=roles.spelling,
        backend=results.hardware.backend,
        threads=results.hardware.threads,
    )


def _remainder_in_words(gap: Gap | None) -> str:
    if gap is None:
        return "no column is left to account for the gap"
    return f"the gap between like and like is {gap.with_interval(gap.remainder, gap.remainder_interval)}"


def _explain_prediction_gap(
    results: AuditResults, attribute: int, class_position: int, between: tuple[Hashable, Hashable]
) -> Gap:
    """Return the gap in two groups' predictions. Where a column may hide unequal treatment, it is given both ways.

    The model's own output and the columns that restate the attribute are left out, unless the user named them.
    """

    def without(names: Collection[Hashable]) -> Gap | None:
        return _gap_without(names, results, attribute, class_position, between)

    left_out = dict.fromkeys(results.model_outputs.left_out, IS_MODEL_OUTPUT)
    gap = without(left_out)
    if gap is None:
        outputs = f" but the model's own output, {list(left_out)}," if left_out else ""
        raise ValueError(f"The table has no column{outputs} to account for a gap. Add the model's inputs to it.")
    doubts = []
    restating = {
        name: f"restates {gap.by} in values such as {list_in_words(labels)}"
        for name, labels in restating_columns(results.telling_labels, gap.by, list(map(str, between))).items()
        if name not in left_out and name not in gap.left_out
    }
    unnamed = [name for name in restating if name not in results.audit.request.roles.named]
    if unnamed and (plain := without([*left_out, *unnamed])):
        doubts.append(f"With {list_in_words(unnamed)}, {_remainder_in_words(gap)}.")
        left_out |= {name: f"it {restating.pop(name)}" for name in unnamed}
        gap = plain
    left_out |= gap.left_out
    # A score can hide a bias only by accounting for some of the gap.
    in_mix = set(gap.mix["feature"][(gap.mix["low"] > 0) | (gap.mix["high"] < 0)])
    settling = [name for name in results.model_outputs.doubtful if name in in_mix]
    doubts += [f"{name} {reason}." for name, reason in restating.items()]
    if settling:
        subject = f"{list_in_words(settling)} {'almost settles' if len(settling) == 1 else 'each almost settle'}"
        doubts.append(f"{subject} the prediction alone, and so may be the model's own score, which would hide a bias.")
    other_way = None
    if doubtful := list(dict.fromkeys([*restating, *settling])):
        other_way = without([*left_out, *doubtful])
        doubts.append(f"Without {list_in_words(doubtful)}, {_remainder_in_words(other_way)}.")
    doubts = [" ".join(doubts)] if doubts else []
    title = results.audit.outcome_for_readers(results.audit.classes.names[class_position])
    return replace(gap, title=title, left_out=left_out, doubts=[*gap.doubts, *doubts], without=other_way)


def compared_row(results: AuditResults, attribute: Hashable, group: Hashable | None) -> pd.Series | None:
    """Return the row of the group table for the group that is to be compared with an attribute's reference.

    By default it is the worst treated among the groups that fail the four-fifths rule, or else among those that are
    large enough to judge, or else among all that have `MIN_ROWS`. If it is unknown which outcome is wanted, it is the
    one with the widest gap. Return None if there is no such group.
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
    gaps = table[f"{results.audit.leading_figure}_gap"]
    is_worse = (gaps < 0) & results.audit.has_verdicts
    return table.iloc[np.lexsort([gaps.abs(), is_worse, is_judged, fails])[-1]]


def explain_row(results: AuditResults, row: pd.Series) -> Gap:
    """Return the gap between the group of a row of the group table and its reference. The result is cached."""
    attribute = list(results.audit.request.attributes).index(row["attribute"])
    class_position = find_label(row["target_label"], results.audit.classes.names)
    assert class_position is not None
    key = attribute, class_position, (row["reference"], row["group"])
    if key not in results.gaps:
        results.gaps[key] = _explain_prediction_gap(results, *key)
    return results.gaps[key]


def widest_gaps(results: AuditResults) -> list[tuple[pd.Series, Gap]]:
    """Return the default `compared_row` and its gap, for each attribute that has a gap to explain."""
    if not results.can_explain_gaps:
        return []
    rows = (compared_row(results, attribute, None) for attribute in results.audit.request.attributes)
    gap_column = f"{results.audit.leading_figure}_gap"
    return [(row, explain_row(results, row)) for row in rows if row is not None and row[gap_column]]
