"""Spreads the CPU solver over threads.

Groups that have taken the same features share no pattern, so threads can settle them into one shared result, with no
locks and no copies. Such a set of groups is a *phase*. The first features are decided here, for a whole phase at once,
until no group is too large a part of its phase.
"""

import itertools
import threading
from concurrent.futures import Executor

import numpy as np

from ..kernels import walk
from ..kernels.lanes import COMPARED, LANES
from . import planner
from .arrays import Advance, Codes
from .base import Backend
from .game import Game

SHORTEST_TASK = 3e5  # estimated nanoseconds; shorter work is not worth handing to a thread
LONGEST_TASK = 2e8  # keeps the progress bar moving


def _aligned_zeros(size: int, dtype: type) -> np.ndarray:
    """An array of 8-byte numbers that starts on a cache line."""
    room: np.ndarray = np.zeros(size + LANES, dtype)
    first = -room.ctypes.data // 8 % LANES
    return room[first : first + size]


class Solver:
    """One solve on the CPU."""

    def __init__(self, backend: Backend, pool: Executor, threads: int, game: Game, advance: Advance) -> None:
        self.backend, self.pool, self.threads, self.game, self.advance = backend, pool, threads, game, advance
        self.schedule = planner.schedule(game, backend.memory_budget // (2 * threads))
        self.table = self._table()
        self.stop_flag = np.zeros(1, np.int64)
        self.local = threading.local()

    def run(self) -> np.ndarray:
        """B, as int64 [target, pattern, feature padded to whole vectors]."""
        targets, patterns = self.game.own.shape
        groups = walk.Groups(np.arange(patterns, dtype=np.uint32), np.array([0, patterns]), self.game.width, 0)
        for r in range(self.game.width - 1, self.game.width - 1 - self.game.decided, -1):
            groups = self._split(groups) if self.game.taken >> r & 1 else groups._replace(remaining=r)
        try:
            self._phase(groups)
        finally:
            self.stop_flag[0] = 1  # After Ctrl-C, this ends the kernels that still run.
        return self.table.out.reshape(targets, patterns, -1)

    def _table(self) -> walk.Table:
        game, (targets, patterns) = self.game, self.game.own.shape
        codes = np.zeros(patterns * game.width + COMPARED, np.uint8 if game.levels[-1] <= 2**8 else np.uint32)
        by_pattern = codes[:-COMPARED].reshape(patterns, game.width)
        for j, feature in enumerate(game.features):
            by_pattern[:, j] = feature.values
        digits = game.features[: self.schedule.plan.leaves.size - 1][::-1]
        leaf = self.backend.pack(digits or [Codes(np.zeros(patterns, np.int8), 1)]).values.view(np.uint32)
        stride = -(-game.width // LANES) * LANES
        out = _aligned_zeros(targets * patterns * stride, np.int64)
        count, total = game.count.astype(np.float64), game.total * game.scale
        return walk.Table(codes, leaf, count, total, game.own, out, game.width, stride)

    def _scratch(self, rows: int, queued: int) -> walk.Scratch:
        """This thread's working memory, with room for so many rows on the stack and in the cube queue."""
        if not hasattr(self.local, "scratch"):
            levels, depths = self.game.levels, self.game.width + 1
            cells = max(self.schedule.cells * LANES, 2**walk.FEW)
            totals = _aligned_zeros(cells, np.float64)
            self.local.scratch = walk.Scratch(
                rows=np.empty(0, np.uint32),
                stack=np.empty((sum(levels) + 2, 5), np.int64),
                tally=np.zeros(levels[-1], np.uint32),
                seen=np.empty(levels[-1] + 1, np.uint32),
                queued=np.empty(0, np.uint32),
                lanes=np.empty((3, depths, LANES, 5), np.int64),
                filled=np.zeros((3, depths), np.int64),
                counts=_aligned_zeros(cells, np.float64),
                totals=totals,
                worths=totals.view(np.int64),
                priors=_aligned_zeros(cells if self.game.prior else 0, np.float64),
                lane_weights=_aligned_zeros(depths * LANES, np.int64),
                masks=np.empty(2**walk.FEW, np.int64),
                pairs=np.empty(2**walk.FEW, np.int64),
            )
        for field, size in (("rows", rows), ("queued", queued)):
            if getattr(self.local.scratch, field).size < size:
                self.local.scratch = self.local.scratch._replace(**{field: np.empty(size, np.uint32)})
        return self.local.scratch

    def _split(self, groups: walk.Groups) -> walk.Groups:
        """The groups that taking the last remaining feature makes."""
        members, bounds = np.empty(groups.bounds[-1], np.uint32), np.empty(groups.bounds[-1] + 1, np.int64)
        parts = walk.Groups(members, bounds, groups.remaining - 1, groups.taken | 1 << (groups.remaining - 1))
        scratch = self._scratch(int(np.diff(groups.bounds).max(initial=0)), 0)
        return parts._replace(
            bounds=bounds[: walk.split(self.table, self.schedule.smoothing, scratch, groups, parts) + 1]
        )

    def _phase(self, groups: walk.Groups, share: float = 1.0) -> None:
        """Settle the groups, which are `share` of the whole solve."""
        r, sizes = groups.remaining, np.diff(groups.bounds)
        if not sizes.size:
            self.advance(share)
            return
        costs, largest = self.schedule.cost(r, sizes), int(sizes.max())
        total = float(costs.sum())
        even = min(LONGEST_TASK, max(SHORTEST_TASK, total / (2 * self.threads) if self.threads > 1 else total))
        plan = self.schedule.plan
        if r and costs.max() > even and largest < plan.cube_from[r]:
            left_out = min(1.0, float(self.schedule.cost(r - 1, sizes).sum()) / total)
            self._phase(self._split(groups), share * (1 - left_out))
            self._phase(groups._replace(remaining=r - 1), share * left_out)
            return

        def settle(task: tuple[int, int]) -> float:
            first, last = task
            scratch = self._scratch(largest * (r + 1), min(LANES * largest + 2**14, max(largest, 2**20)))
            part = groups._replace(bounds=groups.bounds[first : last + 1])
            walk.walk(self.table, self.schedule.plan, self.schedule.smoothing, scratch, part, self.stop_flag)
            return float(costs[first:last].sum())

        length = min(LONGEST_TASK, max(SHORTEST_TASK, total / (8 * self.threads), 16 * LANES * self.schedule.cells / 8))
        cuts = np.flatnonzero(np.diff(np.cumsum(costs) // length)) + 1
        tasks = list(itertools.pairwise([0, *cuts.tolist(), sizes.size]))
        tasks.sort(key=lambda task: -costs[task[0] : task[1]].sum())
        # The calling thread cannot hear Ctrl-C inside a kernel, so it takes only work that is short at the very worst.
        short = int(groups.bounds[-1]) * len(self.game.own) << r < LONGEST_TASK
        for done in (self.backend.map if short else self.pool.map)(settle, tasks):
            self.advance(share * done / total)
