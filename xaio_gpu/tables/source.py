"""Passes over a table, and the sources that run them.

A *source* is a table in partitions. One in main memory or on a GPU is a single partition, and a Dask DataFrame or a
table in batches has many. A *pass* summarises each partition and merges the summaries.

A decision that needs several passes is a *plan*: a generator that yields passes, is sent each one's summary, and
returns an answer. So it reads as plain code, `summary = yield from request_pass(...)`, and leaves the schedule to the
source. In memory, one column's plan runs to its end, and what it read is cached for later passes. Any other table is
slow to read, so there the next passes of all columns' plans are collected, and answered in one read.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from ..backends import Backend, Runner
from ..backends.arrays import StepResult
from ..backends.game import Game
from ..common.progress import ProgressCallback, no_progress
from .column_forms import DistinctValues
from .partition import Partition
from .row_positions import Partitions

Data = TypeVar("Data")  # what a reader makes of one partition
Data_co = TypeVar("Data_co", covariant=True)
Summary = TypeVar("Summary")  # what a pass makes of that, and merges across partitions
Answer = TypeVar("Answer")  # what a plan returns


class Reader(Protocol[Data_co]):
    """The part of a pass that turns a partition into its data, such as one column of the rows with a target."""

    @property
    def columns(self) -> Sequence[Hashable]:
        """The names of the table's columns that the reader needs."""

    def read(self, partition: Partition) -> Data_co | None:
        """Return the partition's data, or None if it has none of the rows that the reader selects."""


class RowReader(Reader[Data], Protocol):
    """A reader whose data has a few narrow codes for each row, and so may be worth keeping."""

    def join(self, parts: Sequence[Data]) -> Data:
        """Return the data of consecutive partitions as one, in main memory."""


@dataclass(frozen=True)
class Pass(Generic[Data, Summary]):
    """One scan of a table: read each partition, summarise its data, and merge the summaries.

    The merged summary must not depend on how the rows are partitioned.
    """

    reader: Reader[Data]
    summarise: Callable[[Data], Summary]
    merge: Callable[[list[Summary]], Summary]

    def on(self, partition: Partition) -> Summary | None:
        """Return one partition's summary, or None if the reader finds no rows in it."""
        data = self.reader.read(partition)
        return None if data is None else self.summarise(data)


class PassByValue(Pass[DistinctValues, Summary]):
    """A pass over a column's distinct values. Each value, with its rows in all partitions, is summarised just once."""


class CachingPass(Pass[Data, None]):
    """A pass that only fills the partition's cache for a later one. A source that keeps no cache skips it."""


PassPlan = Generator[Pass[Any, Any], Any, Answer]
"""A generator that yields passes, is sent each one's merged summary, and returns an answer."""


def request_pass(
    reader: Reader[Data], summarise: Callable[[Data], Summary], merge: Callable[[list[Summary]], Summary]
) -> PassPlan[Summary]:
    """Yield a single pass, and return its summary. The reader must find rows in at least one partition."""
    return (yield Pass(reader, summarise, merge))


def add_up(summaries: list[Summary]) -> Summary:
    """Merge numbers, arrays of one shape, or lists to be joined."""
    first, *others = summaries
    return sum(others, first)  # type: ignore[arg-type, call-overload]


def changed_between_passes_error(subject: str) -> ValueError:
    """Return the error for a pass that contradicts an earlier one. `subject` starts the sentence."""
    return ValueError(
        f"{subject} changed between passes. The table must give the same rows each time that it is read. Save it as "
        "Parquet or, if it is a Dask DataFrame, call persist()."
    )


def run_plan(plan: PassPlan[Answer], run: Callable[[Pass], object]) -> Answer:
    """Run a plan's passes one after another, each through `run`, and return the plan's answer."""
    summary = None
    while True:
        try:
            next_pass = plan.send(summary)
        except StopIteration as finished:
            return finished.value
        summary = run(next_pass)


class PassRunner(ABC):
    """Anything that can run plans of passes."""

    is_distributed: bool  # whether the table has many partitions, whose summaries must therefore be small

    @abstractmethod
    def answer_all(
        self, plans: Sequence[PassPlan[Answer]], on_progress: ProgressCallback = no_progress
    ) -> list[Answer]:
        """Run the plans, in any schedule, and return their answers in order."""

    def answer(self, plan: PassPlan[Answer]) -> Answer:
        """Run one plan, and return its answer."""
        return self.answer_all([plan])[0]

    def in_one_order(self) -> Self:
        """Return a runner for passes that go by the rows' positions. It refuses a table whose order changes."""
        return self


@dataclass(frozen=True)
class KeptReader(Generic[Data]):
    """A reader together with what runs its passes, so that its data can still be summarised after the fit."""

    pass_runner: PassRunner
    reader: Reader[Data]

    @staticmethod
    def in_memory(data: Data) -> "KeptReader[Data]":
        """Return a kept reader of data that is already in main memory."""
        in_memory = InMemory(data)
        return KeptReader(in_memory, in_memory)

    @property
    def data_in_memory(self) -> Data | None:
        """All the reader's data if it is in main memory, or None if it is on Dask or in batches."""
        return self.reader.data if isinstance(self.reader, InMemory) else None

    def run(self, summarise: Callable[[Data], Summary], merge: Callable[[list[Summary]], Summary]) -> Summary:
        """Run one pass over the reader's data, and return the merged summary."""
        return self.pass_runner.answer(request_pass(self.reader, summarise, merge))


class InMemory(PassRunner, Generic[Data]):
    """Data in main memory, which acts as its own reader and as the runner of passes over itself."""

    is_distributed = False
    columns = ()

    def __init__(self, data: Data) -> None:
        self.data = data

    def read(self, partition: Partition) -> Data:
        return self.data

    def answer_all(
        self, plans: Sequence[PassPlan[Answer]], on_progress: ProgressCallback = no_progress
    ) -> list[Answer]:
        no_columns = Partition.empty()
        return [run_plan(plan, lambda pass_: pass_.on(no_columns)) for plan in plans]


class StepRunner(Protocol):
    """A function that runs a step on a back end of its own choice."""

    def __call__(self, step: Callable[[Backend], StepResult]) -> StepResult:
        """Run the step, and return its result."""


class Source(PassRunner):
    """A table to fit, which decides where and in what order the fit's passes and its solve run."""

    names: list[Hashable]  # of the table's columns
    skipped: Sequence[int] = ()  # the positions of the rows that are not data

    @abstractmethod
    def partitions(self, names: Sequence[Hashable]) -> Partitions:
        """Return the table's partitions with at least these columns, for reading rows by position."""

    def close(self) -> None:
        """End any read that `partitions` has left open."""

    @abstractmethod
    def skip(self, positions: Sequence[int]) -> None:
        """Leave the rows at these ascending positions out of all later passes."""

    @abstractmethod
    def keep(self, reader: RowReader[Data]) -> KeptReader[Data]:
        """End the passes over the whole table, and keep only this reader's data for later ones."""

    @abstractmethod
    def step_runner(self, runner: Runner, worths: float) -> StepRunner:
        """Return what runs the per-pattern steps before and after a solve that computes this many `worths`."""

    def solve(self, game: Game, runner: Runner, worths: float, on_progress: ProgressCallback) -> np.ndarray:
        """Return the game's Shapley values, as [target, pattern, feature]. `worths` measures the work."""
        return self.step_runner(runner, worths)(lambda backend: backend.solve(game, on_progress))

    @property
    @abstractmethod
    def backend_used(self) -> str:
        """The name of the back end that did the work, or of several joined by "and"."""
