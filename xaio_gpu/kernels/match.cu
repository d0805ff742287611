// The match route, for groups too small to fill a cube.
//
//   out[pattern, j] += sum over subsets S of the r remaining features, with j in S or in `taken`,
//                      of u(|taken| + |S|) * (V(taken + S) - V(all))
//
// A block owns one member of a group at a time. It counts the group by the mask of features on which each pattern
// agrees with that member; sums over supersets then give every cohort, and sums over subsets its prior. All of it
// stays in shared memory.

#define MATCH_FEATURES 10
#define FIELD_BITS 6  // `fields` holds the remaining features' codes, this many bits each

// The index that `i` becomes when a 0 is inserted at `bit`.
__device__ inline int open_bit(int i, int bit) { return i + (i >> bit << bit); }

KERNEL match(i64* out, i64 width, const int* members, const int* group, i64 n_members, const i64* bounds,
             const int* taken, const i64* fields, i64 remaining, const i64* count, const i64* total, const i64* own,
             const i64* weights, i64 weights_stride, const i64* terms, i64 n_terms, const i64* values,
             const void* codes, i64 code_bytes, i64 patterns, double scale, double strength, double least) {
    __shared__ i64 counts[1 << MATCH_FEATURES];
    __shared__ i64 totals[1 << MATCH_FEATURES];
    __shared__ i64 priors[1 << MATCH_FEATURES];
    const int r = (int)remaining, masks = 1 << r;

    for (i64 member = blockIdx.x; member < n_members; member += gridDim.x) {
        const int pattern = members[member], g = group[member], fixed = taken[g];
        FOR_BLOCK(mask, masks) {
            counts[mask] = 0;
            totals[mask] = 0;
            priors[mask] = 0;
        }
        __syncthreads();

        const i64 mine = fields[pattern];
        for (i64 i = bounds[g] + threadIdx.x; i < bounds[g + 1]; i += blockDim.x) {
            int other = members[i], mask = 0;
            i64 differ = fields[other] ^ mine;
            for (int j = 0; j < r; j++) mask |= (int)((differ >> j * FIELD_BITS & ((1 << FIELD_BITS) - 1)) == 0) << j;
            add_shared(counts + mask, count[other]);
            add_shared(totals + mask, total[other]);
        }
        FOR_BLOCK(t, (int)n_terms) {
            const i64* term = terms + 8 * t;  // as `Prior.terms`
            if (term[0] & ~(i64)(fixed | (masks - 1))) continue;
            i64 cell = term[1];
            for (int i = 2; i < 8; i += 2) {
                cell += read_integer(codes, code_bytes, term[i] * patterns + pattern) * term[i + 1];
            }
            add_shared(priors + (term[0] & (masks - 1)), values[cell]);
        }
        __syncthreads();

        for (int bit = 0; bit < r; bit++) {
            FOR_BLOCK(i, masks / 2) {
                int mask = open_bit(i, bit);
                counts[mask] += counts[mask + (1 << bit)];
                totals[mask] += totals[mask + (1 << bit)];
                if (n_terms) priors[mask + (1 << bit)] += priors[mask];
            }
            __syncthreads();
        }

        const i64 full = own[pattern];
        FOR_BLOCK(mask, masks) {
            i64 weight = weights[__popc(fixed | mask) * weights_stride];
            totals[mask] = (worth(totals[mask], counts[mask], priors[mask], scale, strength, least) - full) * weight;
        }
        __syncthreads();

        // Fold the top bit into the lower half, and fold each upper half left behind in the same way.
        // In the end totals[0] is the sum over all masks, and totals[1 << j] the sum over those with bit j.
        for (int bit = r - 1; bit >= 0; bit--) {
            FOR_BLOCK(i, (r - bit) << bit) {
                int part = i >> bit, at = (part ? 1 << (bit + part) : 0) + (i & ((1 << bit) - 1));
                totals[at] += totals[at + (1 << bit)];
            }
            __syncthreads();
        }

        FOR_BLOCK(j, (int)width) {
            i64 sum = j < r ? totals[1 << j] : (fixed >> j & 1) * totals[0];
            if (sum) add_global(out + pattern * width + j, sum);
        }
        __syncthreads();
    }
}
