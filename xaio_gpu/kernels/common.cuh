// Shared by all kernels. NVRTC has no standard headers, so nothing is included.
// Every scalar argument is 64 bits wide, and every kernel works with any grid and block size.

typedef long long i64;
typedef unsigned long long u64;
typedef unsigned int u32;

#define KERNEL extern "C" __global__ void
// Neighbouring threads take neighbouring elements.
#define FOR_GRID(i, n) \
    for (i64 i = (i64)blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += (i64)gridDim.x * blockDim.x)
#define FOR_BLOCK(i, n) for (int i = threadIdx.x; i < (n); i += blockDim.x)

// One element of a signed integer array whose elements have `bytes` bytes. All threads take the same branch.
__device__ inline i64 read_integer(const void* array, i64 bytes, i64 i) {
    if (bytes == 1) return ((const signed char*)array)[i];
    if (bytes == 2) return ((const short*)array)[i];
    if (bytes == 4) return ((const int*)array)[i];
    return ((const i64*)array)[i];
}

__device__ inline void add_global(i64* to, i64 value) { atomicAdd((u64*)to, (u64)value); }

// Shared memory has native atomics for 32 bits only, so add the halves and carry by hand.
__device__ inline void add_shared(i64* to, i64 value) {
    u32 low = (u32)value, high = (u32)((u64)value >> 32);
    if (low) high += (u32)(atomicAdd((u32*)to, low) + low) < low;
    if (high) atomicAdd((u32*)to + 1, high);
}

// V, step for step as `worth` in backends/game.py. With a strength of 0, the prior drops out exactly.
__device__ inline i64 worth(i64 total, i64 count, i64 prior, double scale, double strength, double top) {
    double clipped = prior < 0 ? 0 : (double)prior > top ? top : (double)prior;
    return __double2ll_rn(((double)total * scale + strength * clipped) / ((double)count + strength));
}
