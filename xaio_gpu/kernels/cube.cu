// The cube route, for many groups at once. backends/cube.py describes the layout.
// A tile has fewer than 2^31 elements, so positions within it are 32 bits wide, which divide much faster.

// For each cell of one cube, find how many features it fixes, and its position in the *grid*. The grid has an axis for
// each feature, feature 0 the fastest, with "any" at position 0 and the levels after it. A thread owns a cell.
KERNEL lay_out_cube(unsigned char* sizes, int* grid_positions, i64 cells, const i64* levels, i64 r) {
    FOR_GRID(i, cells) {
        // Feature 0 is summed last: its tail is the cube of the other features, and before that it is the fastest axis.
        u32 cell = (u32)i, rest = (u32)cells, position = 0, stride = 1, fixed = 0;
        for (int j = 0; j < r; j++) {
            u32 n_levels = (u32)levels[j];
            rest /= n_levels + 1;
            if (cell < n_levels * rest) {
                position += (cell % n_levels + 1) * stride;
                cell /= n_levels;
                fixed++;
            } else {
                cell -= n_levels * rest;
            }
            stride *= n_levels + 1;
        }
        sizes[i] = (unsigned char)fixed;
        grid_positions[i] = (int)position;
    }
}

// Add each member's count and total to its leaf. A thread owns a member.
KERNEL fill_leaves(i64* counts, i64* totals, const int* members, const int* group, i64 n_members, i64 groups,
                   const int* leaf, const i64* count, const i64* total) {
    FOR_GRID(i, n_members) {
        int pattern = members[i];
        i64 at = leaf[pattern] * groups + group[i];
        add_global(counts + at, count[pattern]);
        if (total[pattern]) add_global(totals + at, total[pattern]);
    }
}

// Sum the first `size` elements, viewed as [.., levels, run], over the middle axis into the elements after them.
// A thread owns one sum.
KERNEL sum_axis(i64* counts, i64* totals, i64 size, i64 levels, i64 run) {
    FOR_GRID(i, size / levels) {
        i64 at = i + (i64)((u32)i / (u32)run) * (levels - 1) * run;
        i64 count = 0, total = 0;
        for (i64 level = 0; level < levels; level++, at += run) {
            count += counts[at];
            total += totals[at];
        }
        counts[size + i] = count;
        totals[size + i] = total;
    }
}

// Replace each cohort's total by its weighted worth, u(|S|) * V(S). A thread owns one cohort.
KERNEL weigh(const i64* counts, i64* totals, i64 size, i64 groups, const unsigned char* sizes, const int* taken,
             const i64* weights, i64 weights_stride, double scale) {
    FOR_GRID(i, size) {
        u32 cell = (u32)i / (u32)groups, group = (u32)i - cell * (u32)groups;
        if (!counts[i]) continue;
        i64 weight = weights[(__popc(taken[group]) + sizes[cell]) * weights_stride];
        totals[i] = worth(totals[i], counts[i], scale) * weight;
    }
}

// Reverse sum_axis on the `size` elements from `first`: add the element of each sum to those that it was made of.
// A thread owns one sum.
KERNEL spread(i64* worths, i64 first, i64 size, i64 levels, i64 run) {
    FOR_GRID(i, size / levels) {
        i64 at = first + i + (i64)((u32)i / (u32)run) * (levels - 1) * run;
        i64 value = worths[first + size + i];
        for (i64 level = 0; level < levels; level++, at += run) worths[at] += value;
    }
}

// Return the sum of u(|S|) * (V(S) - V(all)) over a group's coalitions that hold feature j, for a member in this leaf.
// `spread_at` reads a cell of the group's cube. `axes` is the layout's leaves[0..r], then its tails[0..r-1].
template <class Read>
__device__ inline i64 collected(Read spread_at, u32 leaf, i64 j, int taken, i64 full_worth, const i64* axes, i64 r,
                                const i64* weights, i64 weights_stride) {
    const int k = __popc(taken);
    if (j >= r) return taken >> j & 1 ? spread_at(leaf) - full_worth * weights[k * weights_stride + r] : 0;
    const u32 run = (u32)axes[j];
    const i64 without = axes[r + 1 + j] + leaf / (u32)axes[j + 1] * run + leaf % run;
    return spread_at(leaf) - spread_at(without) - full_worth * weights[(k + 1) * weights_stride + r - 1];
}

// Add each member's sums over its group's coalitions to out[pattern, j]. A thread owns one member and one feature.
KERNEL collect(i64* out, i64 width, const i64* worths, const int* members, const int* group, i64 n_members, i64 groups,
               const int* taken, const int* leaf, const i64* full_worth, const i64* axes, i64 r, const i64* weights,
               i64 weights_stride) {
    FOR_GRID(i, n_members * width) {
        const i64 member = i / width, j = i - member * width;
        const int pattern = members[member], g = group[member];
        auto spread_at = [=](i64 cell) { return worths[cell * groups + g]; };
        i64 sum = collected(spread_at, leaf[pattern], j, taken[g], full_worth[pattern], axes, r, weights,
                            weights_stride);
        if (sum) add_global(out + pattern * width + j, sum);
    }
}

#define BLOCK_CELLS 2040  // So many counts and totals take 32 KB of a block's shared memory.

// Settle one group at a time in a block's shared memory, from filling its leaves to collecting its sums. Both arrays
// are laid out as the grid of lay_out_cube, so the sums go into the cells of "any", and the worths spread from there.
KERNEL cube_in_block(i64* out, i64 width, const i64* chosen, i64 n_chosen, const int* members, const i64* bounds,
                     const int* taken, const int* leaf, const i64* count, const i64* total, const i64* full_worth,
                     const i64* weights, i64 weights_stride, i64 cells, const i64* levels, i64 r, const i64* axes,
                     const unsigned char* sizes, const int* grid_positions, double scale) {
    __shared__ i64 counts[BLOCK_CELLS];
    __shared__ i64 totals[BLOCK_CELLS];

    for (i64 turn = blockIdx.x; turn < n_chosen; turn += gridDim.x) {
        const i64 g = chosen[turn];
        const int* group_members = members + bounds[g];
        const int size = (int)(bounds[g + 1] - bounds[g]), fixed = taken[g];
        FOR_BLOCK(slot, (int)cells) {
            counts[slot] = 0;
            totals[slot] = 0;
        }
        __syncthreads();

        FOR_BLOCK(i, size) {
            const int at = grid_positions[leaf[group_members[i]]];
            add_shared(counts + at, count[group_members[i]]);
            add_shared(totals + at, total[group_members[i]]);
        }
        __syncthreads();

        for (int j = 0, run = 1; j < r; run *= (int)levels[j++] + 1) {
            const int n_levels = (int)levels[j];
            FOR_BLOCK(i, (int)cells / (n_levels + 1)) {
                const int any = i + i / run * n_levels * run;
                for (int at = any + run; at <= any + n_levels * run; at += run) {
                    counts[any] += counts[at];
                    totals[any] += totals[at];
                }
            }
            __syncthreads();
        }

        FOR_BLOCK(cell, (int)cells) {
            const int at = grid_positions[cell];
            const i64 weight = weights[(__popc(fixed) + sizes[cell]) * weights_stride];
            if (counts[at]) totals[at] = worth(totals[at], counts[at], scale) * weight;
        }
        __syncthreads();

        for (int j = 0, run = 1; j < r; run *= (int)levels[j++] + 1) {
            const int n_levels = (int)levels[j];
            FOR_BLOCK(i, (int)cells / (n_levels + 1)) {
                const int any = i + i / run * n_levels * run;
                for (int at = any + run; at <= any + n_levels * run; at += run) totals[at] += totals[any];
            }
            __syncthreads();
        }

        const i64* spread = totals;
        auto spread_at = [=](i64 cell) { return spread[grid_positions[cell]]; };
        FOR_BLOCK(i, size * (int)width) {
            const int pattern = group_members[i / (int)width], j = i % (int)width;
            i64 sum = collected(spread_at, leaf[pattern], j, fixed, full_worth[pattern], axes, r, weights,
                                weights_stride);
            if (sum) add_global(out + pattern * width + j, sum);
        }
        __syncthreads();
    }
}
