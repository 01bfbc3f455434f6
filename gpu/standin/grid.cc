// Runs a grid with one fiber a CUDA thread. A warp runs as far as it can before
// the next begins, and a lane likewise, so a missing barrier shows as a wrong
// result in the forward order, in the reverse order, or in both.

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "checker.h"

namespace standin {

Running running;
uint64_t work;

namespace {

enum class State { kAtExchange, kAtWarpBarrier, kAtBlockBarrier, kDone };

// Fibers switch with the compiler's own setjmp, which makes no system call.
using Registers = void* [5];

struct Fiber {
  Registers registers;
  bool started;
  State state;
  uint32_t given;  // to an exchange
};

Fiber fibers[kMaxThreads];
Registers scheduler;
const Launch* launched;
uint32_t exchanged[kWarpSize];  // by the running warp

[[gnu::noipa]] void jump(Registers to) { __builtin_longjmp(to, 1); }

[[gnu::noipa]] void pause(State state) {
  Fiber& fiber = fibers[running.thread];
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
      launched->kernel->thread(launched->arguments.data());
      pause(State::kDone);
    }
  };
  makecontext(&context, loop, 0);
  fiber.started = true;
  setcontext(&context);
}

[[gnu::noipa]] void resume(unsigned thread) {
  running.thread = thread;
  if (__builtin_setjmp(scheduler)) return;
  if (fibers[thread].started) jump(fibers[thread].registers);
  start(fibers[thread]);
}

// Returns the state that count fibers must all be in.
State agreed(const Fiber* first, unsigned count) {
  if (std::any_of(first, first + count, [&](const Fiber& f) { return f.state != first->state; })) {
    die("the threads of block " + std::to_string(running.block) + " of " + launched->name + " diverged at a barrier or a shuffle");
  }
  return first->state;
}

unsigned nth(unsigned i, unsigned count, bool reversed) { return reversed ? count - 1 - i : i; }

void run_warp(unsigned first, bool reversed) {
  Fiber* lanes = fibers + first;
  for (;;) {
    for (unsigned i = 0; i < kWarpSize; i++) resume(first + nth(i, kWarpSize, reversed));
    switch (agreed(lanes, kWarpSize)) {
      case State::kAtExchange:
        for (unsigned i = 0; i < kWarpSize; i++) exchanged[i] = lanes[i].given;
        break;
      case State::kAtWarpBarrier: running.warp_barriers[first / kWarpSize]++; break;
      default: return;
    }
  }
}

void pause_warp(State state, uint32_t lanes) {
  if (lanes != ~0u) die("only whole warps can shuffle, vote or wait");
  pause(state);
}

}  // namespace

uint64_t run_grid(const Launch& launch, bool reversed, const Allocations* memory) {
  std::optional<Checker> checker;
  launched = &launch;
  running = {.threads = launch.threads, .blocks = launch.blocks, .checker = memory ? &checker.emplace(launch, *memory) : nullptr};
  work = 0;
  const unsigned warps = launch.threads / kWarpSize;
  const size_t shared_bytes = launch.kernel->static_shared_bytes + launch.dynamic_shared_bytes;
  for (unsigned b = 0; b < launch.blocks; b++) {
    running.block = nth(b, launch.blocks, reversed);
    running.shared_memory = static_cast<char*>(allocate_poisoned(shared_bytes));
    if (checker) checker->begin_block(shared_bytes);
    do {
      for (unsigned w = 0; w < warps; w++) run_warp(nth(w, warps, reversed) * kWarpSize, reversed);
      running.block_barriers++;
    } while (agreed(fibers, launch.threads) != State::kDone);
    free(running.shared_memory);
  }
  return work;
}

void sync_block() { pause(State::kAtBlockBarrier); }

void sync_warp(uint32_t lanes) { pause_warp(State::kAtWarpBarrier, lanes); }

const uint32_t* exchange(uint32_t value, uint32_t lanes) {
  fibers[running.thread].given = value;
  pause_warp(State::kAtExchange, lanes);
  return exchanged;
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
