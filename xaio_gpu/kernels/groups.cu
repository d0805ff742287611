// The kernels that form a tile's groups, and pick each one's route. backends/tiled.py describes tiles.
// A tile has a member for each of its coalitions and each pattern, and fewer than 2^31 in all.

// out[coalition, pattern] = factors[coalition] * codes[pattern]. A thread owns a member.
KERNEL outer(void* out, i64 out_bytes, const int* factors, const void* codes, i64 code_bytes, i64 patterns, i64 size) {
    FOR_GRID(i, size) {
        u32 coalition = (u32)i / (u32)patterns, pattern = (u32)i - coalition * (u32)patterns;
        write_integer(out, out_bytes, i, factors[coalition] * read_integer(codes, code_bytes, pattern));
    }
}

// keys[coalition, pattern] = the coalition's number, then as digits the codes of the outer features that it takes.
// A thread owns a member.
KERNEL pack_outer(void* keys, i64 key_bytes, i64 size, const int* coalitions, const i64* levels, i64 inner, i64 width,
                  const void* codes, i64 code_bytes, i64 patterns) {
    FOR_GRID(i, size) {
        u32 coalition = (u32)i / (u32)patterns, pattern = (u32)i - coalition * (u32)patterns;
        i64 key = coalition;
        for (i64 j = width - 1; j >= inner; j--) {
            key *= levels[j];
            if (coalitions[coalition] >> j & 1) key += read_integer(codes, code_bytes, j * patterns + pattern);
        }
        write_integer(keys, key_bytes, i, key);
    }
}

// out = coalitions[positions / patterns]. A thread owns a group.
KERNEL taken_at(int* out, const i64* positions, const int* coalitions, i64 patterns, i64 size) {
    FOR_GRID(i, size) out[i] = coalitions[(u32)positions[i] / (u32)patterns];
}

// out = positions % patterns. A thread owns a member.
KERNEL patterns_at(int* out, const i64* positions, i64 patterns, i64 size) {
    FOR_GRID(i, size) out[i] = (int)((u32)positions[i] % (u32)patterns);
}

HARMLESS_RACE __device__ inline void raise_flag(bool* flag) { *flag = true; }

// Flag each group in routes[route, group], by its size: for a match, a cube in a block, or a cube in device memory.
// A pure group, whose members all have the same V(all), gets no flag.
// A thread owns a member. Threads race to set a flag, but all write the same value.
KERNEL choose_routes(bool* routes, i64 groups, const int* members, const int* group, i64 n_members, const i64* bounds,
                     const i64* full_worth, i64 match_up_to, i64 in_block_up_to) {
    FOR_GRID(i, n_members) {
        const int g = group[i];
        const i64 first = bounds[g], size = bounds[g + 1] - first;
        const int route = size <= match_up_to ? 0 : size <= in_block_up_to ? 1 : 2;
        if (full_worth[members[i]] != full_worth[members[first]]) raise_flag(routes + route * groups + g);
    }
}
