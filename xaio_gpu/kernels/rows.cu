// Passes over rows. backends/row_operations.py has the plain version of each. A thread owns a row.

#define PRIVATE_SLOTS 4096  // the most keys for which a block of `tally` has a slot each in shared memory
#define SAMPLED_SLOTS 1024  // a block's slots for the keys of sampled rows, if there are more keys than that
#define SAMPLED_ROWS 512
#define GOLDEN_RATIO 0x9E3779B9u  // its fraction in 32 bits, whose multiples spread evenly
#define INFINITY_BITS 0x7FF0000000000000ull
#define LEAST_NORMAL_FLOAT32 1.17549435e-38f
#define SPAN 32  // the consecutive elements that one thread adds up, in a running sum

__device__ inline double read_number(const void* array, i64 type, i64 i) {
    return type > 0 ? (double)read_integer(array, type, i) : read_float(array, type, i);
}

// out = values, in another type.
KERNEL convert(void* out, i64 out_type, const void* values, i64 type, i64 rows) {
    FOR_GRID(i, rows) {
        if (out_type == FLOAT64) {
            ((double*)out)[i] = read_number(values, type, i);
        } else if (out_type == FLOAT32) {
            float value = type > 0 ? (float)read_integer(values, type, i) : (float)read_float(values, type, i);
            bool subnormal = -LEAST_NORMAL_FLOAT32 < value && value < LEAST_NORMAL_FLOAT32;
            ((float*)out)[i] = subnormal ? 0.0f : value;
        } else {
            i64 value = type > 0 ? read_integer(values, type, i) : (i64)read_float(values, type, i);
            write_integer(out, out_type, i, value);
        }
    }
}

// The operations of the two `apply` kernels. A comparison is the set of the relations under which it holds.
enum { BELOW = 1, SAME = 2, ABOVE = 4, UNORDERED = 8, ADD = 16, SUBTRACT = 32, MULTIPLY = 64, LEAST = 128,
       GREATEST = 256, DIVIDE = 512, ROUND = 1024, FLOOR = 2048, AND = 4096, OR = 8192, SHIFT = 16384,
       REMAINDER = 32768 };

template <class T> __device__ inline bool compare(i64 relations, T a, T b) {
    return relations & (a < b ? BELOW : a > b ? ABOVE : a == b ? SAME : UNORDERED);
}

// Return the result of an operation that floats and integers share. As in NumPy, NaN is both least and greatest.
template <class T> __device__ inline T calculate(i64 operation, T a, T b) {
    if (operation & ADD) return a + b;
    if (operation & SUBTRACT) return a - b;
    if (operation & MULTIPLY) return a * b;
    if (operation & LEAST) return a < b || a != a ? a : b;
    if (operation & GREATEST) return a > b || a != a ? a : b;
    return compare(operation, a, b);
}

// Return the nearest whole number, or the even one on a tie. From 2^52 on, a double has no fraction.
__device__ inline double round_to_even(double value) {
    const double whole_from = value < 0 ? -0x1p52 : 0x1p52;
    if (!(value * value < 0x1p104)) return value;
    const double rounded = value + whole_from - whole_from;
    return rounded == 0 ? value * 0 : rounded;  // which keeps the sign
}

// out = the operation on two operands, in floats. An operand whose type is 0 is the number that follows its type.
// Rounding a double's result to a float32 gives what float32 arithmetic would.
KERNEL apply_to_floats(void* out, i64 out_type, i64 operation, const void* left, i64 left_type, double left_number,
                       const void* right, i64 right_type, double right_number, i64 rows) {
    FOR_GRID(i, rows) {
        const double a = left_type ? read_number(left, left_type, i) : left_number;
        const double b = right_type ? read_number(right, right_type, i) : right_number;
        double result;
        if (operation & DIVIDE) {
            result = a / b;
        } else if (operation & (ROUND | FLOOR)) {
            result = round_to_even(a);
            if (operation & FLOOR && result > a) result -= 1;
        } else {
            result = calculate(operation, a, b);
        }
        if (out_type == FLOAT64) ((double*)out)[i] = result;
        else if (out_type == FLOAT32) ((float*)out)[i] = (float)result;
        else ((bool*)out)[i] = result != 0;
    }
}

// out = the operation on two operands, in integers. The operands are given as for `apply_to_floats`.
KERNEL apply_to_integers(void* out, i64 out_type, i64 operation, const void* left, i64 left_type, i64 left_number,
                         const void* right, i64 right_type, i64 right_number, i64 rows) {
    FOR_GRID(i, rows) {
        const i64 a = left_type ? read_integer(left, left_type, i) : left_number;
        const i64 b = right_type ? read_integer(right, right_type, i) : right_number;
        i64 result;
        if (operation & AND) result = a & b;
        else if (operation & OR) result = a | b;
        else if (operation & SHIFT) result = a >> b;
        else if (operation & REMAINDER) result = a % b + (a % b < 0 ? b : 0);  // for a positive divisor
        else result = calculate(operation, a, b);
        write_integer(out, out_type, i, result);
    }
}

// out = `chosen` where the mask is true, and else `other`. An operand of 0 bytes is the bits that follow that number.
KERNEL choose(void* out, i64 bytes, const bool* mask, const void* chosen, i64 chosen_bytes, i64 chosen_bits,
              const void* other, i64 other_bytes, i64 other_bits, i64 rows) {
    FOR_GRID(i, rows) {
        if (mask[i]) write_integer(out, bytes, i, chosen_bytes ? read_integer(chosen, bytes, i) : chosen_bits);
        else write_integer(out, bytes, i, other_bytes ? read_integer(other, bytes, i) : other_bits);
    }
}

// out = every `step`-th element, from the one at `first`.
KERNEL take_strided(void* out, const void* first, i64 bytes, i64 step, i64 rows) {
    FOR_GRID(i, rows) write_integer(out, bytes, i, read_integer(first, bytes, i * step));
}

// out = table[positions - offset]. The elements are copied as integers of their width, whatever their type.
KERNEL take(void* out, const void* table, i64 bytes, const void* positions, i64 position_bytes, i64 offset, i64 rows) {
    FOR_GRID(i, rows) {
        write_integer(out, bytes, i, read_integer(table, bytes, read_integer(positions, position_bytes, i) - offset));
    }
}

// Return how many of the ascending thresholds the value reaches. The binary search takes the same steps for every
// value, so that a warp's threads stay together.
template <class T> __device__ inline i64 count_reached(T value, const T* ascending, i64 size) {
    if (!size) return 0;
    u32 low = 0;
    for (u32 remaining = (u32)size; remaining > 1; remaining -= remaining / 2)
        low += value < ascending[low + remaining / 2] ? 0 : remaining / 2;
    return low + !(value < ascending[low]);
}

// out = how many thresholds each value reaches; for NaN, one more than there are.
// The thresholds are 64 bits wide: integers for integers, and floats for floats.
KERNEL digitize(void* out, i64 out_bytes, const void* values, i64 type, i64 rows, const void* thresholds, i64 size) {
    FOR_GRID(i, rows) {
        i64 code;
        if (type > 0) {
            code = count_reached(read_integer(values, type, i), (const i64*)thresholds, size);
        } else {
            double value = read_float(values, type, i);
            code = value == value ? count_reached(value, (const double*)thresholds, size) : size + 1;
        }
        write_integer(out, out_bytes, i, code);
    }
}

// out = each float's place among slots of equal width, as `Backend.cut_evenly` finds it.
KERNEL cut_evenly(void* out, const void* values, i64 type, i64 rows, double low, double high, double slots_per_unit) {
    FOR_GRID(i, rows) {
        const double value = read_float(values, type, i);
        const double clipped = value < low ? low : value > high ? high : value;
        ((short*)out)[i] = (short)(i64)((clipped - low) * slots_per_unit);
    }
}

// out = the highest bits of a hash of each float, as `Backend.hash_into_slots` finds them.
KERNEL hash_into_slots(void* out, const void* values, i64 type, i64 rows, i64 factor, i64 shift) {
    FOR_GRID(i, rows) {
        const double value = read_float(values, type, i);
        const u64 bits = value == 0 ? 0 : (u64)__double_as_longlong(value);
        ((short*)out)[i] = (short)(bits * (u64)factor >> shift);
    }
}

// starts[i] = whether value i differs from the one before it. The first and the last of its rows + 1 flags are true.
KERNEL mark_runs(bool* starts, const void* values, i64 type, i64 rows) {
    FOR_GRID(i, rows + 1) {
        if (i == 0 || i == rows) starts[i] = true;
        else if (type > 0) starts[i] = read_integer(values, type, i) != read_integer(values, type, i - 1);
        else starts[i] = read_float(values, type, i) != read_float(values, type, i - 1);
    }
}

// In the next three kernels a thread owns a span. There are rows / SPAN + 1 spans, of which the last may be empty.
#define FOR_SPAN(i, span, end) for (i64 i = (span) * SPAN; i < (span) * SPAN + SPAN && i < (end); i++)

// sums = the sum of each span's values.
KERNEL sum_spans(int* sums, const void* values, i64 bytes, i64 rows) {
    FOR_GRID(span, rows / SPAN + 1) {
        int sum = 0;
        FOR_SPAN(i, span, rows) sum += (int)read_integer(values, bytes, i);
        sums[span] = sum;
    }
}

// out[i] = `addend` plus the sum of the values before i, for i up to `rows`. `starts` is that sum for each span.
KERNEL scan_spans(int* out, const void* values, i64 bytes, const int* starts, i64 addend, i64 rows) {
    FOR_GRID(span, rows / SPAN + 1) {
        int sum = starts[span] + (int)addend;
        FOR_SPAN(i, span, rows + 1) {
            out[i] = sum;
            if (i < rows) sum += (int)read_integer(values, bytes, i);
        }
    }
}

// out = the positions at which the mask is true. `starts` says how many such positions come before each span.
KERNEL list_places(i64* out, const bool* mask, const int* starts, i64 rows) {
    FOR_GRID(span, rows / SPAN + 1) {
        int listed = starts[span];
        FOR_SPAN(i, span, rows) if (mask[i]) out[listed++] = i;
    }
}

HARMLESS_RACE __device__ inline void offer_example(int* example, int row) {
    if (*example < 0) *example = row;
}

// examples[key] = any row with that key, where it is still -1. Every such row is as good, so any thread may win.
KERNEL find_examples(int* examples, const void* keys, i64 key_bytes, i64 rows) {
    FOR_GRID(i, rows) offer_example(examples + read_integer(keys, key_bytes, i), (int)i);
}

// Return row i's codes as one number. Each column after the first has four numbers in `further`: its address, its item
// size, its offset, and its number of codes.
__device__ inline i64 read_key(const void* first, i64 bytes, i64 offset, const i64* further, i64 n_further, i64 i) {
    i64 key = read_integer(first, bytes, i) - offset;
    for (const i64* column = further; column < further + 4 * n_further; column += 4) {
        key = key * column[3] + (read_integer((const void*)column[0], column[1], i) - column[2]);
    }
    return key;
}

// keys = each row's codes as one number, as read_key reads them.
KERNEL pack(void* keys, i64 key_bytes, const void* first, i64 bytes, i64 offset, const i64* further, i64 n_further,
            i64 rows) {
    FOR_GRID(i, rows) write_integer(keys, key_bytes, i, read_key(first, bytes, offset, further, n_further, i));
}

// Mix each number into its hash, as `Backend.mix` does. `missing` is the bits that stand for NaN.
KERNEL mix(u64* hashes, const void* values, i64 type, i64 rows, i64 missing, i64 addend, i64 first_factor,
           i64 second_factor) {
    FOR_GRID(i, rows) {
        double value = read_number(values, type, i);
        u64 bits = (u64)__double_as_longlong(value);
        u64 absolute = bits << 1 >> 1;
        u64 number_bits = absolute ? bits : 0;
        u64 mixed = (hashes[i] ^ (absolute > INFINITY_BITS ? (u64)missing : number_bits)) + (u64)addend;
        mixed = (mixed ^ mixed >> 32) * (u64)first_factor;
        mixed = (mixed ^ mixed >> 32) * (u64)second_factor;
        hashes[i] = mixed ^ mixed >> 32;
    }
}

__device__ inline int sampled_slot(i64 key) { return (int)((u32)key * GOLDEN_RATIO / (0x100000000 / SAMPLED_SLOTS)); }

// out[key] += weight, or 1 if weight_bytes is 0. The keys are read as `pack` reads them, and never stored.
// Threads would queue for the addresses of frequent keys, so each block counts in a table of its own: all keys if they
// fit, or else those of a sample of the rows.
KERNEL tally(i64* out, i64 slots, const void* weights, i64 weight_bytes, const void* first, i64 bytes, i64 offset,
             const i64* further, i64 n_further, i64 rows) {
    __shared__ i64 block_sums[PRIVATE_SLOTS];
    const bool all_fit = slots <= PRIVATE_SLOTS;
    // If not all fit: after the sums come the key that holds each slot, plus 1, and how many have asked for the slot.
    i64* holders = block_sums + SAMPLED_SLOTS;
    u32* requests = (u32*)(holders + SAMPLED_SLOTS);
    FOR_BLOCK(slot, all_fit ? (int)slots : 3 * SAMPLED_SLOTS) block_sums[slot] = 0;
    __syncthreads();
    FOR_BLOCK(draw, all_fit || !rows ? 0 : SAMPLED_ROWS) {
        const i64 row = (i64)((u64)(draw * GOLDEN_RATIO >> 8) * rows >> 24);
        const i64 key = read_key(first, bytes, offset, further, n_further, row);
        if (atomicAdd(requests + sampled_slot(key), 1u) == 0) holders[sampled_slot(key)] = key + 1;
    }
    __syncthreads();
    FOR_GRID(i, rows) {
        const i64 key = read_key(first, bytes, offset, further, n_further, i);
        const i64 weight = weight_bytes ? read_integer(weights, weight_bytes, i) : 1;
        const int slot = all_fit ? (int)key : sampled_slot(key);
        if (all_fit || holders[slot] == key + 1) add_shared(block_sums + slot, weight);
        else if (weight) add_global(out + key, weight);
    }
    __syncthreads();
    FOR_BLOCK(slot, all_fit ? (int)slots : SAMPLED_SLOTS) {
        if (block_sums[slot]) add_global(out + (all_fit ? slot : holders[slot] - 1), block_sums[slot]);
    }
}
