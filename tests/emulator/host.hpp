// Just enough of CUDA to run the kernels with g++: one host thread per CUDA thread, and the blocks in turn.
#include <barrier>
#include <cmath>
#include <cstring>
#include <thread>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __shared__ static

struct Index { unsigned x; };
static thread_local Index threadIdx, blockIdx;
static Index blockDim, gridDim;
static std::barrier<>* block_barrier;

inline void __syncthreads() { block_barrier->arrive_and_wait(); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline long long __double2ll_rn(double value) { return std::llrint(value); }
// Relaxed, as on the GPU: an atomic orders nothing, so it hides no missing barrier from ThreadSanitizer.
template <class T> T atomicAdd(T* to, T value) { return __atomic_fetch_add(to, value, __ATOMIC_RELAXED); }

template <class T> T from_word(const unsigned long long& word) {
    static_assert(sizeof(T) == sizeof word, "kernel arguments are 64 bits wide");
    T value;
    std::memcpy(&value, &word, sizeof value);
    return value;
}

template <class... Arguments>
void launch(void (*kernel)(Arguments...), unsigned blocks, unsigned threads, const unsigned long long* words) {
    std::barrier<> barrier(threads);
    block_barrier = &barrier;
    gridDim.x = blocks;
    blockDim.x = threads;
    std::vector<std::jthread> running;
    for (unsigned thread = 0; thread < threads; thread++)
        running.emplace_back([=] {
            threadIdx.x = thread;
            for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
                [&]<std::size_t... i>(std::index_sequence<i...>) {
                    kernel(from_word<Arguments>(words[i])...);
                }(std::index_sequence_for<Arguments...>());
                __syncthreads();
            }
        });
}

#define LAUNCHER(name)                                                                                  \
    extern "C" void launch_##name(unsigned blocks, unsigned threads, const unsigned long long* words) { \
        launch(name, blocks, threads, words);                                                           \
    }
