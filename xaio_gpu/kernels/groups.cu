// Forms a tile's groups, and picks each one's route. backends/tiled.py describes the idea.
// A tile has a member for each of its coalitions and each pattern, and fewer than 2^31 in all.

// out[coalition, pattern] = factors[coalition] * codes[pattern]. A thread owns a member.
KERNEL outer(void* out, i64 out_bytes, const int* factors, const void* codes, i64 code_bytes, i64 patterns, i64 size) {
    FOR_GRID(i, size) {
        u32 coalition = (u32)i / (u32)patterns, pattern = (u32)i - coalition * (u32)patterns;
        write_integer(out, out_bytes, i, factors[coalition] * read_integer(codes, code_bytes, pattern));
    }
}

// out = places % patterns. A thread owns a member.
KERNEL patterns_at(int* out, const i64* places, i64 patterns, i64 size) {
    FOR_GRID(i, size) out[i] = (int)((u32)places[i] % (u32)patterns);
}

HARMLESS_RACE __device__ inline void raise_flag(bool* flag) { *flag = true; }

// Flag each group for the match route if it has up to `match_up_to` members, and else for a cube. With `skip_pure`,
// a group whose members all have the same V(all) gets neither. A thread owns a member, and all write the same value.
KERNEL choose_routes(bool* to_cube, bool* to_match, const int* members, const int* group, i64 n_members,
                     const i64* bounds, const i64* own, i64 skip_pure, i64 match_up_to) {
    FOR_GRID(i, n_members) {
        int g = group[i];
        i64 first = bounds[g];
        bool speaks_up = skip_pure ? own[members[i]] != own[members[first]] : i == first;
        if (speaks_up) raise_flag((bounds[g + 1] - first <= match_up_to ? to_match : to_cube) + g);
    }
}
