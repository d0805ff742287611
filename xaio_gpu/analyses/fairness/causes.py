"""Why two groups are selected at different rates: `explain_gap`, on the audit's own groups and classes."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ...backends import PLAIN
from ...encoding.codebook import Coding
from ...tables.columns import objects, read_column
from ...tables.table import AnyTable, Table, is_partitioned, without_rows
from ...text.labels import label_text
from ..gap.explain_gap import explain_gap
from ..gap.gap_result import Gap
from . import model_outputs
from .audit_results import AuditResults


def _codes(table: Table, coding: Coding) -> np.ndarray:
    column = read_column(coding.name, table.for_backend(PLAIN)[coding.name], PLAIN)
    return np.minimum(PLAIN.pack([coding.apply(column, PLAIN)[0]]).values, coding.labels.size)


@dataclass(frozen=True)
class _GapColumns:
    """Puts each row's group in the attribute's place, and adds whether it is selected."""

    attribute: Coding
    prediction: Coding
    is_selected: np.ndarray  # [code of the prediction]: 1, 0, or NaN
    title: str
    kept: list[Hashable]
    withheld: list[tuple[Coding, np.ndarray]]  # attributes, with the codes whose rows are in no group

    def columns(self, table: Table) -> dict[Hashable, object]:
        groups = objects([*map(label_text, self.attribute.labels), None])
        own = {self.attribute.name: pd.Series(groups[:0], dtype=object), self.title: np.zeros(0)}
        if table.rows:
            of_rows = groups[_codes(table, self.attribute)]
            for coding, codes in self.withheld:
                of_rows[np.isin(_codes(table, coding), codes)] = None
            own[self.attribute.name] = pd.Series(of_rows, dtype=object)
            own[self.title] = np.append(self.is_selected, np.nan)[_codes(table, self.prediction)]
        return {name: table[name] for name in self.kept} | own

    def frame(self, part: AnyTable) -> pd.DataFrame:
        columns = self.columns(Table(part).for_backend(PLAIN))
        return pd.DataFrame({name: pd.Series(column).reset_index(drop=True) for name, column in columns.items()})


def gap_between(state: AuditResults, attribute: int, position: int, between: tuple[Hashable, Hashable]) -> Gap:
    """Of the rate of the class at this place. Neither the truth nor the model's own output is a feature."""
    df = state.df
    audit = state.audit
    own_outputs = state.echoes.left_out
    if own_outputs and not state.can_split_gaps:
        raise ValueError(f"Only the model's own output is there to carry a gap: {own_outputs}. Add the model's inputs.")
    roles = audit.request.roles
    coding = audit.attributes[attribute].coding
    of_prediction = audit.classes.of_prediction
    rewriting = _GapColumns(
        attribute=coding,
        prediction=audit.prediction.coding,
        is_selected=np.where(of_prediction < 0, np.nan, of_prediction == position),
        title=audit.outcome(audit.classes.names[position]),
        kept=[name for name in [*roles.features, *roles.beside] if name not in (coding.name, *own_outputs)],
        withheld=[(audit.attributes[j].coding, codes) for j, codes in audit.withheld],
    )
    if is_partitioned(df):
        rows = df.map_partitions(rewriting.frame, meta=rewriting.frame(without_rows(df)), enforce_metadata=False)
    else:
        rows = rewriting.columns(Table(df))
    gap = explain_gap(
        rows,
        rewriting.title,
        coding.name,
        [str(group) for group in between],
        id_col=roles.id,
        count_col=roles.count,
        weight_col=roles.weight,
        spelling=state.spelling,
        backend=state.hardware.backend,
        threads=state.hardware.threads,
    )
    left_out = dict.fromkeys(own_outputs, model_outputs.REASON) | gap.left_out
    doubts = [model_outputs.doubt_about(name) for name in state.echoes.doubtful if name not in left_out]
    return replace(gap, left_out=left_out, doubts=doubts)
