"""What the fit of either engine starts from, and what it returns."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..backends import Runner
from ..counting.coded_rows import CodedRows, FittedRowReader
from ..counting.stratified_sample import sample_rows
from ..encoding.codebook import Coding
from ..encoding.features import Feature
from ..encoding.roles import Roles
from ..encoding.watched import WatchedColumn
from ..profiling.target_profile import TargetProfile
from ..profiling.value_ranges import with_value_ranges
from ..tables.source import KeptReader, Source
from .diagnostics import Diagnostics
from .fitted_engine import FittedEngine
from .settings import FitSettings
from .summary import ImportanceSummary


def _with_baselines(columns: Sequence[WatchedColumn], codebook: Sequence[Coding]) -> list[WatchedColumn]:
    """Return the columns, with the baseline of the explained feature of the same name wherever there is one."""
    baselines = {coding.name: coding.baseline for coding in codebook}
    return [
        WatchedColumn(replace(coding, baseline=baselines.get(coding.name, coding.baseline)), *sums)
        for coding, *sums in columns
    ]


@dataclass(frozen=True)
class EngineInputs:
    """A table whose target is known and whose features have been chosen."""

    source: Source
    roles: Roles
    settings: FitSettings
    runner: Runner
    profile: TargetProfile
    candidates: list[Hashable]  # the names of all candidate features
    features: list[Feature]  # the selected features, best first
    further_features: list[Feature]  # the watched columns that those do not already give
    further_columns: list[WatchedColumn]  # the same, with their rows by code

    def shared_fields(self) -> dict[str, Any]:
        """Return the arguments that every `FittedEngine` takes. This reads the table for the binned columns' ranges."""
        profile = self.profile
        codebook = with_value_ranges(self.source, [feature.coding for feature in self.features], profile.scope)
        codings = [*(column.coding for column in self.further_columns), *codebook]
        spellings = {member.name: member.spelling for coding in codings for member in coding.members}
        return {
            "codebook": codebook,
            "further_columns": _with_baselines(self.further_columns, codebook),
            "target": profile.form,
            "columns": list(dict.fromkeys([*self.source.names, *self.candidates])),
            "id_name": self.roles.id,
            "count_name": self.roles.count,
            "weight_name": self.roles.weight if profile.fixed_point.weighting else None,
            "reading": profile.scope.reading.with_columns(spellings),
        }

    def keep_rows(self, reader: FittedRowReader) -> tuple[KeptReader[CodedRows], KeptReader[CodedRows]]:
        """End the passes over the table. Return its coded rows, and the same rows with the further features' codes.

        Rows that stay on Dask or in batches are read anew for each pass, and only the second reader pays for those.
        """
        varying = [feature for feature in self.further_features if feature.coding.labels.size > 1]
        watched = self.source.keep(replace(reader, further=varying))
        return (watched if watched.data_in_memory else replace(watched, reader=reader)), watched

    def sample_to_explain(self, rows: KeptReader[CodedRows]) -> CodedRows | None:
        """Return the sample that `num_samples_global_expl` asks for, or None if all rows are to be explained."""
        size = self.settings.sample_size
        if size is None or size >= self.profile.counts.rows:
            return None
        return sample_rows(rows, size, self.profile.fixed_point, all_records_if_few=False)


class EngineFit(NamedTuple):
    """A fitted engine, with its global importance, its diagnostics and the rows that it was fitted to."""

    engine: FittedEngine
    summary: ImportanceSummary
    diagnostics: Diagnostics
    rows: KeptReader[CodedRows]
    explained_rows: KeptReader[CodedRows]  # all of `rows`, or a sample of them
    watched_rows: KeptReader[CodedRows]  # `rows` with the codes of the further columns
    redundancy: float  # the number of rows that count as one row of evidence
