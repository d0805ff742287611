"""Spreads the CPU solver over threads.

Groups that have taken the same features share no pattern, so threads can settle them into one shared result, with no
locks and no copies. Such a set of groups is a *phase*. The first features are decided here, for a whole phase at once,
until no group is too large a part of its phase.
"""

import itertools
import math
import threading
from collections.abc import Iterable
from concurrent.futures import Executor

import numpy as np

from ..common.progress import Advance
from ..kernels import walk
from ..kernels.lanes import COMPARED, LANES
from . import cpu_planner
from .arrays import Codes
from .game import Game
from .interface import Backend

SHORTEST_TASK = 3e5  # estimated nanoseconds; shorter work is not worth handing to a thread
LONGEST_TASK = 2e8  # keeps the progress bar moving


def _aligned_zeros(size: int, dtype: type) -> np.ndarray:
    """An array of 8-byte numbers that starts on a cache line."""
    room: np.ndarray = np.zeros(size + LANES, dtype)
    first = -room.ctypes.data // 8 % LANES
    return room[first : first + size]


def _leave_out(groups: walk.PatternGroups) -> walk.PatternGroups:
    """The same groups, with the last remaining feature left out."""
    return groups._replace(remaining=groups.remaining - 1)


class CpuSolver:
    """One solve on the CPU."""

    def __init__(self, backend: Backend, pool: Executor, threads: int, game: Game, advance: Advance) -> None:
        self.backend = backend
        self.pool = pool
        self.threads = threads
        self.game = game
        self.advance = advance
        self.schedule = cpu_planner.schedule(game, backend.memory_budget // (2 * threads))
        self.table = self._table()
        self.stop_flag = np.zeros(1, np.int64)
        self.local = threading.local()

    def run(self) -> np.ndarray:
        """B, as int64 [target, pattern, feature padded to whole vectors]."""
        targets, patterns = self.game.own.shape
        groups = self._first_groups()
        try:
            self._phase(groups)
        finally:
            self.stop_flag[0] = 1  # After Ctrl-C, this ends the kernels that still run.
        return self.table.out.reshape(targets, patterns, -1)

    def _first_groups(self) -> walk.PatternGroups:
        """All patterns, split by the features that this part of the game has already taken."""
        game = self.game
        patterns = game.own.shape[1]
        groups = walk.PatternGroups(
            members=np.arange(patterns, dtype=np.uint32), bounds=np.array([0, patterns]), remaining=game.width, taken=0
        )
        for feature in reversed(range(game.width - game.decided, game.width)):
            is_taken = game.taken >> feature & 1
            groups = self._split(groups) if is_taken else _leave_out(groups)
        return groups

    def _table(self) -> walk.PatternArrays:
        """The game as the kernels read it, with room for the result."""
        game = self.game
        targets, patterns = game.own.shape
        code_type = np.uint8 if game.levels[-1] <= 2**8 else np.uint32
        codes = np.zeros(patterns * game.width + COMPARED, code_type)
        by_pattern = codes[:-COMPARED].reshape(patterns, game.width)
        for j, feature in enumerate(game.features):
            by_pattern[:, j] = feature.values

        cube_width = self.schedule.plan.leaves.size - 1
        digits = game.features[:cube_width][::-1] or [Codes(np.zeros(patterns, np.int8), 1)]
        stride = math.ceil(game.width / LANES) * LANES
        return walk.PatternArrays(
            codes=codes,
            leaf=self.backend.pack(digits).values.view(np.uint32),
            count=game.count.astype(np.float64),
            total=game.total * game.scale,
            own=game.own,
            out=_aligned_zeros(targets * patterns * stride, np.int64),
            width=game.width,
            stride=stride,
        )

    def _new_scratch(self) -> walk.Scratch:
        """Working memory for one thread, as yet with no room for rows."""
        levels = self.game.levels
        depths = self.game.width + 1
        cells = max(self.schedule.cells * LANES, 2**walk.FEW)
        totals = _aligned_zeros(cells, np.float64)
        return walk.Scratch(
            rows=np.empty(0, np.uint32),
            stack=np.empty((sum(levels) + 2, 5), np.int64),
            tally=np.zeros(levels[-1], np.uint32),
            seen=np.empty(levels[-1] + 1, np.uint32),
            queued=np.empty(0, np.uint32),
            lanes=np.empty((depths, LANES, 4), np.int64),
            filled=np.zeros(depths, np.int64),
            counts=_aligned_zeros(cells, np.float64),
            totals=totals,
            worths=totals.view(np.int64),
            lane_weights=_aligned_zeros(depths * LANES, np.int64),
            masks=np.empty(2**walk.FEW, np.int64),
            pairs=np.empty(2**walk.FEW, np.int64),
        )

    def _scratch(self, rows: int, queued: int) -> walk.Scratch:
        """This thread's working memory, with room for so many rows on the stack and in the cube queue."""
        local = self.local
        if not hasattr(local, "scratch"):
            local.scratch = self._new_scratch()
        if local.scratch.rows.size < rows:
            local.scratch = local.scratch._replace(rows=np.empty(rows, np.uint32))
        if local.scratch.queued.size < queued:
            local.scratch = local.scratch._replace(queued=np.empty(queued, np.uint32))
        return local.scratch

    def _split(self, groups: walk.PatternGroups) -> walk.PatternGroups:
        """The groups that taking the last remaining feature makes."""
        feature = groups.remaining - 1
        patterns = groups.bounds[-1]
        parts = walk.PatternGroups(
            members=np.empty(patterns, np.uint32),
            bounds=np.empty(patterns + 1, np.int64),
            remaining=feature,
            taken=groups.taken | 1 << feature,
        )
        largest = int(np.diff(groups.bounds).max(initial=0))
        scratch = self._scratch(rows=largest, queued=0)
        part_count = walk.split(self.table, scratch, groups, parts)
        return parts._replace(bounds=parts.bounds[: part_count + 1])

    def _phase(self, groups: walk.PatternGroups, share: float = 1.0) -> None:
        """Settle the groups, which are `share` of the whole solve."""
        sizes = np.diff(groups.bounds)
        if not sizes.size:
            self.advance(share)
            return
        r = groups.remaining
        costs = np.maximum(self.schedule.cost(r, sizes), cpu_planner.VISIT)  # It may have more rows than was expected.
        total_cost = float(costs.sum())
        largest = int(sizes.max())
        if r and costs.max() > self._max_for_one_group(total_cost) and largest < self.schedule.plan.cube_from[r]:
            left_out_cost = float(self.schedule.cost(r - 1, sizes).sum())
            left_out_share = min(1.0, left_out_cost / total_cost)
            self._phase(self._split(groups), share * (1 - left_out_share))
            self._phase(_leave_out(groups), share * left_out_share)
            return
        for task_cost in self._settle(groups, costs, total_cost, largest):
            self.advance(share * task_cost / total_cost)

    def _max_for_one_group(self, total_cost: float) -> float:
        """The cost above which one group is too large a part of its phase."""
        even_part = total_cost / (2 * self.threads) if self.threads > 1 else total_cost
        return min(LONGEST_TASK, max(SHORTEST_TASK, even_part))

    def _tasks(self, costs: np.ndarray, total_cost: float) -> list[slice]:
        """Runs of groups that cost about the same, the dearest first."""
        even_part = total_cost / (8 * self.threads)
        full_cubes = 16 * LANES * self.schedule.cells / 8
        task_cost = min(LONGEST_TASK, max(SHORTEST_TASK, even_part, full_cubes))
        task_of_group = np.cumsum(costs) // task_cost
        cuts = np.flatnonzero(np.diff(task_of_group)) + 1
        tasks = [slice(first, last) for first, last in itertools.pairwise([0, *cuts.tolist(), costs.size])]
        return sorted(tasks, key=lambda task: -costs[task].sum())

    def _settle(
        self, groups: walk.PatternGroups, costs: np.ndarray, total_cost: float, largest: int
    ) -> Iterable[float]:
        """Hand the groups to the threads. Gives the cost of each task when it is done."""
        stack_room = largest * (groups.remaining + 1)
        queue_room = min(LANES * largest + 2**14, max(largest, 2**20))

        def run_task(task: slice) -> float:
            scratch = self._scratch(stack_room, queue_room)
            part = groups._replace(bounds=groups.bounds[task.start : task.stop + 1])
            walk.walk(self.table, self.schedule.plan, scratch, part, self.stop_flag)
            return float(costs[task].sum())

        tasks = self._tasks(costs, total_cost)
        # The calling thread cannot hear Ctrl-C inside a kernel, so it takes only work that is short at the very worst.
        worst_cost = int(groups.bounds[-1]) * len(self.game.own) * 2**groups.remaining
        if worst_cost < LONGEST_TASK:
            return self.backend.map(run_task, tasks)
        return self.pool.map(run_task, tasks)
