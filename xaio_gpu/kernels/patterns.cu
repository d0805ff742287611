// The kernels that work per pattern, after a solve.

// Turn each pattern's B into Shapley values, in place, as `Game.shapley` does. A thread owns a pattern.
KERNEL recover(double* values, i64 width, i64 n_patterns, const i64* full_worth, i64 base, i64 weight_scale,
               double unit) {
    FOR_GRID(i, n_patterns) {
        double* row = values + i * width;
        const u64 first = (u64)__double_as_longlong(row[0]);  // Unsigned numbers may wrap around.
        u64 rest = (u64)(full_worth[i] - base) * (u64)weight_scale;
        for (int j = 0; j < width; j++) rest -= (u64)__double_as_longlong(row[j]) - first;
        const u64 shift = (u64)((i64)rest / width) - first;
        for (int j = 0; j < width; j++) row[j] = (double)(i64)((u64)__double_as_longlong(row[j]) + shift) * unit;
    }
}

// Compute one feature's terms of `Backend.sum_importance`, and the keys by which `tally` then adds them up. A key is
// twice the level, plus 1 if the term is negative. A thread owns an entry.
KERNEL weigh_importance(int* keys, i64* out, const double* values, i64 width, i64 feature, const void* codes,
                        i64 code_bytes, const int* patterns, const double* residual_shares, const i64* counts,
                        const double* weights, i64 has_weights, i64 entries, double scale) {
    FOR_GRID(i, entries) {
        double scaled = (values[patterns[i] * width + feature] + residual_shares[i]) * scale;
        if (has_weights) scaled *= weights[i];
        out[i] = __double2ll_rn(scaled) * counts[i];
        keys[i] = 2 * (int)read_integer(codes, code_bytes, patterns[i]) + (out[i] < 0);
    }
}
