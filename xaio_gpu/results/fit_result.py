"""What a fit starts from, and all that it leaves behind."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..counting.coded_rows import Rows
from ..encoding.fixed_point import FixedPoint
from ..engine.diagnostics import SavedTrust, Trust
from ..engine.fitted_engine import History
from ..engine.settings import Settings
from ..selection.preparation import Line
from ..tables.source import Lasting
from .global_tables import GlobalTables
from .local_tables import LocalTables


class Population(NamedTuple):
    """The fitted rows: in main memory, or still on Dask."""

    rows: Lasting[Rows]
    explained: Lasting[Rows]  # the same, or a sample of them
    fixed: FixedPoint
    redundancy: float  # the rows that hold one row's evidence


@dataclass(frozen=True)
class Fit:
    """It holds nothing on a device."""

    settings: Settings
    backend: str
    preparation: list[Line]
    overall: GlobalTables
    history: History
    trust: Trust
    population: Population | None  # None if it was loaded

    def __getstate__(self) -> dict[str, object]:
        """A pickle holds the figures of trust, and not the sample of raw values that they come from."""
        return {**vars(self), "trust": SavedTrust(self.trust.fidelity, self.trust.findings)}

    def with_history(self, **changes: Any) -> "Fit":
        """With another reading or wording."""
        return replace(self, history=replace(self.history, **changes))

    @property
    def local(self) -> LocalTables:
        """Builds the per-row tables of any of its rows."""
        return LocalTables(self.history.shares_residual, self.overall.summary.tolerance)
