"""What the fit of either engine starts from, and what it returns."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..backends import Runner
from ..counting.coded_rows import CodedRows
from ..counting.stratified_sample import sample_rows
from ..encoding.features import Feature
from ..encoding.roles import Roles
from ..profiling.target_profile import TargetProfile
from ..profiling.value_ranges import with_value_ranges
from ..tables.source import KeptReader, Source
from .diagnostics import Diagnostics
from .fitted_engine import FittedEngine
from .settings import FitSettings
from .summary import ImportanceSummary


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

    def shared_fields(self) -> dict[str, Any]:
        """Return the arguments that every `FittedEngine` takes. This reads the table for the binned columns' ranges."""
        profile = self.profile
        codebook = with_value_ranges(self.source, [feature.coding for feature in self.features], profile.scope)
        spellings = {member.name: member.spelling for coding in codebook for member in coding.members}
        return {
            "codebook": codebook,
            "target": profile.form,
            "columns": list(dict.fromkeys([*self.source.names, *self.candidates])),
            "id_name": self.roles.id,
            "count_name": self.roles.count,
            "weight_name": self.roles.weight if profile.fixed_point.weighting else None,
            "reading": profile.scope.reading.with_columns(spellings),
        }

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
    redundancy: float  # the number of rows that count as one row of evidence
