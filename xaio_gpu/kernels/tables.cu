// Look-ups in the tables of packed_tables.py, and the sums and copies of their results. backends/table_operations.py
// has the plain versions. A thread owns a row, unless a kernel says otherwise. `codes` is [input, stride].

#define CELL_OF(table, row) cell_of(starts + 2 * (table), axes, cell_offsets, codes, code_bytes, stride, row)

// Return the position of a row's cell in the table whose entry in `starts` is given.
__device__ inline i64 cell_of(const i64* start, const i64* axes, const int* cell_offsets, const void* codes,
                              i64 code_bytes, i64 stride, i64 row) {
    i64 cell = 0;
#pragma unroll 1
    for (i64 axis = start[0]; axis < start[2]; axis++) {
        cell += cell_offsets[axes[2 * axis + 1] + read_integer(codes, code_bytes, axes[2 * axis] * stride + row)];
    }
    return cell;
}

// out = codes - offset, in another type.
KERNEL copy_codes(void* out, i64 out_bytes, const void* codes, i64 code_bytes, i64 offset, i64 rows) {
    FOR_GRID(i, rows) write_integer(out, out_bytes, i, read_integer(codes, code_bytes, i) - offset);
}

// Add each row's entry in every layer to out[the layer's output, target, row]. The rows start at `first` in `codes`.
KERNEL add_entries(double* out, const i64* starts, const i64* axes, const int* cell_offsets, const i64* layers,
                   const double* entries, const void* codes, i64 code_bytes, i64 stride, i64 tables, i64 targets,
                   i64 n_entries, i64 first, i64 rows) {
    FOR_GRID(i, rows) {
        for (i64 table = 0; table < tables; table++) {
            const i64 cell = CELL_OF(table, first + i);
            for (i64 layer = starts[2 * table + 1]; layer < starts[2 * table + 3]; layer++) {
                double* sums = out + layers[2 * layer] * targets * rows + i;
                const double* entry = entries + layers[2 * layer + 1] + cell;
                EACH(target, targets) sums[target * rows] += entry[target * n_entries];
            }
        }
    }
}

// out = the smallest of each row's entries, or `most` if that is less. Each table has one layer.
KERNEL min_entries(i64* out, const i64* starts, const i64* axes, const int* cell_offsets, const i64* layers,
                   const i64* entries, const void* codes, i64 code_bytes, i64 stride, i64 tables, i64 most) {
    FOR_GRID(i, stride) {
        i64 least = most;
        EACH(table, tables) {
            const i64 entry = entries[layers[2 * table + 1] + CELL_OF(table, i)];
            least = entry < least ? entry : least;
        }
        out[i] = least;
    }
}

// out = the position of each row's cell in one table.
KERNEL find_cells(int* out, const i64* starts, const i64* axes, const int* cell_offsets, const void* codes,
                  i64 code_bytes, i64 stride, i64 table) {
    FOR_GRID(i, stride) out[i] = (int)CELL_OF(table, i);
}

// Compute the terms of `tally_values`, and the keys by which `tally` then adds them up. Counts and weights are read
// only if they are said to be there.
KERNEL weigh_values(int* keys, i64* terms, const double* values, i64 features, i64 targets, const i64* slots,
                    i64 n_slots, const void* codes, i64 code_bytes, i64 stride, const i64* counts, i64 has_counts,
                    const i64* weights, i64 has_weights, double scale, i64 first, i64 rows) {
    FOR_GRID(i, rows) {
        const i64 count = has_counts ? counts[first + i] : 1;
        const double weight = has_weights ? (double)weights[first + i] : 1.0;
        EACH(feature, features) {
            const i64 code = read_integer(codes, code_bytes, slots[2 * feature] * stride + first + i);
            EACH(target, targets) {
                const i64 at = (feature * targets + target) * rows + i;
                const i64 term = __double2ll_rn(values[at] * scale * weight) * count;
                terms[at] = term;
                keys[at] = (int)(2 * (target * n_slots + slots[2 * feature + 1] + code)) + (term < 0);
            }
        }
    }
}

// Store a double as a float32. One that is subnormal there is rounded by hand, since CuPy compiles with -ftz.
__device__ inline void write_float32(void* out, i64 i, double value) {
    const double size = value < 0 ? -value : value;
    if (size >= 0x1p-126) ((float*)out)[i] = (float)value;
    else ((u32*)out)[i] = (u32)__double2ll_rn(size * 0x1p149) + (value < 0 ? 0x80000000u : 0u);
}

// out[row, column] = values[sources[column], row] * factors[column]. A thread owns an element.
KERNEL write_columns(void* out, i64 out_bytes, const double* values, const i64* sources, const double* factors,
                     i64 columns, i64 rows) {
    FOR_GRID(i, rows * columns) {
        const i64 row = i / columns, column = i - row * columns;
        const double value = values[sources[column] * rows + row] * factors[column] + 0.0;
        if (out_bytes == 8) ((double*)out)[i] = value;
        else write_float32(out, i, value);
    }
}

// out[row, column] = table[positions[row], column], copied as integers of their width. A thread owns an element.
KERNEL take_rows(void* out, const void* table, i64 bytes, const void* positions, i64 position_bytes, i64 columns,
                 i64 rows) {
    FOR_GRID(i, rows * columns) {
        const i64 row = i / columns;
        const i64 source = i + (read_integer(positions, position_bytes, row) - row) * columns;
        write_integer(out, bytes, i, read_integer(table, bytes, source));
    }
}
