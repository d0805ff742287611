"""Everything that a fit produces."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from ..common.errors import NotFittedError
from ..counting.coded_rows import CodedRows
from ..encoding.fixed_point import FixedPoint
from ..engine.diagnostics import Diagnostics, SavedDiagnostics
from ..engine.fitted_engine import FittedEngine
from ..engine.settings import FitSettings
from ..engine.table_engine import TableEngine
from ..selection.preparation import ColumnFate
from ..surrogate.significance import DEFAULT_RISK
from ..tables.source import KeptReader
from .global_tables import GlobalTables
from .local_tables import LocalTables


class FittedRows(NamedTuple):
    """The coded rows of a fit, in main memory, on a GPU or still on Dask."""

    watched: KeptReader[CodedRows]  # all the rows, with the codes of every watched column
    explained: KeptReader[CodedRows]  # all the rows, or the sample that `num_samples_global_expl` asks for
    fixed_point: FixedPoint
    redundancy: float  # the number of rows that count as one row of evidence
    traits: Sequence[Hashable]  # the columns that have no effect, and vary with clusters or periods that have one


@dataclass(frozen=True)
class Fit:
    """Everything that a fit produces. Only its rows may be on a GPU, and a pickle holds them in main memory."""

    settings: FitSettings
    backend: str  # the name of the back end that ran the fit
    preparation: list[ColumnFate]
    global_tables: GlobalTables
    engine: FittedEngine
    diagnostics: Diagnostics
    fitted_rows: FittedRows | None  # None if the fit was loaded from a file

    def __getstate__(self) -> dict[str, object]:
        """Return a state that holds the computed diagnostics, and not the sample of raw values behind them."""
        return {**vars(self), "diagnostics": SavedDiagnostics(self.diagnostics.fidelity, self.diagnostics.effect_tests)}

    def with_engine(self, **changes: Any) -> "Fit":
        """Return a copy of the fit in which some of the engine's fields, such as `wording`, are replaced."""
        return replace(self, engine=replace(self.engine, **changes))

    @property
    def local_tables(self) -> LocalTables:
        """The builder of the per-row tables, for any of the fitted rows."""
        return LocalTables(self.engine.shares_residual, self.global_tables.summary.tolerance)

    def require_fitted_rows(self, wanted: str = "This result") -> FittedRows:
        """Return the fitted rows, or raise NotFittedError about `wanted` if the fit was loaded from a file."""
        if self.fitted_rows is None:
            raise NotFittedError(
                f"{wanted} needs the fitted rows, which a saved file does not hold. "
                "Call explain(df) with the rows that you want explained."
            )
        return self.fitted_rows

    def chance_level(self, risk: float = DEFAULT_RISK) -> pd.DataFrame | None:
        """Return each feature's importance beside what noise could reach, or None for a file of format 1.

        Args:
            risk: The probability that a table of pure noise has any feature above its chance level.
        """
        effect_tests = self.diagnostics.effect_tests
        return None if effect_tests is None else self.global_tables.chance_level(effect_tests, risk)

    def features_within_chance(self) -> list[Hashable]:
        """Return the explained features whose importance could be noise, at the default risk."""
        chance = self.chance_level()
        return [] if chance is None else chance["feature"][~chance["above_chance"]].tolist()

    def families(self) -> list[list[Hashable]]:
        """Return the sets of explained features that are near copies of each other."""
        families = self.engine.figures.families if isinstance(self.engine, TableEngine) else ()
        return [[self.engine.codebook[feature].name for feature in family] for family in families]
