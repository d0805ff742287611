// The games of trees' leaves. leaf_paths.py has the words and the arrays, and backends/leaf_operations.py the plain
// versions. A thread solves one leaf for one case. The case is a row or, to fill a table, a mask of met conditions.

#define LEAF_START 0
#define LEAF_FIRST_SCORE 2

// The conditions of a `LeafPaths`.
struct Conditions {
    const int* tests;
    const double* numbers;
    const unsigned char* label_sets;
    i64 label_bytes;

    __device__ double cover(int condition) const { return numbers[3ll * condition + 2]; }
    __device__ int input(int condition) const { return tests[3ll * condition]; }

    __device__ bool is_met(int condition, const double* inputs, i64 rows, i64 row) const {
        const double number = inputs[input(condition) * rows + row];
        const i64 at = 3ll * condition, label_set = tests[at + 2], other = 8 * label_bytes - 1;
        if (number != number) return tests[at + 1];
        if (label_set < 0) return number >= numbers[at] && number <= numbers[at + 1];
        const i64 code = number > -1.0 && number < (double)other ? (i64)number : other;
        return label_sets[label_set * label_bytes + (code >> 3)] >> (code & 7) & 1;
    }
};

// A leaf's terms are its slots or, if there are pair columns, each slot with each earlier one. Else `second` is -1.
#define FOR_TERMS(slot, second) \
    EACH(slot, length) _Pragma("unroll 1") for (i64 second = pair_width ? 0 : -1; second < (pair_width ? slot : 0); second++)

// Return the column of a term, or -1 if it has none.
__device__ inline i64 term_column(const Conditions& conditions, const int* path, i64 slot, i64 second,
                                  const int* players, const int* pair_columns, i64 pair_width) {
    const i64 player = players[conditions.input(path[slot])];
    return second < 0 ? player : pair_columns[player * pair_width + players[conditions.input(path[second])]];
}

// Return the gain of a slot at a node of the quadrature: its factor's slope over its factor.
__device__ inline double slot_gain(bool is_met, double cover, double node) {
    return (is_met ? 1.0 - cover : -1.0) / (is_met ? cover * (1.0 - node) + node : 1.0 - node);
}

// Solve the `chosen` leaves, whose paths have one length, for each case. If `fills_table`, write
// out[chosen leaf, term, score of the leaf, case]. Otherwise add to out[column, score, row].
// A worker has scratch[line, worker]: the conditions that its case meets, those that a row of the background meets,
// and then a product for each point or a sum for each term.
KERNEL solve_leaves(i64* out, i64 fills_table, i64* scratch, i64 workers, const i64* chosen, i64 chosen_count,
                    i64 length, const double* inputs, i64 cases,
                    const i64* leaves, const double* values, const int* steps, const int* tests, const double* numbers,
                    const unsigned char* label_sets, i64 leaf_scores, i64 label_bytes,
                    const int* players, const int* pair_columns, i64 pair_width, i64 scores,
                    const double* background, i64 others, const double* rule, const i64* weights, i64 weight_width,
                    double weight_unit) {
    const Conditions conditions = {tests, numbers, label_sets, label_bytes};
    const i64 points = (length + 1) / 2, terms = pair_width ? length * (length - 1) / 2 : length;
    FOR_GRID(worker, workers) {
        i64* met = scratch + worker;
        i64* roles = met + length * workers;
        i64* kept = roles + length * workers;
        _Pragma("unroll 1") for (i64 item = worker; item < chosen_count * cases; item += workers) {
            const i64 position = item / cases, one_case = item % cases, leaf = chosen[position];
            const int* path = steps + leaves[3 * leaf + LEAF_START];
            i64 failures = 0;
            EACH(slot, length) {
                const bool is_met =
                    fills_table ? one_case >> slot & 1 : conditions.is_met(path[slot], inputs, cases, one_case);
                met[slot * workers] = is_met;
                failures += !is_met;
            }

            if (others) {
                EACH(term, terms) kept[term * workers] = 0;
            } else {
                EACH(point, points) {
                    double product = rule[2 * point + 1];
                    EACH(slot, length) {
                        const double if_unmet = conditions.cover(path[slot]) * (1.0 - rule[2 * point]);
                        product *= met[slot * workers] ? if_unmet + rule[2 * point] : if_unmet;
                    }
                    kept[point * workers] = __double_as_longlong(product);
                }
            }
            EACH(other, others) {
                i64 other_failures = 0;
                bool is_reached = true;
                _Pragma("unroll 1") for (i64 slot = 0; slot < length && is_reached; slot++) {
                    const bool other_meets = conditions.is_met(path[slot], background, others, other);
                    is_reached = other_meets || met[slot * workers];
                    other_failures += !other_meets;
                    roles[slot * workers] = met[slot * workers] - other_meets;
                }
                if (!is_reached) continue;
                i64 term = 0;
                FOR_TERMS(slot, second) {
                    const i64 role = roles[slot * workers], second_role = second < 0 ? 0 : roles[second * workers];
                    const i64 needed = other_failures - (role > 0) - (second_role > 0);
                    const i64 barred = failures - (role < 0) - (second_role < 0);
                    const i64 sign = second < 0 ? role : role * second_role;
                    kept[term++ * workers] += sign * weights[needed * weight_width + barred];
                }
            }

            i64 term = 0;
            FOR_TERMS(slot, second) {
                double share = others ? (double)kept[term * workers] * weight_unit : 0.0;
                EACH(point, others ? 0 : points) {
                    const double node = rule[2 * point];
                    double part = __longlong_as_double(kept[point * workers]);
                    part *= slot_gain(met[slot * workers], conditions.cover(path[slot]), node);
                    if (second >= 0) part *= slot_gain(met[second * workers], conditions.cover(path[second]), node);
                    share += part;
                }
                const i64 column = term_column(conditions, path, slot, second, players, pair_columns, pair_width);
                const i64 line = column * scores + leaves[3 * leaf + LEAF_FIRST_SCORE];
                EACH(score, leaf_scores) {
                    const i64 rounded = __double2ll_rn(share * values[leaf * leaf_scores + score]);
                    if (fills_table) out[((position * terms + term) * leaf_scores + score) * cases + one_case] = rounded;
                    else if (column >= 0 && rounded) add_global(out + (line + score) * cases + one_case, rounded);
                }
                term++;
            }
        }
    }
}

// Add to out[column, score, row] each row's entries in a table that `solve_leaves` has filled.
KERNEL add_leaf_entries(i64* out, const i64* table, const i64* chosen, i64 chosen_count, i64 length,
                        const double* inputs, i64 rows,
                        const i64* leaves, const double* values, const int* steps, const int* tests,
                        const double* numbers, const unsigned char* label_sets, i64 leaf_scores, i64 label_bytes,
                        const int* players, const int* pair_columns, i64 pair_width, i64 scores) {
    const Conditions conditions = {tests, numbers, label_sets, label_bytes};
    const i64 terms = pair_width ? length * (length - 1) / 2 : length;
    FOR_GRID(item, chosen_count * rows) {
        const i64 position = item / rows, row = item % rows, leaf = chosen[position];
        const int* path = steps + leaves[3 * leaf + LEAF_START];
        i64 mask = 0;
        EACH(slot, length) mask |= (i64)conditions.is_met(path[slot], inputs, rows, row) << slot;
        const i64* entries = table + (position * terms * leaf_scores << length) + mask;
        FOR_TERMS(slot, second) {
            const i64 column = term_column(conditions, path, slot, second, players, pair_columns, pair_width);
            const i64 line = column * scores + leaves[3 * leaf + LEAF_FIRST_SCORE];
            EACH(score, leaf_scores) {
                const i64 entry = entries[score << length];
                if (column >= 0 && entry) add_global(out + (line + score) * rows + row, entry);
            }
            entries += leaf_scores << length;
        }
    }
}
