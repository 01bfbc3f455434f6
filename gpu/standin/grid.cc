// Runs a grid with one fiber a CUDA thread. A warp runs as far as it can before
// the next begins, and a lane likewise, so a missing barrier shows as a wrong
// result in the forward order, in the reverse order, or in both.

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "standin.h"

namespace standin {

Index threadIdx, blockIdx, blockDim, gridDim;
void* shared_memory;

namespace {

enum class State { kAtWarpBarrier, kAtBlockBarrier, kDone };

// Fibers switch with the compiler's own setjmp, which makes no system call.
using Registers = void* [5];

struct Fiber {
  Registers registers;
  bool started;
  State state;
  unsigned given, lane_mask, taken;  // for a shuffle
};

Fiber fibers[kMaxThreads];
Registers scheduler;
const std::function<void()>* body;

[[gnu::noipa]] void jump(Registers to) { __builtin_longjmp(to, 1); }

[[gnu::noipa]] void pause(State state) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.state = state;
  if (!__builtin_setjmp(fiber.registers)) jump(scheduler);
}

// A fiber lasts for the whole process, and runs the same thread of every block.
void start(Fiber& fiber) {
  constexpr size_t kStackBytes = 256 << 10;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (context.uc_stack.ss_sp == MAP_FAILED) die("no memory for a thread's stack");
  // Stacks of staggered depth don't all fall in the same sets of the cache.
  context.uc_stack.ss_size = kStackBytes - (&fiber - fibers) % 64 * 320;
  auto loop = [] {
    for (;;) {
      (*body)();
      pause(State::kDone);
    }
  };
  makecontext(&context, loop, 0);
  fiber.started = true;
  setcontext(&context);
}

[[gnu::noipa]] void resume(unsigned thread) {
  threadIdx.x = thread;
  if (__builtin_setjmp(scheduler)) return;
  if (fibers[thread].started) jump(fibers[thread].registers);
  start(fibers[thread]);
}

// Returns the state that count fibers must all be in.
State agreed(const Fiber* first, unsigned count) {
  if (std::any_of(first, first + count, [&](const Fiber& f) { return f.state != first->state; })) {
    die("the threads of block " + std::to_string(blockIdx.x) + " diverged at a barrier or a shuffle");
  }
  return first->state;
}

unsigned nth(unsigned i, unsigned count, bool reversed) { return reversed ? count - 1 - i : i; }

void run_warp(unsigned first, bool reversed) {
  Fiber* lanes = fibers + first;
  for (;;) {
    for (unsigned i = 0; i < kWarpSize; i++) resume(first + nth(i, kWarpSize, reversed));
    if (agreed(lanes, kWarpSize) != State::kAtWarpBarrier) return;
    for (unsigned i = 0; i < kWarpSize; i++) lanes[i].taken = lanes[i ^ lanes[i].lane_mask].given;
  }
}

}  // namespace

void run_grid(const Shape& shape, bool reversed, const std::function<void()>& thread) {
  body = &thread;
  gridDim.x = shape.blocks;
  blockDim.x = shape.threads;
  const unsigned warps = shape.threads / kWarpSize;
  for (unsigned b = 0; b < shape.blocks; b++) {
    blockIdx.x = nth(b, shape.blocks, reversed);
    shared_memory = allocate_poisoned(shape.shared_bytes);
    do {
      for (unsigned w = 0; w < warps; w++) run_warp(nth(w, warps, reversed) * kWarpSize, reversed);
    } while (agreed(fibers, shape.threads) != State::kDone);
    free(shared_memory);
  }
}

void sync_block() { pause(State::kAtBlockBarrier); }

unsigned sync_warp(unsigned value, unsigned lane_mask) {
  Fiber& fiber = fibers[threadIdx.x];
  fiber.given = value;
  fiber.lane_mask = lane_mask;
  pause(State::kAtWarpBarrier);
  return fiber.taken;
}

void* allocate_poisoned(size_t bytes, size_t alignment) {
  void* memory;
  if (posix_memalign(&memory, alignment, bytes) != 0) die("the host is out of memory");
  return memset(memory, 0xff, bytes);
}

void die(const std::string& why) {
  fprintf(stderr, "CUDA stand-in: %s\n", why.c_str());
  _Exit(EXIT_FAILURE);
}

}  // namespace standin
