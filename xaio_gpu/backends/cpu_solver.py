"""The CPU solver's division of work among threads.

Each thread walks its groups depth first (`kernels/walk.py`), and settles cubes eight at a time, one per vector lane.
`cpu_planner.py` picks each group's route.

Groups that have taken the same features share no pattern, so threads can settle them into one shared result, with no
locks and no copies. Such a set of groups is a *phase*. The first features are decided here, for a whole phase at once,
until no group is too large a part of its phase.

The kernels release the GIL and run in a pool that lives for one fit, because Numba's own parallel layers do not survive
a fork or two callers at once.
"""

import itertools
import math
import threading
from collections.abc import Iterable
from concurrent.futures import Executor

import numpy as np

from ..common.progress import ProgressCallback
from ..kernels import walk
from ..kernels.lanes import COMPARED_CODES, LANES
from . import cpu_planner
from .arrays import Codes
from .game import Game
from .interface import Backend

MIN_TASK_COST = 3e5  # in estimated nanoseconds; shorter work is not worth handing to a thread
MAX_TASK_COST = 2e8  # in estimated nanoseconds; longer tasks would stall the progress bar


def _aligned_zeros(size: int, dtype: type) -> np.ndarray:
    """Return zeros of an 8-byte dtype, in an array that starts on a cache line."""
    padded: np.ndarray = np.zeros(size + LANES, dtype)
    first = -padded.ctypes.data // 8 % LANES
    return padded[first : first + size]


def _leave_out(groups: walk.PatternGroups) -> walk.PatternGroups:
    """Return the same groups, with the last remaining feature left out."""
    return groups._replace(remaining=groups.remaining - 1)


class CpuSolver:
    """The state of one solve on the CPU: its plan, its shared result, and each thread's working memory."""

    def __init__(
        self, backend: Backend, pool: Executor, threads: int, game: Game, on_progress: ProgressCallback
    ) -> None:
        self.backend = backend
        self.pool = pool
        self.threads = threads
        self.game = game
        self.on_progress = on_progress
        self.costed_plan = cpu_planner.plan_solve(game, backend.memory_budget // (2 * threads))
        self.arrays = self._pattern_arrays()
        self.stop_flag = np.zeros(1, np.int64)
        self.local = threading.local()

    def run(self) -> np.ndarray:
        """Return the sums B that `game.py` defines, as int64 [target, pattern, feature padded to whole vectors]."""
        targets, patterns = self.game.full_worth.shape
        groups = self._first_groups()
        try:
            self._run_phase(groups)
        finally:
            self.stop_flag[0] = 1  # After Ctrl-C, this ends the kernels that still run.
        return self.arrays.out.reshape(targets, patterns, -1)

    def _first_groups(self) -> walk.PatternGroups:
        """Return all patterns, grouped by the features that this part of the game has already taken."""
        game = self.game
        patterns = game.full_worth.shape[1]
        groups = walk.PatternGroups(
            members=np.arange(patterns, dtype=np.uint32), bounds=np.array([0, patterns]), remaining=game.width, taken=0
        )
        for feature in reversed(range(game.width - game.decided, game.width)):
            is_taken = game.taken >> feature & 1
            groups = self._split(groups) if is_taken else _leave_out(groups)
        return groups

    def _pattern_arrays(self) -> walk.PatternArrays:
        """Return the game as the kernels read it, with zeros for the result."""
        game = self.game
        targets, patterns = game.full_worth.shape
        dtype = np.uint8 if game.levels[-1] <= 2**8 else np.uint32
        codes = np.zeros(patterns * game.width + COMPARED_CODES, dtype)
        by_pattern = codes[:-COMPARED_CODES].reshape(patterns, game.width)
        for j, feature in enumerate(game.features):
            by_pattern[:, j] = feature.values

        cube_width = self.costed_plan.plan.leaves.size - 1
        digits = game.features[:cube_width][::-1] or [Codes(np.zeros(patterns, np.int8), 1)]
        stride = math.ceil(game.width / LANES) * LANES
        return walk.PatternArrays(
            codes=codes,
            leaf=self.backend.pack(digits).values.view(np.uint32),
            count=game.count.astype(np.float64),
            total=game.total * game.scale,
            full_worth=game.full_worth,
            out=_aligned_zeros(targets * patterns * stride, np.int64),
            width=game.width,
            stride=stride,
        )

    def _new_scratch(self) -> walk.Scratch:
        """Return working memory for one thread, with no room yet for patterns on the stack or in the queue."""
        levels = self.game.levels
        depths = self.game.width + 1
        cells = max(self.costed_plan.cells * LANES, 2**walk.MAX_FEW_PATTERNS)
        totals = _aligned_zeros(cells, np.float64)
        return walk.Scratch(
            members=np.empty(0, np.uint32),
            stack=np.empty((sum(levels) + 2, 5), np.int64),
            level_counts=np.zeros(levels[-1], np.uint32),
            present_levels=np.empty(levels[-1] + 1, np.uint32),
            queued=np.empty(0, np.uint32),
            jobs=np.empty((depths, LANES, 4), np.int64),
            lanes_filled=np.zeros(depths, np.int64),
            counts=_aligned_zeros(cells, np.float64),
            totals=totals,
            worths=totals.view(np.int64),
            lane_weights=_aligned_zeros(depths * LANES, np.int64),
            masks=np.empty(2**walk.MAX_FEW_PATTERNS, np.int64),
            agreements=np.empty(2**walk.MAX_FEW_PATTERNS, np.int64),
        )

    def _scratch(self, stack_room: int, queue_room: int) -> walk.Scratch:
        """Return this thread's working memory, with room for so many patterns on the stack and in the cube queue."""
        local = self.local
        if not hasattr(local, "scratch"):
            local.scratch = self._new_scratch()
        if local.scratch.members.size < stack_room:
            local.scratch = local.scratch._replace(members=np.empty(stack_room, np.uint32))
        if local.scratch.queued.size < queue_room:
            local.scratch = local.scratch._replace(queued=np.empty(queue_room, np.uint32))
        return local.scratch

    def _split(self, groups: walk.PatternGroups) -> walk.PatternGroups:
        """Return the impure groups that result from taking the last remaining feature."""
        feature = groups.remaining - 1
        patterns = groups.bounds[-1]
        parts = walk.PatternGroups(
            members=np.empty(patterns, np.uint32),
            bounds=np.empty(patterns + 1, np.int64),
            remaining=feature,
            taken=groups.taken | 1 << feature,
        )
        largest = int(np.diff(groups.bounds).max(initial=0))
        scratch = self._scratch(stack_room=largest, queue_room=0)
        part_count = walk.split(self.arrays, scratch, groups, parts)
        return parts._replace(bounds=parts.bounds[: part_count + 1])

    def _run_phase(self, groups: walk.PatternGroups, share: float = 1.0) -> None:
        """Settle the groups of one phase, which is `share` of the whole solve on the progress bar.

        If one group costs too much of the phase, and none is large enough for a cube, one more feature is decided here,
        which makes two phases.
        """
        sizes = np.diff(groups.bounds)
        if not sizes.size:
            self.on_progress(share)
            return
        r = groups.remaining
        costs = np.maximum(self.costed_plan.cost(r, sizes), cpu_planner.VISIT_COST)  # so that the total is not 0
        total_cost = float(costs.sum())
        largest = int(sizes.max())
        is_unbalanced = costs.max() > self._max_group_cost(total_cost)
        if r and is_unbalanced and largest < self.costed_plan.plan.cube_from[r]:
            left_out_cost = float(self.costed_plan.cost(r - 1, sizes).sum())
            left_out_share = min(1.0, left_out_cost / total_cost)
            self._run_phase(self._split(groups), share * (1 - left_out_share))
            self._run_phase(_leave_out(groups), share * left_out_share)
            return
        for task_cost in self._settle(groups, costs, total_cost, largest):
            self.on_progress(share * task_cost / total_cost)

    def _max_group_cost(self, total_cost: float) -> float:
        """Return the cost above which one group is too large a part of its phase."""
        even_part = total_cost / (2 * self.threads) if self.threads > 1 else total_cost
        return min(MAX_TASK_COST, max(MIN_TASK_COST, even_part))

    def _tasks(self, costs: np.ndarray, total_cost: float) -> list[slice]:
        """Return slices of the groups that cost about the same, the most expensive first."""
        even_part = total_cost / (8 * self.threads)
        # A task ends by settling cubes whose lanes are not all filled, so it should be long beside those.
        min_for_cubes = 16 * LANES * self.costed_plan.cells / 8
        task_cost = min(MAX_TASK_COST, max(MIN_TASK_COST, even_part, min_for_cubes))
        task_of_group = np.cumsum(costs) // task_cost
        cuts = np.flatnonzero(np.diff(task_of_group)) + 1
        tasks = [slice(first, last) for first, last in itertools.pairwise([0, *cuts.tolist(), costs.size])]
        return sorted(tasks, key=lambda task: -costs[task].sum())

    def _settle(
        self, groups: walk.PatternGroups, costs: np.ndarray, total_cost: float, largest: int
    ) -> Iterable[float]:
        """Hand the groups to the threads, and return an iterable that gives each task's cost once it is done."""
        stack_room = largest * (groups.remaining + 1)
        queue_room = min(LANES * largest + 2**14, max(largest, 2**20))

        def run_task(task: slice) -> float:
            scratch = self._scratch(stack_room, queue_room)
            part = groups._replace(bounds=groups.bounds[task.start : task.stop + 1])
            walk.walk(self.arrays, self.costed_plan.plan, scratch, part, self.stop_flag)
            return float(costs[task].sum())

        tasks = self._tasks(costs, total_cost)
        # `backend.map` may run a task in the calling thread, which cannot notice Ctrl-C inside a kernel. So it gets
        # only work that is short even at worst.
        worst_cost = int(groups.bounds[-1]) * len(self.game.full_worth) * 2**groups.remaining
        if worst_cost < MAX_TASK_COST:
            return self.backend.map(run_task, tasks)
        return self.pool.map(run_task, tasks)
