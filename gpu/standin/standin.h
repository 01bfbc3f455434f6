// A stand-in for libcuda.so.1, for tests alone. It runs the PTX that package gpu embeds,
// which gpu/internal/ptx2cc has translated to C++. It proves nothing about speed.
//
// It is stricter than a driver where that finds faults: queued work runs as late
// as it may, new memory holds NaNs, and a leak or a divergent barrier ends the
// process. docs/gpu.md lists the environment variables that set it up.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace standin {

constexpr unsigned kWarpSize = 32;
constexpr unsigned kMaxThreads = 1024;

struct Kernel {
  void (*thread)(const uint64_t* arguments);
  std::vector<size_t> parameter_bytes;
  unsigned max_threads;
  size_t static_shared_bytes;
};

struct Translation {
  uint64_t ptx_hash;  // FNV-1a
  std::map<std::string, Kernel> kernels;
};

extern const Translation float_ptx, double_ptx;
// Some builds have kernels with planted damage, which replace those of float_ptx.
extern const Translation damaged_ptx [[gnu::weak]];

struct Launch {
  std::string name;
  const Kernel* kernel;
  unsigned blocks, threads;
  size_t dynamic_shared_bytes;
  std::vector<uint64_t> arguments;  // each in the low bytes
};

// The size of each allocation, by its address.
using Allocations = std::map<uintptr_t, size_t>;

// Runs every thread of a grid, and returns their work: instructions executed, plus bytes loaded
// and stored. Unless memory is null, each access is checked. One grid runs at a time.
uint64_t run_grid(const Launch&, bool reversed, const Allocations* memory);

// Returns memory aligned as a device's is, and filled with NaNs.
void* allocate_poisoned(size_t bytes, size_t alignment = 256);

[[noreturn]] void die(const std::string& why);

}  // namespace standin
