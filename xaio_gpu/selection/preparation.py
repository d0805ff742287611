"""The table of what happened to each column."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..common.figures import counted, in_a_list, share_in_words
from ..common.stats import best_by_chance, normal_score, pearson_chi_square
from ..encoding.features import Feature, Identifier
from ..encoding.roles import Roles
from ..profiling.outcome import TargetProfile
from ..surrogate.omissions import Omission
from ..text.labels import FEW_LEVELS, MISSING

WINSORISED = "a few wild values beyond the others count as the nearest of those, and keep the rest as residual"
NEAR_COPY = 0.5  # of a column's effect, that another must predict to be named as carrying it
PARTLY = 0.1  # of a column's effect, that another must predict to be named as carrying some of it


class OmittedColumn(NamedTuple):
    """What was found about a candidate that adds nothing, or had no room. LIDE finds only the first."""

    goes_with_target: bool  # by itself, more than chance would
    lost: float = 0.0  # the share of the target's variance that it would add
    carrier: Hashable | None = None  # the explained feature that best predicts its effect
    carried: float = 0.0  # the share of its effect that this one predicts

    @classmethod
    def by_learning(cls, omission: Omission, names: Sequence[Hashable]) -> "OmittedColumn":
        """The default engine's."""
        carrier = None if omission.carrier is None else names[omission.carrier]
        return cls(carrier is not None, omission.lost, carrier, omission.carried)

    @classmethod
    def by_counts(cls, rows: np.ndarray, candidates: int) -> "OmittedColumn":
        """From its rows by [stratum, code]."""
        return cls(bool(normal_score(*pearson_chi_square(rows), 1) > best_by_chance(candidates)))

    @property
    def is_partly_carried(self) -> bool:
        """Whether its carrier is worth naming."""
        return self.carried >= PARTLY


class ColumnFate(NamedTuple):
    """One column's fate."""

    column: Hashable
    role: str  # target, id, count, weight, feature, candidate or left out
    action: str
    levels: int | None = None
    detail: str = ""
    omitted: OmittedColumn | None = None  # not in the table


def about(share: float) -> str:
    """An estimated share, in words."""
    return f"{'about ' if share >= 0.001 else ''}{share_in_words(share)}"


def why_omitted(omitted: OmittedColumn) -> str:
    """Why the default engine did not select a candidate."""
    carrier = repr(omitted.carrier)
    is_copy = omitted.carried >= NEAR_COPY
    if omitted.lost:
        lost = f"no room: it would explain {about(omitted.lost)} more of the target's variance"
        return f"mostly carried by {carrier}; {lost}" if is_copy else lost
    if omitted.carrier is None:
        return "adds nothing"
    return f"carried by {carrier}" if is_copy else f"carried by the explained features, most of all by {carrier}"


def feature_line(feature: Feature, rows_by_stratum: np.ndarray, selected: bool, reason: str | None) -> ColumnFate:
    """The line of a coded column, given its rows by [stratum, code], and any reason for leaving it out."""
    rows = dict(enumerate(rows_by_stratum.sum(axis=0).tolist()))
    used = [(label, rows[code]) for code, label in enumerate(feature.coding.labels) if rows[code]]
    details = [feature.detail] if feature.detail else []
    if feature.action == "binned":
        details = [", ".join(str(label) for label, _ in used if label is not None)]
    if reason:
        details = [reason] if feature.action == "binned" and not selected else [reason, *details]
    details += [feature.merges] if feature.merges else []
    details += [f"{missing:,} {MISSING}" for label, missing in used if label is None]
    if len(used) > 1 or selected:
        return ColumnFate(
            feature.name, "feature" if selected else "candidate", feature.action, len(used), "; ".join(details)
        )
    action = "pooled" if feature.action == "pooled" else "constant"
    return ColumnFate(feature.name, "left out", action, 1, "; ".join(details or ["every row has the same value"]))


def of_columns(
    lines: Sequence[ColumnFate], group_of: Mapping[Hashable, Hashable], used: set[Hashable]
) -> list[ColumnFate]:
    """The features' lines, with a group's given to each of the columns that its values are made of."""
    by_name = {line.column: line for line in lines}
    found = [line for line in lines if line.column not in group_of.values()]
    for column, name in group_of.items():
        line = by_name[name]
        if column not in used:
            line = ColumnFate(column, "candidate", line.action, None, "its values are made of columns that tell more")
        found.append(line._replace(column=column, detail="; ".join(filter(None, [f"part of {name!r}", line.detail]))))
    return found


def _target_detail(outcome: TargetProfile) -> str:
    form = outcome.form
    counts = outcome.counts
    if form.kind == "numeric":
        what = f"between {form.low:g} and {form.high:g}"
    else:
        shown = form.names if len(form.names) <= FEW_LEVELS else [*form.names[:FEW_LEVELS], "…"]
        what = f"{len(form.names)} classes: {', '.join(map(str, shown))}"
    details = [what + outcome.assumption]
    if outcome.fixed.winsorising_range:
        details.append(WINSORISED)
    if counts.classless_rows:
        details.append(f"{counts.classless_rows:,} rows have no class set, and are kept, as XAIoGraphs keeps them")
    if counts.rows < counts.weighted_rows:
        details.append(f"{counts.weighted_rows - counts.rows:,} of {counts.weighted_rows:,} rows have none: left out")
    if outcome.skipped:
        positions = in_a_list([str(position) for position in outcome.skipped], 5)
        details.append(
            f"{counted(len(outcome.skipped), 'row')} of totals or repeated headers: left out (at {positions}, from 0)"
        )
    return "; ".join(details)


def _weight_detail(outcome: TargetProfile) -> str:
    counts = outcome.counts
    details = ["means are weighted" if outcome.fixed.weighting else "every row weighs the same"]
    if counts.weighted_rows < counts.counted_rows:
        details.append(f"{counts.counted_rows - counts.weighted_rows:,} rows weigh 0: left out")
    return "; ".join(details)


def all_lines(
    names: Sequence[Hashable],
    roles: Roles,
    identifiers: Sequence[Identifier],
    coded: Sequence[ColumnFate],
    outcome: TargetProfile,
) -> list[ColumnFate]:
    """A line for every column of the table, in its order."""
    form = outcome.form
    counts = outcome.counts
    classes = None if form.kind == "numeric" else len(form.names)
    lines = [
        ColumnFate(roles.id, "id", "kept"),
        ColumnFate(
            roles.count, "count", "kept", None, f"{counts.table_records:,} lines stand for {counts.counted_rows:,} rows"
        ),
        ColumnFate(roles.weight, "weight", "kept", None, _weight_detail(outcome)),
        *(ColumnFate(name, "target", form.kind, classes, _target_detail(outcome)) for name in roles.targets),
        *(ColumnFate(identifier.name, "left out", "identifier", None, identifier.reason) for identifier in identifiers),
        *coded,
    ]
    by_name = {line.column: line for line in lines}
    return [by_name.get(name) or ColumnFate(name, "left out", "not asked for") for name in names]


def preparation_table(lines: Sequence[ColumnFate]) -> pd.DataFrame:
    """The lines as a frame."""
    return pd.DataFrame(lines).drop(columns="omitted").astype({"levels": "Int64"})
