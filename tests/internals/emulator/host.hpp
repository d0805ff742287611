// Just enough of CUDA to run the kernels with g++. Each CUDA thread is a host thread, and all blocks run at once:
// as on a GPU, nothing orders one block against another, so ThreadSanitizer sees a race between them.
#include <barrier>
#include <bit>
#include <cmath>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define HARMLESS_RACE __attribute__((no_sanitize("thread"), noinline))

struct Block {
    explicit Block(unsigned threads) : barrier(threads) {}
    std::barrier<> barrier;
    std::mutex declaring;
    std::map<int, std::vector<char>> shared;  // by the line that declares it
};

struct Index { unsigned x; };
static thread_local Index threadIdx, blockIdx, blockDim, gridDim;
static thread_local Block* block;

// Takes the place of a __shared__ array. It starts as garbage.
template <class T> T* block_shared(int line, size_t size) {
    std::lock_guard lock(block->declaring);
    return (T*)block->shared.try_emplace(line, size * sizeof(T), 0x4d).first->second.data();
}

inline void __syncthreads() { block->barrier.arrive_and_wait(); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline long long __double2ll_rn(double value) { return std::llrint(value); }
inline long long __double_as_longlong(double value) { return std::bit_cast<long long>(value); }
inline double __longlong_as_double(long long bits) { return std::bit_cast<double>(bits); }
// Relaxed, as on the GPU: an atomic orders nothing, so it hides no missing barrier from ThreadSanitizer.
template <class T> T atomicAdd(T* to, T value) { return __atomic_fetch_add(to, value, __ATOMIC_RELAXED); }

// faults.py rewrites the sources so that this number switches one fault on.
extern "C" { int planted = 0; }
template <class T, class V> T plain_add(T* to, V value) { return std::exchange(*to, *to + value); }
#define PLAIN_IF(fault, atomic, to, value) (fault ? (decltype(atomic(to, value)))plain_add(to, value) : atomic(to, value))

template <class T> T from_word(const unsigned long long& word) {
    static_assert(sizeof(T) == sizeof word, "kernel arguments are 64 bits wide");
    T value;
    std::memcpy(&value, &word, sizeof value);
    return value;
}

template <class... Arguments>
void launch(void (*kernel)(Arguments...), unsigned blocks, unsigned threads, const unsigned long long* words) {
    std::deque<Block> grid;
    for (unsigned b = 0; b < blocks; b++) grid.emplace_back(threads);
    std::vector<std::jthread> running;
    for (unsigned i = 0; i < blocks * threads; i++)
        running.emplace_back([=, mine = &grid[i / threads]] {
            block = mine;
            gridDim.x = blocks;
            blockDim.x = threads;
            blockIdx.x = i / threads;
            threadIdx.x = i % threads;
            [&]<std::size_t... k>(std::index_sequence<k...>) {
                kernel(from_word<Arguments>(words[k])...);
            }(std::index_sequence_for<Arguments...>());
        });
}

#define LAUNCHER(name)                                                                                  \
    extern "C" void launch_##name(unsigned blocks, unsigned threads, const unsigned long long* words) { \
        launch(name, blocks, threads, words);                                                           \
    }
