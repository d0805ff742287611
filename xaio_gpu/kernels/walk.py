"""The CPU solver: B[pattern, j] = Σ over coalitions S containing j of u(|S|)·(V(S) − V(all)).

A *group* is the patterns that agree on the features `taken` so far; features 0 .. r−1 remain undecided. It stands for
the 2^r coalitions that add any of those to `taken`, and is settled in one of four ways:

- pure: all its patterns have one worth, so every term is 0;
- few: a closed form over the subsets of its patterns, whatever r is;
- cube: a dense array of all its cohorts, eight groups at a time, one per vector lane;
- refine: decide feature r−1. Left out, the group stays whole; taken, it splits.
"""

from typing import Any, NamedTuple

import numpy as np

from .jit import helper, kernel, routine
from .lanes import LANES, bit_count, equal_bits, load, nearest, repeat, store, where_bit

Array = Any
FEW = 7  # the most patterns that the closed form takes


class Table(NamedTuple):
    """The patterns. Features have two levels or more, and are in ascending order of them."""

    codes: Array  # [pattern · width + feature], padded for `equal_bits`
    leaf: Array  # [pattern]: the codes of the cube features as one number, feature 0 the lowest digit
    count: Array  # [pattern]
    total: Array  # [target, pattern], scaled so that total / count rounds to V
    own: Array  # [target, pattern]: V(all)
    out: Array  # [(target · patterns + pattern) · stride + feature]: B
    width: int
    stride: int


class Plan(NamedTuple):
    """How to settle a group, by its size and r, and the layout of each r's cube."""

    few_up_to: Array  # [r]
    cube_from: Array  # [r]
    weights: Array  # [k, f]: Σ u(|S|) over the coalitions of k fixed features and any of f more
    levels: Array  # [feature]
    leaves: Array  # [r]: the product of the first r levels
    first_cell: Array  # [r]: where r's cube starts in `sizes`
    sizes: Array  # [cell]: how many features the cell fixes
    first_spread: Array  # [r]: where r's cube starts in `spreads`
    spreads: Array  # [backward pass]: first, size, levels, run
    first_leaf: Array  # [r]: where r's cube starts in `without`
    without: Array  # [leaf · r + j]: the cell in which the leaf's sum over coalitions without j ends up


class Groups(NamedTuple):
    """Groups that have taken the same features."""

    members: Array  # patterns, group after group
    bounds: Array  # group g is members[bounds[g] : bounds[g + 1]]
    remaining: int
    taken: int


class Scratch(NamedTuple):
    """One thread's working memory."""

    rows: Array  # the groups on the stack
    stack: Array  # [depth]: start, stop, r, taken, first free place in `rows`
    tally: Array  # [level]: all 0 between uses
    seen: Array  # the levels of the group being split
    queued: Array  # the groups that wait for a cube
    lanes: Array  # [r, lane]: start, stop, taken, target
    filled: Array  # [r]: lanes in use
    counts: Array  # [cell · 8 + lane]
    totals: Array  # likewise
    worths: Array  # `totals` seen as integers
    lane_weights: Array  # [cell size · 8 + lane]
    masks: Array  # [subset]
    pairs: Array  # [subset]


@helper
def _next_impure(own: Array, target: int, rows: Array, start: int, stop: int) -> int:
    """The first target from `target` on in which the group's worths differ, or the number of targets."""
    for t in range(target, own.shape[0]):
        for i in range(start + 1, stop):
            if own[t, rows[i]] != own[t, rows[start]]:
                return t
    return own.shape[0]


@helper
def _partition(table: Table, scratch: Scratch, feature: int, rows: Array, start: int, stop: int, to: int) -> int:
    """Sort a group by one feature into scratch.rows[to:]. Return its number of levels; `tally` holds their ends."""
    codes, tally, seen = table.codes, scratch.tally, scratch.seen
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
    table: Table, plan: Plan, scratch: Scratch, start: int, n: int, r: int, taken: int, target: int
) -> None:
    """Inclusion-exclusion over the group's patterns.

    With μ the Möbius transform of the worths of the subsets of patterns, pattern a's worth for S is the sum of
    μ(T) + μ(T − a) over the subsets T that hold a and agree on all of S. A subset that agrees on f remaining
    features does so for 2^f coalitions, whose weights are tabulated. T = {a} is V(all), and drops out.
    """
    rows, counts, totals, mu, masks, pairs = (
        scratch.rows, scratch.counts, scratch.totals, scratch.worths, scratch.masks, scratch.pairs,
    )  # fmt: skip
    counts[0], totals[0], masks[0] = 0.0, 0.0, (1 << r) - 1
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
        low, middle, high = repeat(0), repeat(0), repeat(0)
        for i in range(1, 1 << (n - 1)):
            others = i + (i >> a << a)
            subset = others + (1 << a)
            mask, term = masks[subset], mu[subset] + mu[others]
            free = bit_count(mask)
            total += term * plan.weights[k, free]
            term *= plan.weights[k + 1, free - 1]
            low = low + where_bit(mask, term)
            if r > LANES:
                middle = middle + where_bit(mask >> LANES, term)
                high = high + where_bit(mask >> 2 * LANES, term)
        for j in range(0, table.stride, LANES):
            store(table.out, at + j, load(table.out, at + j) + low + where_bit(taken >> j, total))
            low, middle = middle, high


@helper
def _sum_axis(counts: Array, totals: Array, size: int, levels: int, run: int) -> int:
    """See `size` elements as [.., levels, run], and append their sums over the middle axis. Return the new size."""
    at, to = 0, size
    while at < size:  # A range with a variable step would cost a division.
        for _ in range(run // LANES):
            count, total = load(counts, at) + load(counts, at + run), load(totals, at) + load(totals, at + run)
            if levels > 2:
                for level in range(2, levels):
                    count, total = count + load(counts, at + level * run), total + load(totals, at + level * run)
            store(counts, to, count)
            store(totals, to, total)
            at, to = at + LANES, to + LANES
        at += (levels - 1) * run
    return to


@helper
def _spread(worths: Array, first: int, size: int, levels: int, run: int) -> None:
    """The reverse of `_sum_axis`, on the elements from `first`: add each sum's element to those it was made of."""
    at, source = first, first + size
    while at < first + size:
        for _ in range(run // LANES):
            value = load(worths, source)
            store(worths, at, load(worths, at) + value)
            store(worths, at + run, load(worths, at + run) + value)
            if levels > 2:
                for level in range(2, levels):
                    store(worths, at + level * run, load(worths, at + level * run) + value)
            at, source = at + LANES, source + LANES
        at += (levels - 1) * run


@routine
def _settle_cubes(table: Table, plan: Plan, scratch: Scratch, r: int) -> None:
    """Settle the groups that wait with r features left. `backends.cube` describes the layout."""
    counts, totals, worths, queued = scratch.counts, scratch.totals, scratch.worths, scratch.queued
    leaves = np.uint32(plan.leaves[r])
    size = plan.leaves[r] * LANES
    for at in range(0, size, LANES):
        store(counts, at, repeat(0.0))
        store(totals, at, repeat(0.0))
    for lane in range(scratch.filled[r]):
        job = scratch.lanes[r, lane]
        k = bit_count(job[2])
        for fixed in range(r + 1):
            scratch.lane_weights[fixed * LANES + lane] = plan.weights[k + fixed, 0]
        for i in range(job[0], job[1]):
            row = queued[i]
            place = np.uint64(np.int64(table.leaf[row] % leaves) * LANES + lane)
            counts[place] += table.count[row]
            totals[place] += table.total[job[3], row]

    for j in range(r - 1, -1, -1):
        size = _sum_axis(counts, totals, size, plan.levels[j], plan.leaves[j] * LANES)

    # An empty cell gets a meaningless worth, which reaches no pattern's leaf.
    sizes = plan.sizes[plan.first_cell[r] :]
    for cell in range(size // LANES):
        worth = nearest(load(totals, cell * LANES) / load(counts, cell * LANES))
        store(worths, cell * LANES, worth * load(scratch.lane_weights, sizes[cell] * LANES))

    for i in range(plan.first_spread[r], plan.first_spread[r + 1]):
        _spread(worths, plan.spreads[i, 0], plan.spreads[i, 1], plan.spreads[i, 2], plan.spreads[i, 3])

    for lane in range(scratch.filled[r]):
        job = scratch.lanes[r, lane]
        taken, target = job[2], job[3]
        k = bit_count(taken)
        for i in range(job[0], job[1]):
            row = queued[i]
            leaf = np.int64(table.leaf[row] % leaves)
            whole, own = worths[leaf * LANES + lane], table.own[target, row]
            for_taken, for_rest = whole - own * plan.weights[k, r], whole - own * plan.weights[k + 1, r - 1]
            at = (target * table.count.size + row) * table.stride
            for j in range(0, table.stride, LANES):
                change = where_bit(taken >> j, for_taken) + where_bit(((1 << r) - 1) >> j, for_rest)
                store(table.out, at + j, load(table.out, at + j) + change)
            first = plan.first_leaf[r] + leaf * r
            for j in range(r):
                table.out[np.uint64(at + j)] -= worths[np.uint64(plan.without[np.uint64(first + j)] * LANES + lane)]
    scratch.filled[r] = 0


@helper
def _settle_waiting(table: Table, plan: Plan, scratch: Scratch) -> None:
    for r in range(scratch.filled.size):
        if scratch.filled[r]:
            _settle_cubes(table, plan, scratch, r)


@helper
def _push(stack: Array, depth: int, start: int, stop: int, r: int, taken: int, free: int) -> int:
    """Push a group, unless it is a single pattern. Return the new depth."""
    stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3], stack[depth, 4] = start, stop, r, taken, free
    return depth + (stop - start > 1)


@kernel
def walk(table: Table, plan: Plan, scratch: Scratch, groups: Groups, stop_flag: Array) -> None:
    """Settle the groups. Threads may share `table.out` as long as their groups share no pattern."""
    rows, stack, targets = scratch.rows, scratch.stack, table.own.shape[0]
    queued = 0
    for group in range(groups.bounds.size - 1):
        n = groups.bounds[group + 1] - groups.bounds[group]
        for i in range(n):
            rows[i] = groups.members[groups.bounds[group] + i]
        depth = _push(stack, 0, 0, n, groups.remaining, groups.taken, n)
        while depth and not stop_flag[0]:
            depth -= 1
            start, stop, r = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            taken, free, n = stack[depth, 3], stack[depth, 4], stop - start
            impure = _next_impure(table.own, 0, rows, start, stop)
            if impure == targets:
                continue
            if n <= plan.few_up_to[r]:
                while impure < targets:
                    _settle_few(table, plan, scratch, start, n, r, taken, impure)
                    impure = _next_impure(table.own, impure + 1, rows, start, stop)
            elif n >= plan.cube_from[r]:
                if queued + n > scratch.queued.size:
                    _settle_waiting(table, plan, scratch)
                    queued = 0
                for i in range(n):
                    scratch.queued[queued + i] = rows[start + i]
                while impure < targets:
                    job = scratch.lanes[r, scratch.filled[r]]
                    job[0], job[1], job[2], job[3] = queued, queued + n, taken, impure
                    scratch.filled[r] += 1
                    if scratch.filled[r] == LANES:
                        _settle_cubes(table, plan, scratch, r)
                    impure = _next_impure(table.own, impure + 1, rows, start, stop)
                queued += n
            else:
                depth = _push(stack, depth, start, stop, r - 1, taken, free)
                first = free
                for i in range(_partition(table, scratch, r - 1, rows, start, stop, free)):
                    last = np.int64(scratch.tally[scratch.seen[i]])
                    scratch.tally[scratch.seen[i]] = 0
                    depth = _push(stack, depth, first, last, r - 1, taken | 1 << (r - 1), free + n)
                    first = last
    _settle_waiting(table, plan, scratch)


@kernel
def split(table: Table, scratch: Scratch, groups: Groups, members: Array, bounds: Array) -> int:
    """Split every group by its last remaining feature. Write the impure parts out, and return how many there are."""
    parts = bounds[0] = 0
    for group in range(groups.bounds.size - 1):
        start, stop, first = groups.bounds[group], groups.bounds[group + 1], 0
        for i in range(_partition(table, scratch, groups.remaining - 1, groups.members, start, stop, 0)):
            last = int(scratch.tally[scratch.seen[i]])
            scratch.tally[scratch.seen[i]] = 0
            if _next_impure(table.own, 0, scratch.rows, first, last) < table.own.shape[0]:
                for j in range(first, last):
                    members[bounds[parts] + j - first] = scratch.rows[j]
                bounds[parts + 1] = bounds[parts] + last - first
                parts += 1
            first = last
    return parts
