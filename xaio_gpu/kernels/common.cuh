// The types, macros and helpers that all kernels share.
// NVRTC has no standard headers, so nothing is included.
// Every scalar argument is 64 bits wide, and every kernel works with any grid and block size.

typedef long long i64;
typedef unsigned long long u64;
typedef unsigned int u32;

#define KERNEL extern "C" __global__ void
// Neighbouring threads take neighbouring elements.
#define FOR_GRID(i, n) \
    for (i64 i = (i64)blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += (i64)gridDim.x * blockDim.x)
#define FOR_BLOCK(i, n) for (int i = threadIdx.x; i < (n); i += blockDim.x)
// A short loop of one thread. Unrolling it would only make the kernel slower to compile.
#define EACH(i, n) _Pragma("unroll 1") for (i64 i = 0; i < (n); i++)

// Marks a function in which threads race on purpose. The tests' build defines it, to tell the thread sanitizer.
#ifndef HARMLESS_RACE
#define HARMLESS_RACE
#endif

// An array's type is an argument, so that one compilation serves every table. All threads take the same branch.
// A `type` is the size in bytes of a signed integer, or minus the size of a float. A bool is an integer of one byte.
#define FLOAT32 (-4)
#define FLOAT64 (-8)

__device__ inline i64 read_integer(const void* array, i64 bytes, i64 i) {
    if (bytes == 1) return ((const signed char*)array)[i];
    if (bytes == 2) return ((const short*)array)[i];
    if (bytes == 4) return ((const int*)array)[i];
    return ((const i64*)array)[i];
}

__device__ inline void write_integer(void* array, i64 bytes, i64 i, i64 value) {
    if (bytes == 1) ((signed char*)array)[i] = (signed char)value;
    else if (bytes == 2) ((short*)array)[i] = (short)value;
    else if (bytes == 4) ((int*)array)[i] = (int)value;
    else ((i64*)array)[i] = value;
}

__device__ inline double read_float(const void* array, i64 type, i64 i) {
    return type == FLOAT32 ? (double)((const float*)array)[i] : ((const double*)array)[i];
}

__device__ inline void add_global(i64* to, i64 value) { atomicAdd((u64*)to, (u64)value); }

// Shared memory has native atomics for 32 bits only, so add the halves and carry by hand.
__device__ inline void add_shared(i64* to, i64 value) {
    u32 low = (u32)value, high = (u32)((u64)value >> 32);
    if (low) high += (u32)(atomicAdd((u32*)to, low) + low) < low;
    if (high) atomicAdd((u32*)to + 1, high);
}

// Return a cohort's integer worth V, by the same float operations as `worth` in backends/game.py.
__device__ inline i64 worth(i64 total, i64 count, double scale) {
    return __double2ll_rn((double)total * scale / (double)count);
}
