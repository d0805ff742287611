// Work per pattern, around a solve. backends/finishing.py has the plain version, whose steps these repeat in order.

// A prior's or a curve's tables, for one target. `terms` is as `Prior.terms`.
struct Tables {
    const i64* terms;
    i64 n_terms;
    const i64* values;
};

// One pattern's codes, in codes[feature, pattern].
struct Pattern {
    const void* codes;
    i64 code_bytes, patterns, place;
    __device__ i64 code(i64 feature) const { return read_integer(codes, code_bytes, feature * patterns + place); }
};

__device__ inline double clip(double value, double low, double high) {
    return value < low ? low : value > high ? high : value;
}

__device__ inline double sign(double value) { return (value > 0) - (value < 0); }

// A term's value for a pattern.
__device__ inline i64 cell_of(Tables tables, const i64* term, Pattern pattern) {
    i64 cell = term[1];
    for (int k = 0; k < __popc((u32)term[0]); k++) cell += pattern.code(term[2 + 2 * k]) * term[3 + 2 * k];
    return tables.values[cell];
}

// g(all).
__device__ inline i64 sum_terms(Tables tables, Pattern pattern) {
    i64 summed = 0;
    for (i64 t = 0; t < tables.n_terms; t++) summed += cell_of(tables, tables.terms + 8 * t, pattern);
    return summed;
}

// One feature's share of that, in sixths.
__device__ inline i64 sixths_of(int feature, Tables tables, Pattern pattern) {
    i64 sixths = 0;
    for (const i64* term = tables.terms; term < tables.terms + 8 * tables.n_terms; term += 8) {
        if (term[0] >> feature & 1) sixths += cell_of(tables, term, pattern) * (6 / __popc((u32)term[0]));
    }
    return sixths;
}

// As `on_the_curve` in backends/game.py.
__device__ inline double on_the_curve(double log_odds, double margin) {
    double odds_against = 1 - clip(log_odds, -40, 40) / 4096;
    for (int step = 0; step < 12; step++) odds_against *= odds_against;
    return clip((1 / (1 + odds_against) - margin) / (1 - 2 * margin), 0, 1);
}

// As `shrink`, for one target. `top` is the ceiling in the units of V. A thread owns a pattern.
KERNEL shrink(i64* new_total, i64* own, const i64* count, const i64* total, const bool* is_heard,
              double pattern_strength, i64 more_bits, const void* codes, i64 code_bytes, i64 patterns,
              const i64* terms, i64 n_terms, const i64* values, const i64* curve_terms, i64 n_curve_terms,
              const i64* curve_values, double log_odds_unit, double margin, double top,
              double scale, double strength, double least) {
    FOR_GRID(i, patterns) {
        const Pattern pattern = {codes, code_bytes, patterns, i};
        const i64 summed = sum_terms({terms, n_terms, values}, pattern);
        double expected = clip((double)summed, 0, top);
        if (n_curve_terms) {
            const i64 log_odds = sum_terms({curve_terms, n_curve_terms, curve_values}, pattern);
            expected = on_the_curve((double)log_odds * log_odds_unit, margin) * top;
        }
        const double rows = (double)count[i];
        const double own_share = is_heard[i] ? rows / (rows + pattern_strength) : 0;
        expected = expected / scale * rows;
        new_total[i] = __double2ll_rn(expected + own_share * ((double)(total[i] << more_bits) - expected));
        own[i] = worth(new_total[i], count[i], summed, scale, strength, least);
    }
}

// Turn each pattern's B into Shapley values, in place, as `Game.shapley` does. A thread owns a pattern.
KERNEL recover(double* values, i64 width, i64 rows, const i64* own, i64 base, i64 weight_scale, double unit) {
    FOR_GRID(i, rows) {
        double* mine = values + i * width;
        const u64 first = (u64)__double_as_longlong(mine[0]);  // Unsigned numbers may wrap around.
        u64 rest = (u64)(own[i] - base) * (u64)weight_scale;
        for (int j = 0; j < width; j++) rest -= (u64)__double_as_longlong(mine[j]) - first;
        const u64 shift = (u64)((i64)rest / width) - first;
        for (int j = 0; j < width; j++) mine[j] = (double)(i64)((u64)__double_as_longlong(mine[j]) + shift) * unit;
    }
}

// Add a change to the values, in the ratio of the pushes that go its way. The others count `faint` times their size.
__device__ inline void share_out(double* values, i64 width, double change, const double* pushes, double way,
                                 double faint) {
    auto claim = [=](int j) {
        const double along = pushes[j] * way, at_least = faint * (pushes[j] * sign(pushes[j]));
        return along > at_least ? along : at_least;
    };
    double claimed = 0;
    for (int j = 0; j < width; j++) claimed += claim(j);
    const double rate = change / (claimed > 0 ? claimed : 1);
    for (int j = 0; j < width; j++) values[j] += claim(j) * rate;
}

// As `finish`, for one target and the patterns from `first` on. `values` and `own` hold just those, and with a curve
// `all_pushes` has as much room as `values`. `unit` is what 1 in V is worth. A thread owns a pattern.
KERNEL finish(double* values, double* all_pushes, i64* own, i64 width, i64 first, const i64* count, const i64* total,
              i64 whole_base, double unit, double far_off, double faint,
              const void* codes, i64 code_bytes, i64 patterns,
              const i64* terms, i64 n_terms, const i64* term_values, const i64* curve_terms, i64 n_curve_terms,
              const i64* curve_values, double log_odds_unit, double margin, double top,
              double scale, double strength, double least) {
    FOR_GRID(i, patterns - first) {
        const Pattern pattern = {codes, code_bytes, patterns, first + i};
        double* mine = values + i * width;
        const Tables prior = {terms, n_terms, term_values}, curve = {curve_terms, n_curve_terms, curve_values};
        const i64 unbounded = own[i] + sum_terms(prior, pattern);
        for (int j = 0; j < width; j++) mine[j] += (double)sixths_of(j, prior, pattern) * (unit / 6);

        const i64 greatest = __double2ll_rn(top);
        const i64 within = unbounded < 0 ? 0 : unbounded > greatest ? greatest : unbounded;
        const double excess = (double)(unbounded - within) * unit;
        if (within != unbounded) share_out(mine, width, -excess, mine, sign(excess), 0);
        own[i] = within;
        if (!n_curve_terms) continue;

        double* pushes = all_pushes + i * width;
        bool is_moved = false;
        for (int j = 0; j < width; j++) {
            pushes[j] = (double)sixths_of(j, curve, pattern) * (unit / 6);
            is_moved |= pushes[j] != 0;
        }
        if (!is_moved) continue;

        double wanted = on_the_curve((double)sum_terms(curve, pattern) * log_odds_unit, margin) * top;
        const double rows = (double)count[pattern.place];
        if (rows >= least) wanted += ((double)total[pattern.place] * scale - rows * wanted) / (rows + strength);
        own[i] = __double2ll_rn(wanted);
        const double distance = (double)(own[i] - unbounded) * unit / far_off;
        const double distrust = clip(distance * distance, 0, 1), trust = 1 - distrust;
        const double to_curve = trust * (double)(own[i] - within) * unit;
        const double from_base = distrust * (double)(own[i] - whole_base) * unit;
        for (int j = 0; j < width; j++) mine[j] *= trust;
        share_out(mine, width, to_curve, pushes, sign(to_curve), faint);
        share_out(mine, width, from_base, pushes, sign(from_base), faint);
        for (int j = 0; j < width; j++) mine[j] = mine[j] == 0 ? 0 : mine[j];
    }
}

// As `_balance`, on values[target, row, feature], whose targets lie `stride` apart. A thread owns a row.
KERNEL balance(double* values, i64 stride, i64* own, i64 targets, i64 rows, i64 width, i64 whole) {
    FOR_GRID(i, rows) {
        auto floored = [=](i64 target) { return own[target * rows + i] > 1 ? own[target * rows + i] : 1; };
        i64 together = 0;
        for (i64 target = 0; target < targets; target++) together += floored(target);
        auto share = [=](i64 target) { return (double)floored(target) / (double)together; };
        for (double* value = values + i * width; value < values + (i + 1) * width; value++) {
            double excess = 0;
            for (i64 target = 0; target < targets; target++) excess += value[target * stride];
            for (i64 target = 0; target < targets; target++) value[target * stride] -= share(target) * excess;
        }
        for (i64 target = 0; target < targets; target++) {
            own[target * rows + i] = __double2ll_rn(share(target) * (double)whole);
        }
    }
}

// One feature's terms, as in `Backend.sum_importance`. A key is twice the level, plus 1 if the term is negative.
// A thread owns an entry.
KERNEL weigh_importance(int* keys, i64* out, const double* values, i64 width, i64 feature, const void* codes,
                        i64 code_bytes, const int* patterns, const double* shares, const i64* counts,
                        const double* weights, i64 has_weights, i64 entries, double scale) {
    FOR_GRID(i, entries) {
        double scaled = (values[patterns[i] * width + feature] + shares[i]) * scale;
        if (has_weights) scaled *= weights[i];
        out[i] = __double2ll_rn(scaled) * counts[i];
        keys[i] = 2 * (int)read_integer(codes, code_bytes, patterns[i]) + (out[i] < 0);
    }
}

// out = each new row's place among the patterns, which are sorted by the last feature first; or -1.
// A thread owns a row.
KERNEL locate(int* out, const int* new_codes, i64 rows, const void* codes, i64 code_bytes, i64 patterns, i64 width) {
    FOR_GRID(i, rows) {
        out[i] = -1;
        for (i64 low = 0, high = patterns; low < high && out[i] < 0;) {
            const Pattern middle = {codes, code_bytes, patterns, (low + high) / 2};
            i64 lead = 0;
            for (i64 j = width - 1; j >= 0 && !lead; j--) lead = new_codes[j * rows + i] - middle.code(j);
            if (lead < 0) high = middle.place;
            else if (lead > 0) low = middle.place + 1;
            else out[i] = (int)middle.place;
        }
    }
}
