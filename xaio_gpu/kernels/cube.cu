// The cube route, for many groups at once. backends/cube.py describes the layout.
// A tile has fewer than 2^31 elements, so places within it are 32 bits wide, which divide much faster.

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

// Sum the first `size` elements, seen as [.., levels, run], over the middle axis into the elements after them.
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

// totals = u(|S|) * V(S). A thread owns one cohort.
KERNEL weigh(const i64* counts, i64* totals, i64 size, i64 groups, const unsigned char* sizes, const int* taken,
             const i64* weights, i64 weights_stride, const i64* priors, double scale, double strength, double top) {
    FOR_GRID(i, size) {
        u32 cell = (u32)i / (u32)groups, group = (u32)i - cell * (u32)groups;
        if (!counts[i]) continue;
        i64 weight = weights[(__popc(taken[group]) + sizes[cell]) * weights_stride];
        totals[i] = worth(totals[i], counts[i], strength > 0 ? priors[i] : 0, scale, strength, top) * weight;
    }
}

// The reverse of sum_axis, on the elements from `first`: add each sum's element to those it was made of.
KERNEL spread(i64* worths, i64 first, i64 size, i64 levels, i64 run) {
    FOR_GRID(i, size / levels) {
        i64 at = first + i + (i64)((u32)i / (u32)run) * (levels - 1) * run;
        i64 value = worths[first + size + i];
        for (i64 level = 0; level < levels; level++, at += run) worths[at] += value;
    }
}

// out[pattern, j] += the sum of u(|S|) * (V(S) - V(all)) over the group's coalitions that hold j.
// A thread owns one member and one feature. `axes` is the layout's leaves[0..r], then its tails[0..r-1].
KERNEL collect(i64* out, i64 width, const i64* worths, const int* members, const int* group, i64 n_members, i64 groups,
               const int* taken, const int* leaf, const i64* own, const i64* axes, i64 r, const i64* weights,
               i64 weights_stride) {
    FOR_GRID(i, n_members * width) {
        i64 member = i / width, j = i - member * width;
        int pattern = members[member], g = group[member], k = __popc(taken[g]);
        u32 at = leaf[pattern];
        i64 whole = worths[at * groups + g];
        if (j < r) {
            u32 run = (u32)axes[j];
            i64 without = axes[r + 1 + j] + at / (u32)axes[j + 1] * run + at % run;
            i64 weight = weights[(k + 1) * weights_stride + r - 1];
            add_global(out + pattern * width + j, whole - worths[without * groups + g] - own[pattern] * weight);
        } else if (taken[g] >> j & 1) {
            add_global(out + pattern * width + j, whole - own[pattern] * weights[k * weights_stride + r]);
        }
    }
}
