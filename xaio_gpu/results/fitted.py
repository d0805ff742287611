"""What a fit starts from, and all that it leaves behind."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..engine.history import History
from ..engine.lesson import Lesson
from ..engine.selection import Ranking
from ..engine.trust import SavedTrust, Trust
from ..passes.outcome import Outcome
from ..passes.rows import Rows
from ..passes.sums import FixedPoint
from ..prepare.features import Feature
from ..prepare.roles import Roles
from ..sources.base import Lasting
from .global_tables import GlobalTables
from .local_tables import LocalTables
from .preparation import Line


@dataclass(frozen=True)
class Settings:
    """The checked options of one fit."""

    engine: str
    number_of_features: int | None
    target_type: str
    sample_size: int | None
    display_size: int
    max_work: float
    link: str

    @property
    def learns(self) -> bool:
        """Whether the engine learns its bins and its features from the target."""
        return self.engine != "LIDE"

    def keeps_classless(self, roles: Roles) -> bool:
        """XAIoGraphs keeps rows with no class set, so a call in its form, which must give its numbers, does too."""
        return self.engine == "LIDE" and roles.listed


class Choice(NamedTuple):
    """Which columns are explained, and how they are coded."""

    candidates: list[Hashable]
    ranking: Ranking
    selected: list[int]  # places among the candidates, best first
    features: list[Feature]  # those
    lines: Callable[[Outcome], list[Line]]  # for every column of the table
    lesson: Lesson | None  # the default engines'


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
