"""The kernels of the CPU solver, which walk the groups of patterns depth first.

They add up B[pattern, j] = Σ u(|S|)·(V(S) − V(all)) over the coalitions S that hold feature j. `backends/game.py`
defines those symbols. Subtracting V(all) shifts all of a pattern's B alike, and so changes no Shapley value.

A *group* is the patterns that agree on the features `taken` so far, while the features 0 .. r−1 remain undecided. It
stands for the 2^r coalitions that add any of those to `taken`. To *settle* it is to add their terms to B. A group is
*pure* if all its patterns have the same V(all). Every term is then 0, so it is dropped. Any other takes one route:

- few: a closed form over the subsets of its patterns, whatever r is;
- cube: a dense array of all its cohorts, eight groups at a time, one per vector lane;
- refine: decide feature r−1. If that is left out, the group stays whole, and if it is taken, the group splits.
"""

from typing import NamedTuple

import numpy as np

from .jit import inlined, kernel, subroutine
from .lanes import LANES, bit_count, broadcast, equal_bits, load, round_to_int, store, where_bit

MAX_FEW_PATTERNS = 7  # the largest group that the route *few* can settle
START, STOP, TAKEN, TARGET = range(4)  # the fields of a job, which is a group that waits in a lane for one target


class PatternArrays(NamedTuple):
    """A game's patterns as the kernels read them, and the array for the result.

    Every feature has two levels or more, and the features are in ascending order of their number of levels.
    """

    codes: np.ndarray  # [pattern · width + feature], padded for `equal_bits`
    leaf: np.ndarray  # [pattern]: the codes of the cube features as one number, feature 0 the lowest digit
    count: np.ndarray  # type: ignore[assignment]  # float64 [pattern]; the name hides `tuple.count`
    total: np.ndarray  # float64 [target, pattern], scaled so that total / count rounds to V
    full_worth: np.ndarray  # [target, pattern]: V(all)
    out: np.ndarray  # [(target · patterns + pattern) · stride + feature]: B
    width: int  # the number of features
    stride: int  # the width, padded to whole vectors


class RoutePlan(NamedTuple):
    """The route for a group of each size and r, and the layout of the cube for each r."""

    few_up_to: np.ndarray  # [r]: the largest group to settle by the route *few*
    cube_from: np.ndarray  # [r]: the smallest group to settle as a cube
    weights: np.ndarray  # [k, f]: Σ u(|S|) over the coalitions of k fixed features and any of f more
    levels: np.ndarray  # [feature]: its number of levels
    leaves: np.ndarray  # [r]: the product of the first r levels
    first_cell: np.ndarray  # [r]: where r's cube starts in `sizes`
    sizes: np.ndarray  # [cell]: how many features the cell fixes
    first_spread: np.ndarray  # [r]: where r's cube starts in `spreads`
    spreads: np.ndarray  # [backward pass, 4]: first, size, levels and run, as `Cube.spreads` gives them
    first_leaf: np.ndarray  # [r]: where r's cube starts in `without`
    without: np.ndarray  # [leaf · r + j]: the cell in which the leaf's sum over coalitions without j ends up


class PatternGroups(NamedTuple):
    """Groups of patterns that have all taken the same features, and have the same ones left to decide."""

    members: np.ndarray  # patterns, group after group
    bounds: np.ndarray  # group g is members[bounds[g] : bounds[g + 1]]
    remaining: int  # r: the features 0 .. r−1 are undecided
    taken: int  # a mask of features


class Scratch(NamedTuple):
    """One thread's working memory."""

    members: np.ndarray  # the patterns of the groups on the stack
    stack: np.ndarray  # [depth, 5]: a group's start and stop in `members`, r, taken, and the first free position there
    level_counts: np.ndarray  # [level]: for the counting sort in `_partition`; all 0 between uses
    present_levels: np.ndarray  # the levels that occur in the group being split
    queued: np.ndarray  # the patterns of the groups that wait for a cube
    jobs: np.ndarray  # [r, lane, 4]: a group's start and stop in `queued`, taken, and the target
    lanes_filled: np.ndarray  # [r]: how many lanes hold a job
    counts: np.ndarray  # float64 [cell · 8 + lane] for cubes, and [subset] for the route *few*
    totals: np.ndarray  # float64, laid out as `counts`
    worths: np.ndarray  # the memory of `totals`, viewed as int64
    lane_weights: np.ndarray  # [features that a cell fixes · 8 + lane]: u(|S|)
    masks: np.ndarray  # [subset]: the remaining features on which all of the subset's patterns agree
    agreements: np.ndarray  # [subset]: the features on which one more pattern agrees with all of the subset's


@inlined
def _next_impure(patterns: PatternArrays, target: int, members: np.ndarray, start: int, stop: int) -> int:
    """Return the first target, from `target` on, in which the group members[start:stop] is not pure.

    If there is none, return the number of targets.
    """
    full_worth = patterns.full_worth
    for t in range(target, full_worth.shape[0]):
        for i in range(start + 1, stop):
            if full_worth[t, members[i]] != full_worth[t, members[start]]:
                return t
    return full_worth.shape[0]


@inlined
def _partition(
    patterns: PatternArrays,
    scratch: Scratch,
    feature: int,
    members: np.ndarray,
    start: int,
    stop: int,
    destination: int,
) -> int:
    """Split the group members[start:stop] by one feature, into scratch.members[destination:], by a counting sort.

    Return the number of parts. Part i ends at level_counts[present_levels[i]], which the caller must set back to 0.
    """
    codes = patterns.codes
    level_counts = scratch.level_counts
    present_levels = scratch.present_levels
    n_present = 0
    for i in range(start, stop):
        level = codes[np.uint64(members[i] * patterns.width + feature)]
        present_levels[n_present] = level
        n_present += level_counts[level] == 0
        level_counts[level] += 1
    for i in range(n_present):
        size = level_counts[present_levels[i]]
        level_counts[present_levels[i]] = destination
        destination += size
    for i in range(start, stop):
        level = codes[np.uint64(members[i] * patterns.width + feature)]
        scratch.members[level_counts[level]] = members[i]
        level_counts[level] += 1
    return n_present


@inlined
def _settle_few(
    patterns: PatternArrays, plan: RoutePlan, scratch: Scratch, start: int, n: int, r: int, taken: int, target: int
) -> None:
    """Settle the group of n patterns at scratch.members[start:] for one target, by inclusion-exclusion.

    With μ the Möbius transform of the worths of the subsets of patterns, pattern a's worth for S is the sum of
    μ(T) + μ(T − a) over the subsets T that hold a and agree on all of S. A subset that agrees on f remaining features
    does so for 2^f coalitions, whose weights are tabulated. T = {a} is V(all), and drops out.
    """
    members = scratch.members
    counts = scratch.counts
    totals = scratch.totals
    moebius = scratch.worths
    masks = scratch.masks
    agreements = scratch.agreements

    # Build the sums and masks of all subsets, by adding one pattern at a time.
    counts[0] = 0.0
    totals[0] = 0.0
    masks[0] = (1 << r) - 1
    for b in range(n):
        pattern = members[start + b]
        bit = 1 << b
        agreements[0] = -1  # agreements[T]: the features on which b agrees with every pattern of T
        for a in range(b):
            agree = equal_bits(patterns.codes, pattern * patterns.width, members[start + a] * patterns.width)
            for subset in range(1 << a):
                agreements[(1 << a) + subset] = agreements[subset] & agree
        for subset in range(bit):
            counts[bit + subset] = counts[subset] + patterns.count[pattern]
            totals[bit + subset] = totals[subset] + patterns.total[target, pattern]
            masks[bit + subset] = masks[subset] & agreements[subset]

    # Round the subsets' worths, and take their Möbius transform in place.
    for subset in range(1, 1 << n):
        moebius[subset] = np.int64(np.rint(totals[subset] / counts[subset]))
    for b in range(n):
        for i in range(1 << (n - 1)):
            subset = i + (i >> b << b)  # i with a 0 inserted at bit b, so every subset without b
            moebius[subset + (1 << b)] -= moebius[subset]

    k = bit_count(taken)
    for a in range(n):
        out_start = (target * patterns.count.size + members[start + a]) * patterns.stride
        total = 0
        low = broadcast(0)  # features 0 to 7
        middle = broadcast(0)  # 8 to 15
        high = broadcast(0)  # 16 to 23
        for i in range(1, 1 << (n - 1)):
            others = i + (i >> a << a)  # every subset without a, but for the empty one
            subset = others + (1 << a)
            mask = masks[subset]
            term = moebius[subset] + moebius[others]
            free = bit_count(mask)
            total += term * plan.weights[k, free]
            term *= plan.weights[k + 1, free - 1]
            low = low + where_bit(mask, term)
            if r > LANES:
                middle = middle + where_bit(mask >> LANES, term)
                high = high + where_bit(mask >> 2 * LANES, term)
        for j in range(0, patterns.stride, LANES):
            store(patterns.out, out_start + j, load(patterns.out, out_start + j) + low + where_bit(taken >> j, total))
            low = middle
            middle = high


@inlined
def _sum_axis(counts: np.ndarray, totals: np.ndarray, size: int, levels: int, run: int) -> int:
    """Make one forward pass over a cube, and return the cube's new size.

    The first `size` elements are viewed as [.., levels, run], and their sums over the middle axis are appended.
    """
    source = 0
    destination = size
    while source < size:  # A range with a variable step would cost a division.
        for _ in range(run // LANES):
            count = load(counts, source) + load(counts, source + run)
            total = load(totals, source) + load(totals, source + run)
            if levels > 2:
                for level in range(2, levels):
                    count = count + load(counts, source + level * run)
                    total = total + load(totals, source + level * run)
            store(counts, destination, count)
            store(totals, destination, total)
            source += LANES
            destination += LANES
        source += (levels - 1) * run
    return destination


@inlined
def _spread(worths: np.ndarray, first: int, size: int, levels: int, run: int) -> None:
    """Make one backward pass over a cube, the reverse of `_sum_axis`.

    The `size` elements from `first` are followed by one element for each of their sums over the middle axis. That
    element is added to each of those that the sum was made of.
    """
    destination = first
    source = first + size
    while destination < first + size:
        for _ in range(run // LANES):
            value = load(worths, source)
            store(worths, destination, load(worths, destination) + value)
            store(worths, destination + run, load(worths, destination + run) + value)
            if levels > 2:
                for level in range(2, levels):
                    store(worths, destination + level * run, load(worths, destination + level * run) + value)
            destination += LANES
            source += LANES
        destination += (levels - 1) * run


@inlined
def _clear(array: np.ndarray, cells: int) -> None:
    for cell in range(cells):
        store(array, cell * LANES, broadcast(0.0))


@inlined
def _weigh_lanes(plan: RoutePlan, scratch: Scratch, r: int) -> None:
    """Fill `scratch.lane_weights` for the jobs that wait with r features left."""
    for lane in range(scratch.lanes_filled[r]):
        k = bit_count(scratch.jobs[r, lane, TAKEN])
        for fixed in range(r + 1):
            scratch.lane_weights[fixed * LANES + lane] = plan.weights[k + fixed, 0]


@inlined
def _add_result(
    patterns: PatternArrays, plan: RoutePlan, pattern: int, target: int, taken: int, r: int, leaf_sum: int
) -> int:
    """Add a pattern's sum over all of its group's coalitions, less V(all)'s share, to its B.

    The sum goes to the taken features and to the remaining ones. From each remaining feature, the caller must still
    subtract the coalitions without it. Return where the pattern's B starts in `patterns.out`.
    """
    k = bit_count(taken)
    full_worth = patterns.full_worth[target, pattern]
    for_remaining = leaf_sum - full_worth * plan.weights[k + 1, r - 1]
    for_taken = leaf_sum - full_worth * plan.weights[k, r]
    out_start = (target * patterns.count.size + pattern) * patterns.stride
    for j in range(0, patterns.stride, LANES):
        change = where_bit(taken >> j, for_taken) + where_bit(((1 << r) - 1) >> j, for_remaining)
        store(patterns.out, out_start + j, load(patterns.out, out_start + j) + change)
    return out_start


@subroutine
def _settle_cubes(patterns: PatternArrays, plan: RoutePlan, scratch: Scratch, r: int) -> None:
    """Settle the groups that wait with r features left, one in each lane. `backends/cube.py` describes the layout."""
    counts = scratch.counts
    totals = scratch.totals
    worths = scratch.worths
    queued = scratch.queued
    leaves = np.uint32(plan.leaves[r])
    _clear(counts, plan.leaves[r])
    _clear(totals, plan.leaves[r])
    _weigh_lanes(plan, scratch, r)
    for lane in range(scratch.lanes_filled[r]):
        job = scratch.jobs[r, lane]
        for i in range(job[START], job[STOP]):
            pattern = queued[i]
            position = np.uint64(np.int64(patterns.leaf[pattern] % leaves) * LANES + lane)
            counts[position] += patterns.count[pattern]
            totals[position] += patterns.total[job[TARGET], pattern]
    size = plan.leaves[r] * LANES
    for j in range(r - 1, -1, -1):
        size = _sum_axis(counts, totals, size, plan.levels[j], plan.leaves[j] * LANES)

    # An empty cell gets a meaningless worth, which reaches no pattern's leaf.
    for cell in range(size // LANES):
        cell_start = cell * LANES
        plan_cell = np.uint64(plan.first_cell[r] + cell)
        worth = round_to_int(load(totals, cell_start) / load(counts, cell_start))
        store(worths, cell_start, worth * load(scratch.lane_weights, plan.sizes[plan_cell] * LANES))

    for i in range(plan.first_spread[r], plan.first_spread[r + 1]):
        _spread(worths, plan.spreads[i, 0], plan.spreads[i, 1], plan.spreads[i, 2], plan.spreads[i, 3])

    for lane in range(scratch.lanes_filled[r]):
        job = scratch.jobs[r, lane]
        for i in range(job[START], job[STOP]):
            leaf = np.int64(patterns.leaf[queued[i]] % leaves)
            leaf_sum = worths[leaf * LANES + lane]
            first = plan.first_leaf[r] + leaf * r
            out_start = _add_result(patterns, plan, queued[i], job[TARGET], job[TAKEN], r, leaf_sum)
            for j in range(r):
                without = np.uint64(plan.without[np.uint64(first + j)] * LANES + lane)
                patterns.out[np.uint64(out_start + j)] -= worths[without]
    scratch.lanes_filled[r] = 0


@inlined
def _push(stack: np.ndarray, depth: int, start: int, stop: int, r: int, taken: int, free: int) -> None:
    stack[depth, 0] = start
    stack[depth, 1] = stop
    stack[depth, 2] = r
    stack[depth, 3] = taken
    stack[depth, 4] = free


@kernel
def walk(
    patterns: PatternArrays, plan: RoutePlan, scratch: Scratch, groups: PatternGroups, stop_flag: np.ndarray
) -> None:
    """Settle the groups for every target, or return early once stop_flag[0] is set.

    Threads may share `patterns.out` as long as their groups share no pattern. This is one long function because Numba
    compiles a subroutine again for each function between it and the kernel.
    """
    members = scratch.members
    stack = scratch.stack
    targets = patterns.full_worth.shape[0]
    n_queued = 0
    group = 0
    depth = np.int64(0)
    while not stop_flag[0]:
        if depth == 0 and group < groups.bounds.size - 1:
            n = groups.bounds[group + 1] - groups.bounds[group]
            for i in range(n):
                members[i] = groups.members[groups.bounds[group] + i]
            _push(stack, depth, np.int64(0), n, groups.remaining, groups.taken, n)
            group += 1
            depth += 1

        # Settle the cubes that wait, if no work is left or the queue has no room for the next group.
        if depth == 0 or n_queued + stack[depth - 1, 1] - stack[depth - 1, 0] > scratch.queued.size:
            n_queued = 0
            for r in range(scratch.lanes_filled.size):
                if scratch.lanes_filled[r]:
                    _settle_cubes(patterns, plan, scratch, r)
            if depth == 0:
                return

        depth -= 1
        start = stack[depth, 0]
        stop = stack[depth, 1]
        r = stack[depth, 2]
        taken = stack[depth, 3]
        free = stack[depth, 4]
        n = stop - start
        target = _next_impure(patterns, np.int64(0), members, start, stop)
        if target == targets:
            continue
        if n <= plan.few_up_to[r]:
            while target < targets:
                _settle_few(patterns, plan, scratch, start, n, r, taken, target)
                target = _next_impure(patterns, target + 1, members, start, stop)
        elif n >= plan.cube_from[r]:
            for i in range(n):
                scratch.queued[n_queued + i] = members[start + i]
            while target < targets:
                job = scratch.jobs[r, scratch.lanes_filled[r]]
                job[START] = n_queued
                job[STOP] = n_queued + n
                job[TAKEN] = taken
                job[TARGET] = target
                scratch.lanes_filled[r] += 1
                if scratch.lanes_filled[r] == LANES:
                    _settle_cubes(patterns, plan, scratch, r)
                target = _next_impure(patterns, target + 1, members, start, stop)
            n_queued += n
        else:  # Refine: push the group with feature r−1 left out, and then its parts with that feature taken.
            _push(stack, depth, start, stop, r - 1, taken, free)
            first = free
            depth += 1
            for i in range(_partition(patterns, scratch, r - 1, members, start, stop, free)):
                last = int(scratch.level_counts[scratch.present_levels[i]])
                scratch.level_counts[scratch.present_levels[i]] = 0
                _push(stack, depth, first, last, r - 1, taken | 1 << (r - 1), free + n)
                depth += last - first >= 2  # A single pattern is pure, and is overwritten by the next.
                first = last


@kernel
def split(patterns: PatternArrays, scratch: Scratch, groups: PatternGroups, out: PatternGroups) -> int:
    """Split every group by its last remaining feature. Write the impure parts to `out`, and return their number."""
    n_parts = 0
    out.bounds[0] = 0
    for group in range(groups.bounds.size - 1):
        start = groups.bounds[group]
        stop = groups.bounds[group + 1]
        first = 0
        for i in range(_partition(patterns, scratch, groups.remaining - 1, groups.members, start, stop, first)):
            last = int(scratch.level_counts[scratch.present_levels[i]])
            scratch.level_counts[scratch.present_levels[i]] = 0
            if _next_impure(patterns, 0, scratch.members, first, last) < patterns.full_worth.shape[0]:
                for j in range(first, last):
                    out.members[out.bounds[n_parts] + j - first] = scratch.members[j]
                out.bounds[n_parts + 1] = out.bounds[n_parts] + last - first
                n_parts += 1
            first = last
    return n_parts
