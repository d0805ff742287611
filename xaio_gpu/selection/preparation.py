"""The `preparation` table, which says what happened to each column."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..common.formatting import count_in_words, list_in_words, share_in_words
from ..common.stats import best_by_chance, normal_score, pearson_chi_square
from ..encoding.features import Feature, Identifier
from ..encoding.roles import Roles
from ..profiling.target_profile import TargetProfile
from ..surrogate.omissions import Omission
from ..text.labels import MAX_FEW_LEVELS, MISSING

OUTLIERS_CAPPED = "a few wild values beyond the others count as the nearest of those, and keep the rest as residual"
MOSTLY_CARRIED = 0.5  # Another column mostly carries an effect if it predicts this share of it.
PARTLY_CARRIED = 0.1  # Another column is named as carrying part of an effect if it predicts this share of it.


class OmittedColumn(NamedTuple):
    """The facts about a candidate that adds nothing, or that `number_of_features` left no room for.

    LIDE sets only `goes_with_target`.
    """

    goes_with_target: bool  # whether it does so by itself, more than chance would
    lost_variance: float = 0.0  # the share of the target's variance that it would add
    carrier: Hashable | None = None  # the explained feature whose effect accounts for most of its link with the target
    carried_share: float = 0.0  # the share of its effect that the carrier predicts

    @classmethod
    def from_omission(cls, omission: Omission, names: Sequence[Hashable]) -> "OmittedColumn":
        """Return the facts that the learner found. `names` are those of all the candidates."""
        carrier = None if omission.carrier is None else names[omission.carrier]
        return cls(carrier is not None, omission.forgone_share, carrier, omission.carried_share)

    @classmethod
    def from_counts(cls, rows: np.ndarray, candidates: int) -> "OmittedColumn":
        """Return the result of a χ² test of rows[stratum, code], corrected for the number of candidates."""
        return cls(bool(normal_score(*pearson_chi_square(rows), 1) > best_by_chance(candidates)))

    @property
    def is_partly_carried(self) -> bool:
        """Whether the carrier predicts enough of the column's effect to be named."""
        return self.carried_share >= PARTLY_CARRIED


class ColumnFate(NamedTuple):
    """What happened to one column: a row of the `preparation` table."""

    column: Hashable
    role: str  # target, id, count, weight, feature, candidate or left out
    action: str
    levels: int | None = None
    detail: str = ""
    omitted: OmittedColumn | None = None  # kept for reports, and not shown in the table


def approximate_share(share: float) -> str:
    """Return an estimated share in words, such as "about 12%"."""
    words = share_in_words(share)
    return f"about {words}" if share >= 0.001 else words


def why_omitted(omitted: OmittedColumn) -> str:
    """Return the reason, in words, why a candidate has no effect in the surrogate."""
    carrier = repr(omitted.carrier)
    is_mostly_carried = omitted.carried_share >= MOSTLY_CARRIED
    if omitted.lost_variance:
        lost = f"no room: it would explain {approximate_share(omitted.lost_variance)} more of the target's variance"
        return f"mostly carried by {carrier}; {lost}" if is_mostly_carried else lost
    if omitted.carrier is None:
        return "adds nothing"
    if is_mostly_carried:
        return f"carried by {carrier}"
    return f"carried by the explained features, most of all by {carrier}"


def feature_fate(feature: Feature, rows_by_stratum: np.ndarray, selected: bool, reason: str | None) -> ColumnFate:
    """Return the fate of a coded column, given its rows by [stratum, code] and any reason why it has no effect."""
    rows = rows_by_stratum.sum(axis=0).tolist()
    used = [(label, rows[code]) for code, label in enumerate(feature.coding.labels) if rows[code]]
    details = [feature.detail] if feature.detail else []
    if feature.action == "binned":
        details = [", ".join(str(label) for label, _ in used if label is not None)]
    if reason:
        details = [reason] if feature.action == "binned" and not selected else [reason, *details]
    if feature.merge_note:
        details.append(feature.merge_note)
    details += [f"{missing:,} {MISSING}" for label, missing in used if label is None]
    if len(used) > 1 or selected:
        role = "feature" if selected else "candidate"
        return ColumnFate(feature.name, role, feature.action, len(used), "; ".join(details))
    action = "pooled" if feature.action == "pooled" else "constant"
    return ColumnFate(feature.name, "left out", action, 1, "; ".join(details or ["every row has the same value"]))


def fates_by_column(
    fates: Sequence[ColumnFate], group_of: Mapping[Hashable, Hashable], used: set[Hashable]
) -> list[ColumnFate]:
    """Return the features' fates, with each group's replaced by one for each of its columns.

    `used` holds the columns from which some feature's values are made.
    """
    by_name = {fate.column: fate for fate in fates}
    by_column = [fate for fate in fates if fate.column not in group_of.values()]
    for column, name in group_of.items():
        fate = by_name[name]
        if column not in used:
            fate = ColumnFate(column, "candidate", fate.action, None, "its values are made of columns that tell more")
        detail = "; ".join(filter(None, [f"part of {name!r}", fate.detail]))
        by_column.append(fate._replace(column=column, detail=detail))
    return by_column


def _target_detail(profile: TargetProfile) -> str:
    form = profile.form
    counts = profile.counts
    if form.kind == "numeric":
        description = f"between {form.low:g} and {form.high:g}"
    else:
        shown = form.names if len(form.names) <= MAX_FEW_LEVELS else [*form.names[:MAX_FEW_LEVELS], "…"]
        description = f"{len(form.names)} classes: {', '.join(map(str, shown))}"
    details = [description + profile.assumption]
    if profile.fixed_point.winsorising_range:
        details.append(OUTLIERS_CAPPED)
    if counts.classless_rows:
        details.append(f"{counts.classless_rows:,} rows have no class set, and are kept, as XAIoGraphs keeps them")
    if counts.rows < counts.weighted_rows:
        details.append(f"{counts.weighted_rows - counts.rows:,} of {counts.weighted_rows:,} rows have none: left out")
    if profile.skipped_positions:
        positions = list_in_words([str(position) for position in profile.skipped_positions], 5)
        details.append(
            f"{count_in_words(len(profile.skipped_positions), 'row')} of totals or repeated headers: "
            f"left out (at {positions}, from 0)"
        )
    return "; ".join(details)


def _weight_detail(profile: TargetProfile) -> str:
    counts = profile.counts
    details = ["means are weighted" if profile.fixed_point.weighting else "every row weighs the same"]
    if counts.weighted_rows < counts.counted_rows:
        details.append(f"{counts.counted_rows - counts.weighted_rows:,} rows weigh 0: left out")
    return "; ".join(details)


def all_fates(
    names: Sequence[Hashable],
    roles: Roles,
    identifiers: Sequence[Identifier],
    coded: Sequence[ColumnFate],
    profile: TargetProfile,
) -> list[ColumnFate]:
    """Return the fate of every column of the table, in the order of `names`."""
    form = profile.form
    counts = profile.counts
    classes = None if form.kind == "numeric" else len(form.names)
    count_detail = f"{counts.table_records:,} lines stand for {counts.counted_rows:,} rows"
    fates = [
        ColumnFate(roles.id, "id", "kept"),
        ColumnFate(roles.count, "count", "kept", None, count_detail),
        ColumnFate(roles.weight, "weight", "kept", None, _weight_detail(profile)),
        *(ColumnFate(name, "target", form.kind, classes, _target_detail(profile)) for name in roles.targets),
        *(ColumnFate(identifier.name, "left out", "identifier", None, identifier.reason) for identifier in identifiers),
        *coded,
    ]
    by_name = {fate.column: fate for fate in fates}
    return [by_name.get(name) or ColumnFate(name, "left out", "not asked for") for name in names]


def preparation_table(fates: Sequence[ColumnFate]) -> pd.DataFrame:
    """Return the `preparation` table: column, role, action, levels, detail."""
    return pd.DataFrame(fates).drop(columns="omitted").astype({"levels": "Int64"})
