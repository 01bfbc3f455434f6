// A stand-in for libcuda.so.1, for tests alone. It runs the kernels' source on
// the CPU, so it proves nothing about the PTX or about speed.
//
// It is stricter than a driver where that finds faults: queued work runs as late
// as it may, new memory holds NaNs, and a leak or a divergent barrier ends the
// process. docs/gpu.md lists the environment variables that set it up.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>

namespace standin {

constexpr unsigned kWarpSize = 32;
constexpr unsigned kMaxThreads = 1024;

struct Shape {
  unsigned blocks, threads;
  size_t shared_bytes;
};

// A kernel copies its arguments, and returns what each of its threads runs.
using Kernel = std::function<std::function<void()>(void** arguments)>;
using Kernels = std::map<std::string, Kernel>;

const Kernels& float_kernels();
const Kernels& double_kernels();

// Runs every thread of a grid. One grid runs at a time.
void run_grid(const Shape& shape, bool reversed, const std::function<void()>& thread);

// Returns memory aligned as a device's is, and filled with NaNs.
void* allocate_poisoned(size_t bytes, size_t alignment = 256);

[[noreturn]] void die(const std::string& why);

// What a running thread sees.
struct Index {
  unsigned x;
};
extern Index threadIdx, blockIdx, blockDim, gridDim;
extern void* shared_memory;
void sync_block();
// Waits for the whole warp, and returns the value that lane ^ lane_mask gave.
unsigned sync_warp(unsigned value, unsigned lane_mask);

}  // namespace standin
