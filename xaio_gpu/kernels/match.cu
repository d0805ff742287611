// The match route, for groups too small to fill a cube.
//
//   out[pattern, j] += sum over subsets S of the r remaining features, with j in S or in `taken`,
//                      of u(|taken| + |S|) * (V(taken + S) - V(all))
//
// For one member of a group, count the group by the mask of features on which each pattern agrees with that member.
// Sums over supersets then give every cohort. All of it stays in shared memory, whose bandwidth sets the pace, so
// a thread sums over several bits at a time in its registers.
//
// A block has MASKS cells, and owns as many members at a time as fill them. Each member has one *lane* for every
// 2^TOP_BITS of its masks, which differ only in their top bits. A thread owns a lane.

#define MATCH_FEATURES 10
#define MASKS (1 << MATCH_FEATURES)
#define TOP_BITS 3  // also the fewest features that can be matched
#define LANES (MASKS >> TOP_BITS)
#define FIELD_BITS 6  // `fields` holds the remaining features' codes, this many bits each

// A cell's position in shared memory. The gaps put cells that are 8 or 16 apart into different banks.
#define PADDED(cell) ((cell) + ((cell) >> 4))

// Return a mask whose bit j is set if field j is not 0, for the five lowest fields.
__device__ inline u32 differing(u32 fields) {
    const u32 field_ones = 0x1041041, low_bits = 31 * field_ones;
    const u32 carried = (((fields & low_bits) + low_bits) | fields) >> (FIELD_BITS - 1) & field_ones;
    return carried * 0x108421 >> 20 & 31;  // The product moves bit 6 * j to bit 20 + j.
}

// Replace each value by the sum of those whose position's bits are a superset of its own.
template <int BITS> __device__ inline void sum_in_registers(i64 (&values)[1 << BITS]) {
#pragma unroll
    for (int bit = 0; bit < BITS; bit++) {
#pragma unroll
        for (int k = 0; k < 1 << BITS; k++) {
            if (!(k >> bit & 1)) values[k] += values[k | 1 << bit];
        }
    }
}

// Sum the cells over supersets in BITS bits of their position, from bit `lowest` up.
template <int BITS> __device__ inline void sum_bits(i64* cells, int size, int lowest) {
    FOR_BLOCK(i, size >> BITS) {
        const int first = (i >> lowest << (lowest + BITS)) + (i & ((1 << lowest) - 1));
        i64 values[1 << BITS];
#pragma unroll
        for (int k = 0; k < 1 << BITS; k++) values[k] = cells[PADDED(first + (k << lowest))];
        sum_in_registers<BITS>(values);
#pragma unroll
        for (int k = 0; k < (1 << BITS) - 1; k++) cells[PADDED(first + (k << lowest))] = values[k];
    }
}

// Replace each cell by the sum of those whose lowest `bits` bits are a superset of its own.
__device__ inline void sum_supersets(i64* cells, int size, int bits) {
    for (int lowest = 0; lowest < bits; lowest += 4) {
        if (bits - lowest == 1) sum_bits<1>(cells, size, lowest);
        else if (bits - lowest == 2) sum_bits<2>(cells, size, lowest);
        else if (bits - lowest == 3) sum_bits<3>(cells, size, lowest);
        else sum_bits<4>(cells, size, lowest);
        __syncthreads();
    }
}

// Add each member's sums over its group's coalitions to out[pattern, j], as the top of this file describes.
KERNEL match(i64* out, i64 width, const int* members, const int* group, i64 n_members, const i64* bounds,
             const int* taken, const i64* fields, i64 remaining, const i64* count, const i64* total,
             const i64* full_worth, const i64* weights, i64 weights_stride, double scale) {
    // The counts, the totals, and then the lanes' sums: over all of their masks, and over those with each top bit.
    __shared__ i64 cells[PADDED(2 * MASKS + (1 + TOP_BITS) * LANES)];
    i64 *const counts = cells, *const totals = cells + PADDED(MASKS), *const sums = cells + PADDED(2 * MASKS);
    const int r = (int)remaining, full_mask = (1 << r) - 1, at_once = MASKS >> r;
    const int low_bits = r - TOP_BITS, lanes_each = 1 << low_bits;

    for (i64 first = (i64)blockIdx.x * at_once; first < n_members; first += (i64)gridDim.x * at_once) {
        const int n_in_block = n_members - first < at_once ? (int)(n_members - first) : at_once;
        FOR_BLOCK(slot, PADDED(2 * MASKS)) cells[slot] = 0;
        __syncthreads();

        FOR_BLOCK(lane, n_in_block << low_bits) {
            const int member = lane >> low_bits, low = lane & (lanes_each - 1);
            const int g = group[first + member], end = (int)bounds[g + 1];
            const i64 member_fields = fields[members[first + member]];
            for (int i = (int)bounds[g] + low; i < end; i += lanes_each) {
                const int other = members[i];
                const u64 differ = fields[other] ^ member_fields;
                const int cell = (member << r | full_mask) - differing((u32)differ) -
                                 32 * differing((u32)(differ >> 5 * FIELD_BITS));
                add_shared(counts + PADDED(cell), count[other]);
                add_shared(totals + PADDED(cell), total[other]);
            }
        }
        __syncthreads();
        sum_supersets(cells, 2 * MASKS, low_bits);

        FOR_BLOCK(lane, LANES) {
            const int member = lane >> low_bits, low = lane & (lanes_each - 1);
            i64 cohort_counts[1 << TOP_BITS], worths[1 << TOP_BITS];
#pragma unroll
            for (int top = 0; top < 1 << TOP_BITS; top++) {
                const int cell = member << r | top << low_bits | low;
                cohort_counts[top] = counts[PADDED(cell)];
                worths[top] = totals[PADDED(cell)];
            }
            if (member < n_in_block) {
                sum_in_registers<TOP_BITS>(cohort_counts);
                sum_in_registers<TOP_BITS>(worths);
                const i64 member_worth = full_worth[members[first + member]];
                const i64* by_size = weights + __popc(taken[group[first + member]] | low) * weights_stride;
#pragma unroll
                for (int top = 0; top < 1 << TOP_BITS; top++) {
                    const i64 value = worth(worths[top], cohort_counts[top], scale);
                    worths[top] = (value - member_worth) * by_size[__popc(top) * weights_stride];
                }
                sum_in_registers<TOP_BITS>(worths);
            }
            sums[PADDED(lane)] = worths[0];
#pragma unroll
            for (int bit = 0; bit < TOP_BITS; bit++) sums[PADDED((1 + bit) * LANES + lane)] = worths[1 << bit];
        }
        __syncthreads();
        sum_supersets(sums, (1 + TOP_BITS) * LANES, low_bits);

        FOR_BLOCK(i, n_in_block * (int)width) {
            const int member = i / (int)width, j = i - member * (int)width;
            if (j >= r && !(taken[group[first + member]] >> j & 1)) continue;
            const int offset = j < low_bits ? 1 << j : j < r ? (1 + j - low_bits) * LANES : 0;
            const i64 sum = sums[PADDED((member << low_bits) + offset)];
            if (sum) add_global(out + members[first + member] * width + j, sum);
        }
    }
}
