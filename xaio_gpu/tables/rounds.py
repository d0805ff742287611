"""The schedule of a source that is slow to read: the next passes of all plans are collected, and share one read."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence

from ..common.progress import ProgressCallback, no_progress
from .source import Answer, CachingPass, Pass, PassByValue, PassPlan, Source, Summary


def columns_read(passes: Sequence[Pass]) -> list[Hashable]:
    """Return the names of the columns that any of these passes needs, each once."""
    return list(dict.fromkeys(name for pass_ in passes for name in pass_.reader.columns))


def merge_summaries(merges: Sequence[Callable], by_partition: list[list[object]]) -> list[object]:
    """Return each pass's merged summary, given [partition][pass], or None if no partition has rows for it."""
    merged = []
    for merge, summaries in zip(merges, zip(*by_partition, strict=True), strict=True):
        present = [summary for summary in summaries if summary is not None]
        merged.append(merge(present) if present else None)
    return merged


class RoundSource(Source):
    """A source of many partitions, which caches nothing between rounds.

    A *round* reads every partition once, for the next pass of every plan.
    """

    is_distributed = True

    @abstractmethod
    def _run_round(self, passes: Sequence[Pass]) -> list[object]:
        """Return the merged summaries of these passes, for which each partition is read only once."""

    @abstractmethod
    def _plan_by_value(self, pass_: PassByValue[Summary]) -> PassPlan[Summary | None]:
        """Return the summary of a pass by value, yielding only ordinary passes."""

    def _with_ordinary_passes(self, plan: PassPlan[Answer]) -> PassPlan[Answer]:
        """Run a plan, yielding only passes that can share a round with those of other plans."""
        summary = None
        while True:
            try:
                pass_ = plan.send(summary)
            except StopIteration as finished:
                return finished.value
            if isinstance(pass_, CachingPass):
                summary = None
            elif isinstance(pass_, PassByValue):
                summary = yield from self._plan_by_value(pass_)
            else:
                summary = yield pass_

    def answer_all(
        self, plans: Sequence[PassPlan[Answer]], on_progress: ProgressCallback = no_progress
    ) -> list[Answer]:
        active_plans = [self._with_ordinary_passes(plan) for plan in plans]
        answers: dict[int, Answer] = {}
        summaries: dict[int, object] = dict.fromkeys(range(len(active_plans)))
        while summaries:
            waiting = {}
            for position, summary in summaries.items():
                try:
                    waiting[position] = active_plans[position].send(summary)
                except StopIteration as finished:
                    answers[position] = finished.value
                    on_progress(1 / len(active_plans))
            merged = self._run_round(list(waiting.values())) if waiting else []
            summaries = dict(zip(waiting, merged, strict=True))
        return [answers[position] for position in range(len(active_plans))]
