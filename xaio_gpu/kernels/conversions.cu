// The conversion of link values to the target's units, by the same float operations as shapley/target_units.py.
// A thread owns a row. values[feature, target, row] is converted in place. work[layer, target, row] is working memory,
// whose first layer is left holding the worths. `powers` is POWERS_OF_TWO of exponential_table.py.

// As in packed_conversion.py.
enum { IDENTITY, LOGIT };
struct TargetConstants { double base, base_score, least_move, greatest_move, start_move, start_mean, start_slope; };
#define MIN_SECANT_STEP 1e-4
#define MIN_SLOPE 1e-200

// As in exponential_table.py.
#define EXP_STEP 0.0027076061742263846
#define EXP_STEP_REMAINDER (-1.6409824502660487e-13)
#define MAX_EXPONENT 300.0

struct Point { double move, mean, slope; };

// One row's elements of an array of [layer, target, row].
struct RowOf {
    double* first;
    i64 targets, rows;
    __device__ double& operator()(i64 layer, i64 target) const { return first[(layer * targets + target) * rows]; }
};

__device__ inline double smaller(double a, double b) { return b < a ? b : a; }
__device__ inline double larger(double a, double b) { return b > a ? b : a; }

__device__ inline double portable_exp(double exponent, const i64* powers) {
    double remainder = smaller(larger(exponent, -MAX_EXPONENT), MAX_EXPONENT);
    const i64 steps = __double2ll_rn(remainder * (1 / EXP_STEP));
    remainder = remainder - (double)steps * EXP_STEP - (double)steps * EXP_STEP_REMAINDER;
    const double power = __longlong_as_double(powers[steps & 255] + (steps >> 8) * (1ll << 52));
    return ((((remainder * (1.0 / 24) + 1.0 / 6) * remainder + 0.5) * remainder + 1) * remainder + 1) * power;
}

// Return the logarithm of a number between 0 and about 1. As on the host, a first logarithm is rounded to 16 fraction
// bits, which removes its own errors, and then refined. Here it is the series of 2 artanh((x - 1) / (x + 1)).
__device__ inline double portable_log(double value, const i64* powers) {
    const i64 bits = __double_as_longlong(value);
    const i64 exponent = (bits - 0x3FE6A09E667F3BCDll) >> 52;  // This leaves a mantissa between 1 / √2 and √2.
    const double mantissa = __longlong_as_double(bits - exponent * (1ll << 52));
    const double ratio = (mantissa - 1) / (mantissa + 1);
    double series = 0;
#pragma unroll
    for (int power = 21; power > 0; power -= 2) series = series * (ratio * ratio) + 2.0 / power;
    const double first = (double)exponent * 0.6931471805599453 + series * ratio;
    const double rough = (double)__double2ll_rn(first * 0x1p16) * 0x1p-16;
    const double error = value * portable_exp(-rough, powers) - 1;
    return rough + error * (1 - error * (0.5 - error / 3));
}

__device__ inline double secant(Point start, Point end) {
    const double step = end.move - start.move;
    const bool is_long = larger(step, -step) > MIN_SECANT_STEP;
    return (is_long ? (end.mean - start.mean) / step : (start.slope + end.slope) / 2) + MIN_SLOPE;
}

// Take the offsets from each feature that has any value but 0, and add the features up in one layer of `work`.
__device__ inline void shift(RowOf values, i64 features, const double* offsets, RowOf work, i64 layer) {
    EACH(target, values.targets) work(layer, target) = 0;
    EACH(feature, features) {
        bool has_value = false;
        EACH(target, values.targets) has_value |= values(feature, target) != 0;
        EACH(target, values.targets) {
            if (has_value) values(feature, target) -= offsets[feature * values.targets + target];
            work(layer, target) += values(feature, target);
        }
    }
}

__device__ inline double allowed_share(const TargetConstants& constants, double move) {
    return move != 0 ? smaller(larger(move, constants.least_move), constants.greatest_move) / move : 1.0;
}

__device__ inline Point point_at(i64 link, const TargetConstants& constants, double move, const i64* powers) {
    const double power = portable_exp(link == LOGIT ? -(constants.base_score + move) : move, powers);
    const double mean = link == LOGIT ? 1 / (1 + power) : constants.base * power;
    return {move, mean, link == LOGIT ? mean * (1 - mean) : mean};
}

// Convert the values under the identity, the logit or the logarithm.
KERNEL convert_each_target(double* all_values, double* all_work, const double* offsets, const double* by_target,
                           const i64* powers, i64 features, i64 targets, i64 rows, i64 link, i64 sums_to_one) {
    const TargetConstants* constants = (const TargetConstants*)by_target;
    FOR_GRID(i, rows) {
        const RowOf values{all_values + i, targets, rows}, work{all_work + i, targets, rows};
        shift(values, features, offsets, work, 0);
        double least_share = 1;
        EACH(target, sums_to_one ? targets : 0) {
            least_share = smaller(least_share, allowed_share(constants[target], work(0, target)));
        }
        EACH(target, targets) {
            const TargetConstants own = constants[target];
            const double move = work(0, target), share = sums_to_one ? least_share : allowed_share(own, move);
            double first_factor = share, second_factor = share;
            if (link == IDENTITY) {
                work(0, target) = own.base + move * share;
            } else {
                double first_move = 0;
                EACH(feature, features) first_move += larger(values(feature, target), 0);
                const Point neither{own.start_move, own.start_mean, own.start_slope};
                const Point first = point_at(link, own, first_move * share, powers);
                const Point second = point_at(link, own, (move - first_move) * share, powers);
                const Point both = point_at(link, own, move * share, powers);
                first_factor = (secant(neither, first) + secant(second, both)) * (share / 2);
                second_factor = (secant(neither, second) + secant(first, both)) * (share / 2);
                work(0, target) = both.mean;
            }
            EACH(feature, features) {
                const double value = values(feature, target);
                values(feature, target) = value * (value > 0 ? first_factor : second_factor) + 0.0;
            }
        }
    }
}

// The layers of `work` under the softmax. Means and points are of both sides, of the first and of the second. Secants
// are of the first side when it joins before and after the other, and then of the second. Their weights take the place
// of the means and the points.
enum { MEANS = 0, WEIGHTS = 1, POINTS = 3, SECANTS = 6, MOVES = 10 };

__device__ inline double inner_product(RowOf values, i64 feature, RowOf work, i64 layer) {
    double sum = 0;
    EACH(target, values.targets) sum += values(feature, target) * work(layer, target);
    return sum;
}

__device__ inline Point softmax_point(RowOf work, i64 point, i64 target) {
    return {work(POINTS + point, target), work(MEANS + point, target), work(MEANS + point, target)};
}

// Convert the values of three or more classes under the softmax.
KERNEL convert_softmax(double* all_values, double* all_work, const double* offsets, const double* by_target,
                       const i64* powers, i64 features, i64 targets, i64 rows) {
    const TargetConstants* constants = (const TargetConstants*)by_target;
    FOR_GRID(i, rows) {
        const RowOf values{all_values + i, targets, rows}, work{all_work + i, targets, rows};
        shift(values, features, offsets, work, MOVES);
        double low = work(MOVES, 0), high = low;
        EACH(target, targets) {
            low = smaller(low, work(MOVES, target));
            high = larger(high, work(MOVES, target));
            work(POINTS + 1, target) = 0;
        }
        const double share = constants[0].greatest_move / larger(high - low, constants[0].greatest_move);
        EACH(feature, features) {
            if (inner_product(values, feature, work, MOVES) > 0) {
                EACH(target, targets) work(POINTS + 1, target) += values(feature, target);
            }
        }
        EACH(target, targets) {
            work(POINTS, target) = work(MOVES, target);
            work(POINTS + 2, target) = work(MOVES, target) - work(POINTS + 1, target);
        }

        EACH(point, 3) {
            const i64 layer = POINTS + point;
            double largest = work(layer, 0) * share, total = 0;
            EACH(target, targets) largest = larger(largest, work(layer, target) * share);
            EACH(target, targets) {
                work(layer, target) = work(layer, target) * share - largest;
                total += constants[target].base * portable_exp(work(layer, target), powers);
            }
            const double log_total = portable_log(total, powers);
            EACH(target, targets) {
                work(layer, target) -= log_total;
                work(MEANS + point, target) = constants[target].base * portable_exp(work(layer, target), powers);
            }
        }

        EACH(target, targets) {
            const TargetConstants own = constants[target];
            const Point neither{own.start_move, own.start_mean, own.start_slope}, both = softmax_point(work, 0, target);
            EACH(side, 2) {
                work(SECANTS + 2 * side, target) = secant(neither, softmax_point(work, 1 + side, target));
                work(SECANTS + 2 * side + 1, target) = secant(softmax_point(work, 2 - side, target), both);
            }
        }
        EACH(k, 4) {
            double total = 0;
            EACH(target, targets) total += work(SECANTS + k, target);
            EACH(target, targets) work(WEIGHTS + k, target) = work(SECANTS + k, target) / total;
        }

        EACH(feature, features) {
            const i64 k = inner_product(values, feature, work, MOVES) > 0 ? 0 : 2;
            const double before = inner_product(values, feature, work, WEIGHTS + k);
            const double after = inner_product(values, feature, work, WEIGHTS + k + 1);
            EACH(target, targets) {
                const double value = values(feature, target);
                const double sum =
                    (value - before) * work(SECANTS + k, target) + (value - after) * work(SECANTS + k + 1, target);
                values(feature, target) = sum * (share / 2) + 0.0;
            }
        }
    }
}
