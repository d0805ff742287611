"""All that the default engine learns from one sample. Each part is worked out when it is first asked for."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..forking import cached_property
from . import fidelity
from .design import Design, Sample, design
from .findings import CERTAIN, IDLE, Finding, findings
from .strength import Strengths, choose_strengths
from .tables import Tables, prior_tables


class Redundancy(NamedTuple):
    """How the table's rows turn into evidence."""

    mass_of_a_row: float  # the rows, or their integer weight, that count as one row of evidence
    fewest_rows: float  # that a pattern needs to hold FEWEST_ROWS of evidence
    rows: float  # that count as one row of evidence, whatever their weights; at least 1


@dataclass(frozen=True)
class Lesson:
    """The choices made on one sample. Its target is scaled to lie between 0 and 1."""

    places: list[int]  # of the sample's candidates among the probes
    sample: Sample
    units: np.ndarray | None  # [line]: shared by the lines of one id
    redundancy: Redundancy
    decides: list[bool] | None  # if it is a population: for each candidate, whether the target depends on it
    tame_range: tuple[float, float] | None  # to which wild targets are cut
    target_range: tuple[float, float]  # that was so scaled
    adds_up: bool
    room: int
    forced: list[int]
    ranked: bool = True  # whether the features' order matters, even where there is room for all

    @property
    def is_population(self) -> bool:
        """Whether it holds every combination of values, each with one target."""
        return self.decides is not None

    @cached_property
    def design(self) -> Design:
        """The features, their edges and the model."""
        return design(self.sample, self.room, self.forced, ranked=self.ranked)

    @cached_property
    def tables(self) -> Tables:
        """The prior's, by the features' places in the selection."""
        return prior_tables(self.design.model)

    @cached_property
    def strengths(self) -> Strengths:
        """How far the prior is trusted."""
        model = self.design.model
        return choose_strengths(model.columns, model.observed, self.tables, self.design.expected(model.columns))

    @cached_property
    def fidelity(self) -> float:
        """It is worked out when first asked for, since it takes up to twice as long as the choices did."""
        if self.is_population:
            return fidelity.own_r2(self.design.model.observed)
        choose = partial(design, room=self.room, forced=self.forced, ranked=False)
        return fidelity.held_out_r2(self.sample, self.units, choose, self.strengths, self.adds_up)

    @cached_property
    def findings(self) -> list[Finding]:
        """For each selected feature."""
        if self.decides is not None:
            return [CERTAIN if self.decides[j] else IDLE for j in self.design.selection.selected]
        return findings(self.design.model, len(self.places))
