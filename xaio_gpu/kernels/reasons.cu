// From rows' Shapley values to their reasons. backends/reason_operations.py has the plain versions. A thread owns a row.

#define NO_CLASS (-1)
#define LIKELIEST (-2)
#define NOT_A_NUMBER __longlong_as_double(0x7FF8000000000000ll)

// out[line, row] = the value for the row's class, and picked_worths[row] = its worth. LIKELIEST becomes that class.
// The arguments from `values` to `is_mirrored` are the fields of `SolvedBlock`.
KERNEL pick_classes(double* out, int* classes, double* picked_worths, const double* values, const double* worths,
                    double origin, double low, i64 is_mirrored, i64 lines, i64 targets, i64 rows) {
    FOR_GRID(i, rows) {
        i64 picked = classes[i];
        if (picked == LIKELIEST) {
            double best = worths[i] - origin;
            picked = is_mirrored && 1.0 - best > best;
            EACH(target, targets) {
                const double candidate = worths[target * rows + i] - origin;
                picked = candidate > best ? target : picked;
                best = candidate > best ? candidate : best;
            }
            classes[i] = (int)picked;
        }
        const bool is_mirror = picked == targets;
        const i64 target = picked == NO_CLASS || is_mirror ? 0 : picked;
        const double above_low = worths[target * rows + i] - origin;
        picked_worths[i] = picked == NO_CLASS ? NOT_A_NUMBER : low + (is_mirror ? 1.0 - above_low : above_low);
        EACH(line, lines) {
            const double value = values[(line * targets + target) * rows + i];
            out[line * rows + i] = picked == NO_CLASS ? NOT_A_NUMBER : is_mirror ? 0.0 - value : value;
        }
    }
}

// Fill the arrays [ranks, out_stride] of `CitedReasons` from column `first` on, by the fields of a `RankingRule`. Each rank
// takes the strongest line that comes after the rank above, so a thread needs no array of its own.
KERNEL rank_values(int* cited_features, int* cited_codes, double* pushes, i64 ranks, i64 out_stride, i64 first,
                   const double* values, const void* codes, i64 code_bytes, i64 code_stride, const i64* features,
                   i64 sign, double threshold, i64 lines, i64 rows) {
    FOR_GRID(i, rows) {
        double above = threshold;
        i64 line_above = -1;
        EACH(rank, ranks) {
            double best = threshold;
            i64 best_line = -1;
            EACH(line, lines) {
                if (features[line] < 0) continue;
                const double value = values[line * rows + i];
                const double strength = (sign ? sign < 0 : value < 0.0) ? 0.0 - value : value;
                const bool comes_after = rank == 0 || strength < above || (strength == above && line > line_above);
                if (comes_after && strength > best) {
                    best = strength;
                    best_line = line;
                }
            }
            const i64 out = rank * out_stride + first + i;
            const i64 feature = best_line < 0 ? -1 : features[best_line];
            cited_features[out] = (int)feature;
            cited_codes[out] = best_line < 0 ? -1 : (int)read_integer(codes, code_bytes, feature * code_stride + i);
            pushes[out] = best_line < 0 ? NOT_A_NUMBER : values[best_line * rows + i];
            above = best;
            line_above = best_line;
        }
    }
}
