"""The CPU solver: B[pattern, j] = Σ over coalitions S containing j of u(|S|)·(V(S) − V(all)).

A *group* is the patterns that agree on the features `taken` so far; features 0 .. r−1 remain undecided. It stands for
the 2^r coalitions that add any of those to `taken`, and is settled in one of these ways:

- pure: all its patterns have one worth, so every term is 0;
- few: a closed form over the subsets of its patterns, whatever r is;
- cube: a dense array of all its cohorts, eight groups at a time, one per vector lane;
- refine: decide feature r−1. Left out, the group stays whole; taken, it splits.
"""

from typing import NamedTuple

import numpy as np

from .jit import helper, kernel, routine
from .lanes import LANES, bit_count, equal_bits, load, nearest, repeat, store, where_bit

FEW = 7  # the most patterns that the closed form takes
START, STOP, TAKEN, TARGET = range(4)  # the fields of a job that waits in a lane


class PatternArrays(NamedTuple):
    """The patterns. Features have two levels or more, and are in ascending order of them."""

    codes: np.ndarray  # [pattern · width + feature], padded for `equal_bits`
    leaf: np.ndarray  # [pattern]: the codes of the cube features as one number, feature 0 the lowest digit
    count: np.ndarray  # type: ignore[assignment]  # [pattern]; it hides `tuple.count`
    total: np.ndarray  # [target, pattern], scaled so that total / count rounds to V
    own: np.ndarray  # [target, pattern]: V(all)
    out: np.ndarray  # [(target · patterns + pattern) · stride + feature]: B
    width: int
    stride: int


class RoutePlan(NamedTuple):
    """How to settle a group, by its size and r, and the layout of each r's cube."""

    few_up_to: np.ndarray  # [r]
    cube_from: np.ndarray  # [r]
    weights: np.ndarray  # [k, f]: Σ u(|S|) over the coalitions of k fixed features and any of f more
    levels: np.ndarray  # [feature]
    leaves: np.ndarray  # [r]: the product of the first r levels
    first_cell: np.ndarray  # [r]: where r's cube starts in `sizes`
    sizes: np.ndarray  # [cell]: how many features the cell fixes
    first_spread: np.ndarray  # [r]: where r's cube starts in `spreads`
    spreads: np.ndarray  # [backward pass]: first, size, levels, run
    first_leaf: np.ndarray  # [r]: where r's cube starts in `without`
    without: np.ndarray  # [leaf · r + j]: the cell in which the leaf's sum over coalitions without j ends up


class PatternGroups(NamedTuple):
    """Groups that have taken the same features."""

    members: np.ndarray  # patterns, group after group
    bounds: np.ndarray  # group g is members[bounds[g] : bounds[g + 1]]
    remaining: int
    taken: int


class Scratch(NamedTuple):
    """One thread's working memory."""

    rows: np.ndarray  # the groups on the stack
    stack: np.ndarray  # [depth]: start, stop, r, taken, first free place in `rows`
    tally: np.ndarray  # [level]: all 0 between uses
    seen: np.ndarray  # the levels of the group being split
    queued: np.ndarray  # the groups that wait for a cube
    lanes: np.ndarray  # [r, lane]: a job: start, stop, taken and target
    filled: np.ndarray  # [r]: lanes in use
    counts: np.ndarray  # [cell · 8 + lane]
    totals: np.ndarray  # likewise
    worths: np.ndarray  # `totals` seen as integers
    lane_weights: np.ndarray  # [cell size · 8 + lane]
    masks: np.ndarray  # [subset]
    pairs: np.ndarray  # [subset]


@helper
def _next_impure(table: PatternArrays, target: int, rows: np.ndarray, start: int, stop: int) -> int:
    """The first target from `target` on in which the group's worths differ, or the number of targets."""
    own = table.own
    for t in range(target, own.shape[0]):
        for i in range(start + 1, stop):
            if own[t, rows[i]] != own[t, rows[start]]:
                return t
    return own.shape[0]


@helper
def _partition(
    table: PatternArrays, scratch: Scratch, feature: int, rows: np.ndarray, start: int, stop: int, to: int
) -> int:
    """Sort a group by one feature into scratch.rows[to:]. Return its number of levels; `tally` holds their ends."""
    codes = table.codes
    tally = scratch.tally
    seen = scratch.seen
    found = 0
    for i in range(start, stop):
        level = codes[np.uint64(rows[i] * table.width + feature)]
        seen[found] = level
        found += tally[level] == 0
        tally[level] += 1
    for i in range(found):
        size = tally[seen[i]]
        tally[seen[i]] = to
        to += size
    for i in range(start, stop):
        level = codes[np.uint64(rows[i] * table.width + feature)]
        scratch.rows[tally[level]] = rows[i]
        tally[level] += 1
    return found


@helper
def _settle_few(
    table: PatternArrays, plan: RoutePlan, scratch: Scratch, start: int, n: int, r: int, taken: int, target: int
) -> None:
    """Inclusion-exclusion over the group's patterns.

    With μ the Möbius transform of the worths of the subsets of patterns, pattern a's worth for S is the sum of
    μ(T) + μ(T − a) over the subsets T that hold a and agree on all of S. A subset that agrees on f remaining
    features does so for 2^f coalitions, whose weights are tabulated. T = {a} is V(all), and drops out.
    """
    rows = scratch.rows
    counts = scratch.counts
    totals = scratch.totals
    mu = scratch.worths
    masks = scratch.masks
    pairs = scratch.pairs
    counts[0] = 0.0
    totals[0] = 0.0
    masks[0] = (1 << r) - 1
    for b in range(n):
        row = rows[start + b]
        bit = 1 << b
        pairs[0] = -1  # pairs[T]: where b agrees with all of T
        for a in range(b):
            agree = equal_bits(table.codes, row * table.width, rows[start + a] * table.width)
            for subset in range(1 << a):
                pairs[(1 << a) + subset] = pairs[subset] & agree
        for subset in range(bit):
            counts[bit + subset] = counts[subset] + table.count[row]
            totals[bit + subset] = totals[subset] + table.total[target, row]
            masks[bit + subset] = masks[subset] & pairs[subset]
    for subset in range(1, 1 << n):
        mu[subset] = np.int64(np.rint(totals[subset] / counts[subset]))
    for b in range(n):
        for i in range(1 << (n - 1)):
            subset = i + (i >> b << b)
            mu[subset + (1 << b)] -= mu[subset]

    k = bit_count(taken)
    for a in range(n):
        at = (target * table.count.size + rows[start + a]) * table.stride
        total = 0
        low = repeat(0)  # features 0 to 7
        middle = repeat(0)  # 8 to 15
        high = repeat(0)  # 16 to 23
        for i in range(1, 1 << (n - 1)):
            others = i + (i >> a << a)
            subset = others + (1 << a)
            mask = masks[subset]
            term = mu[subset] + mu[others]
            free = bit_count(mask)
            total += term * plan.weights[k, free]
            term *= plan.weights[k + 1, free - 1]
            low = low + where_bit(mask, term)
            if r > LANES:
                middle = middle + where_bit(mask >> LANES, term)
                high = high + where_bit(mask >> 2 * LANES, term)
        for j in range(0, table.stride, LANES):
            store(table.out, at + j, load(table.out, at + j) + low + where_bit(taken >> j, total))
            low = middle
            middle = high


@helper
def _sum_axis(counts: np.ndarray, totals: np.ndarray, size: int, levels: int, run: int) -> int:
    """See `size` elements as [.., levels, run], and append their sums over the middle axis. Return the new size."""
    at = 0
    to = size
    while at < size:  # A range with a variable step would cost a division.
        for _ in range(run // LANES):
            count = load(counts, at) + load(counts, at + run)
            total = load(totals, at) + load(totals, at + run)
            if levels > 2:
                for level in range(2, levels):
                    count = count + load(counts, at + level * run)
                    total = total + load(totals, at + level * run)
            store(counts, to, count)
            store(totals, to, total)
            at += LANES
            to += LANES
        at += (levels - 1) * run
    return to


@helper
def _spread(worths: np.ndarray, first: int, size: int, levels: int, run: int) -> None:
    """The reverse of `_sum_axis`, on the elements from `first`: add each sum's element to those it was made of."""
    at = first
    source = first + size
    while at < first + size:
        for _ in range(run // LANES):
            value = load(worths, source)
            store(worths, at, load(worths, at) + value)
            store(worths, at + run, load(worths, at + run) + value)
            if levels > 2:
                for level in range(2, levels):
                    store(worths, at + level * run, load(worths, at + level * run) + value)
            at += LANES
            source += LANES
        at += (levels - 1) * run


@helper
def _clear(array: np.ndarray, cells: int) -> None:
    for cell in range(cells):
        store(array, cell * LANES, repeat(0.0))


@helper
def _weigh_lanes(plan: RoutePlan, scratch: Scratch, r: int) -> None:
    for lane in range(scratch.filled[r]):
        k = bit_count(scratch.lanes[r, lane, TAKEN])
        for fixed in range(r + 1):
            scratch.lane_weights[fixed * LANES + lane] = plan.weights[k + fixed, 0]


@helper
def _add_result(table: PatternArrays, plan: RoutePlan, row: int, target: int, taken: int, r: int, whole: int) -> int:
    """Add `whole` to the taken features and to the remaining ones, less V(all). Return the row's place."""
    k = bit_count(taken)
    own = table.own[target, row]
    rest = whole - own * plan.weights[k + 1, r - 1]
    whole = whole - own * plan.weights[k, r]
    at = (target * table.count.size + row) * table.stride
    for j in range(0, table.stride, LANES):
        change = where_bit(taken >> j, whole) + where_bit(((1 << r) - 1) >> j, rest)
        store(table.out, at + j, load(table.out, at + j) + change)
    return at


@routine
def _settle_cubes(table: PatternArrays, plan: RoutePlan, scratch: Scratch, r: int) -> None:
    """Settle the groups that wait with r features left. `backends.cube` describes the layout."""
    counts = scratch.counts
    totals = scratch.totals
    worths = scratch.worths
    queued = scratch.queued
    leaves = np.uint32(plan.leaves[r])
    _clear(counts, plan.leaves[r])
    _clear(totals, plan.leaves[r])
    _weigh_lanes(plan, scratch, r)
    for lane in range(scratch.filled[r]):
        job = scratch.lanes[r, lane]
        for i in range(job[START], job[STOP]):
            row = queued[i]
            position = np.uint64(np.int64(table.leaf[row] % leaves) * LANES + lane)
            counts[position] += table.count[row]
            totals[position] += table.total[job[TARGET], row]
    size = plan.leaves[r] * LANES
    for j in range(r - 1, -1, -1):
        size = _sum_axis(counts, totals, size, plan.levels[j], plan.leaves[j] * LANES)

    # An empty cell gets a meaningless worth, which reaches no pattern's leaf.
    for cell in range(size // LANES):
        at = cell * LANES
        plan_cell = np.uint64(plan.first_cell[r] + cell)
        worth = nearest(load(totals, at) / load(counts, at))
        store(worths, at, worth * load(scratch.lane_weights, plan.sizes[plan_cell] * LANES))

    for i in range(plan.first_spread[r], plan.first_spread[r + 1]):
        _spread(worths, plan.spreads[i, 0], plan.spreads[i, 1], plan.spreads[i, 2], plan.spreads[i, 3])

    for lane in range(scratch.filled[r]):
        job = scratch.lanes[r, lane]
        for i in range(job[START], job[STOP]):
            leaf = np.int64(table.leaf[queued[i]] % leaves)
            whole = worths[leaf * LANES + lane]
            first = plan.first_leaf[r] + leaf * r
            at = _add_result(table, plan, queued[i], job[TARGET], job[TAKEN], r, whole)
            for j in range(r):
                table.out[np.uint64(at + j)] -= worths[np.uint64(plan.without[np.uint64(first + j)] * LANES + lane)]
    scratch.filled[r] = 0


@helper
def _push(stack: np.ndarray, depth: int, start: int, stop: int, r: int, taken: int, free: int) -> None:
    stack[depth, 0] = start
    stack[depth, 1] = stop
    stack[depth, 2] = r
    stack[depth, 3] = taken
    stack[depth, 4] = free


@kernel
def walk(table: PatternArrays, plan: RoutePlan, scratch: Scratch, groups: PatternGroups, stop_flag: np.ndarray) -> None:
    """Settle the groups. Threads may share `table.out` as long as their groups share no pattern.

    Numba compiles a routine again for each function between it and the kernel, so there are none between.
    """
    rows = scratch.rows
    stack = scratch.stack
    targets = table.own.shape[0]
    queued = 0
    group = 0
    depth = np.int64(0)
    while not stop_flag[0]:
        if depth == 0 and group < groups.bounds.size - 1:
            n = groups.bounds[group + 1] - groups.bounds[group]
            for i in range(n):
                rows[i] = groups.members[groups.bounds[group] + i]
            _push(stack, depth, np.int64(0), n, groups.remaining, groups.taken, n)
            group += 1
            depth += 1

        if depth == 0 or queued + stack[depth - 1, 1] - stack[depth - 1, 0] > scratch.queued.size:
            queued = 0
            for r in range(scratch.filled.size):
                if scratch.filled[r]:
                    _settle_cubes(table, plan, scratch, r)
            if depth == 0:
                return

        depth -= 1
        start = stack[depth, 0]
        stop = stack[depth, 1]
        r = stack[depth, 2]
        taken = stack[depth, 3]
        free = stack[depth, 4]
        n = stop - start
        target = _next_impure(table, np.int64(0), rows, start, stop)
        if target == targets:
            continue
        if n <= plan.few_up_to[r]:
            while target < targets:
                _settle_few(table, plan, scratch, start, n, r, taken, target)
                target = _next_impure(table, target + 1, rows, start, stop)
        elif n >= plan.cube_from[r]:
            for i in range(n):
                scratch.queued[queued + i] = rows[start + i]
            while target < targets:
                job = scratch.lanes[r, scratch.filled[r]]
                job[START] = queued
                job[STOP] = queued + n
                job[TAKEN] = taken
                job[TARGET] = target
                scratch.filled[r] += 1
                if scratch.filled[r] == LANES:
                    _settle_cubes(table, plan, scratch, r)
                target = _next_impure(table, target + 1, rows, start, stop)
            queued += n
        else:
            _push(stack, depth, start, stop, r - 1, taken, free)
            first = free
            depth += 1
            for i in range(_partition(table, scratch, r - 1, rows, start, stop, free)):
                last = int(scratch.tally[scratch.seen[i]])
                scratch.tally[scratch.seen[i]] = 0
                _push(stack, depth, first, last, r - 1, taken | 1 << (r - 1), free + n)
                depth += last - first >= 2  # A single pattern is pure, and is overwritten by the next.
                first = last


@kernel
def split(table: PatternArrays, scratch: Scratch, groups: PatternGroups, out: PatternGroups) -> int:
    """Split every group by its last remaining feature. Write the impure parts out, and return how many there are."""
    parts = 0
    out.bounds[0] = 0
    for group in range(groups.bounds.size - 1):
        start = groups.bounds[group]
        stop = groups.bounds[group + 1]
        first = 0
        for i in range(_partition(table, scratch, groups.remaining - 1, groups.members, start, stop, first)):
            last = int(scratch.tally[scratch.seen[i]])
            scratch.tally[scratch.seen[i]] = 0
            if _next_impure(table, 0, scratch.rows, first, last) < table.own.shape[0]:
                for j in range(first, last):
                    out.members[out.bounds[parts] + j - first] = scratch.rows[j]
                out.bounds[parts + 1] = out.bounds[parts] + last - first
                parts += 1
            first = last
    return parts
