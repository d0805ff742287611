// Passes over rows: pack codes into keys, and count keys.

#define PRIVATE_SLOTS 4096

// keys = keys * base + (values - offset). A thread owns a row.
KERNEL add_digit(void* keys, i64 key_bytes, const void* values, i64 value_bytes, i64 offset, i64 base, i64 rows) {
    FOR_GRID(i, rows) {
        i64 key = read_integer(keys, key_bytes, i) * base + (read_integer(values, value_bytes, i) - offset);
        if (key_bytes == 4) ((int*)keys)[i] = (int)key;
        else ((i64*)keys)[i] = key;
    }
}

// out[key] += weight, or 1 if weight_bytes is 0. A thread owns a row.
// Few slots would make all threads queue for the same addresses, so then each block counts in a table of its own.
KERNEL tally(const void* keys, i64 key_bytes, const void* weights, i64 weight_bytes, i64 rows, i64* out, i64 slots) {
    __shared__ i64 own[PRIVATE_SLOTS];
    const int own_slots = slots <= PRIVATE_SLOTS ? (int)slots : 0;
    FOR_BLOCK(slot, own_slots) own[slot] = 0;
    __syncthreads();
    FOR_GRID(i, rows) {
        i64 key = read_integer(keys, key_bytes, i);
        i64 weight = weight_bytes ? read_integer(weights, weight_bytes, i) : 1;
        if (own_slots) add_shared(own + key, weight);
        else if (weight) add_global(out + key, weight);
    }
    __syncthreads();
    FOR_BLOCK(slot, own_slots) if (own[slot]) add_global(out + slot, own[slot]);
}
