"""What every source can do: run passes.

A *pass* summarises each partition and merges the summaries. A table in memory is one partition.

An *inquiry* is a generator that yields passes, is sent each one's summary, and returns an answer. It reads as plain
code, `profile = yield from ask(...)`, and leaves the schedule to the source: memory finishes one column before it
starts another, while Dask puts the passes that all columns are waiting for into one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from ..backends import Backend, Runner
from ..backends.game import Game
from ..common.progress import Advance, no_progress
from .columns import DistinctValues
from .partition import Partition
from .row_positions import Partitions

Seen = TypeVar("Seen")
Seen_co = TypeVar("Seen_co", covariant=True)
Summary = TypeVar("Summary")
Answer = TypeVar("Answer")


class Reader(Protocol[Seen_co]):
    """Turns a partition into what a pass looks at, such as one column of the rows that have a target."""

    @property
    def columns(self) -> Sequence[Hashable]:
        """Those of the table that it needs."""

    def read(self, partition: Partition) -> Seen_co | None:
        """None if the partition has no such rows."""


@dataclass(frozen=True)
class Pass(Generic[Seen, Summary]):
    """The merged summary must not depend on how the rows are partitioned."""

    reader: Reader[Seen]
    summarise: Callable[[Seen], Summary]
    merge: Callable[[list[Summary]], Summary]

    def on(self, partition: Partition) -> Summary | None:
        """One partition's summary."""
        seen = self.reader.read(partition)
        return None if seen is None else self.summarise(seen)


class PassByValue(Pass[DistinctValues, Summary]):
    """A pass over a column's distinct values. Each value, with its rows in all partitions, is summarised just once."""


class CachingPass(Pass[Seen, None]):
    """Work whose result the partition keeps for a later pass. A source that cannot keep its partitions skips it."""


PassPlan = Generator[Pass[Any, Any], Any, Answer]


def ask(
    reader: Reader[Seen], summarise: Callable[[Seen], Summary], merge: Callable[[list[Summary]], Summary]
) -> PassPlan[Summary]:
    """The inquiry of a single pass, over a reader that is known to find rows."""
    return (yield Pass(reader, summarise, merge))


def add_up(summaries: list[Summary]) -> Summary:
    """Merge numbers, arrays of one shape, or lists to be joined."""
    first, *others = summaries
    return sum(others, first)  # type: ignore[arg-type, call-overload]


def changed_error(subject: str) -> ValueError:
    """The error for a pass that contradicts an earlier one."""
    return ValueError(f"{subject} changed between passes. Call persist() on the Dask DataFrame, or save it first.")


def run_plan(plan: PassPlan[Answer], run: Callable[[Pass], object]) -> Answer:
    """Run an inquiry's passes one after another."""
    summary = None
    while True:
        try:
            wanted = plan.send(summary)
        except StopIteration as finished:
            return finished.value
        summary = run(wanted)


class PassRunner(ABC):
    """Answers inquiries."""

    travels: bool  # whether summaries are sent between processes, and so must be small

    @abstractmethod
    def answer_all(self, plans: Sequence[PassPlan[Answer]], advance: Advance = no_progress) -> list[Answer]:
        """Each inquiry's answer."""

    def answer(self, plan: PassPlan[Answer]) -> Answer:
        """One inquiry's answer."""
        return self.answer_all([plan])[0]


@dataclass(frozen=True)
class KeptReader(Generic[Seen]):
    """What a reader sees, still open to inquiries after the fit."""

    pass_runner: PassRunner
    reader: Reader[Seen]

    @staticmethod
    def holding(seen: Seen) -> "KeptReader[Seen]":
        """Of something in main memory."""
        held = InMemory(seen)
        return KeptReader(held, held)

    @property
    def held(self) -> Seen | None:
        """All of it, if it is in main memory."""
        return self.reader.seen if isinstance(self.reader, InMemory) else None

    def run(self, summarise: Callable[[Seen], Summary], merge: Callable[[list[Summary]], Summary]) -> Summary:
        """Make one pass."""
        return self.pass_runner.answer(ask(self.reader, summarise, merge))


class InMemory(PassRunner, Generic[Seen]):
    """Something in main memory, as its own reader and its own only partition."""

    travels = False
    columns = ()

    def __init__(self, seen: Seen) -> None:
        self.seen = seen

    def read(self, partition: Partition) -> Seen:
        return self.seen

    def answer_all(self, plans: Sequence[PassPlan[Answer]], advance: Advance = no_progress) -> list[Answer]:
        nothing = Partition.empty()
        return [run_plan(plan, lambda wanted: wanted.on(nothing)) for plan in plans]


class StepRunner(Protocol):
    """Runs a step on some back end."""

    def __call__(self, step: Callable[[Backend], Answer]) -> Answer:
        """The step's result."""


class Source(PassRunner):
    """A table to fit."""

    names: list[Hashable]  # of its columns
    skipped: Sequence[int] = ()  # the places of the rows that are not data

    @abstractmethod
    def partitions(self, names: Sequence[Hashable]) -> Partitions:
        """Return the table with at least these columns, for questions about rows by their places."""

    @abstractmethod
    def skip(self, positions: Sequence[int]) -> None:
        """Leave these rows out of all passes."""

    @abstractmethod
    def keep(self, reader: Reader[Seen]) -> KeptReader[Seen]:
        """End the passes over the table, and keep only what this reader sees."""

    @abstractmethod
    def running(self, runner: Runner, worths: float) -> StepRunner:
        """How to run the steps that work per pattern, around a solve of so much work."""

    @abstractmethod
    def solve(self, game: Game, runner: Runner, worths: float, advance: Advance) -> np.ndarray:
        """The whole game's Shapley values, as [target, pattern, feature]."""

    @property
    @abstractmethod
    def backend_used(self) -> str:
        """Where the work was done."""
