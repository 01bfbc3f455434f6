// What the running thread of a grid sees.
#pragma once

#include "standin.h"

#pragma GCC visibility push(hidden)
namespace standin {

class Checker;

struct Running {
  unsigned thread, threads, block, blocks;
  char* shared_memory;
  // How many barriers the block has passed, and each of its warps.
  unsigned block_barriers, warp_barriers[kMaxThreads / kWarpSize];
  Checker* checker;  // null unless accesses are checked
};
extern Running running;
extern uint64_t work;

void sync_block();
// These wait for all of a warp, which lanes must name. Only the first orders accesses to memory.
void sync_warp(uint32_t lanes);
// Returns the value that each lane gave.
const uint32_t* exchange(uint32_t value, uint32_t lanes);

enum class Space { kGlobal, kShared };
enum class Use { kRead, kReadConstant, kWrite, kAtomic };

// Ends the process if the running thread's access is out of bounds, misaligned, or in a race.
[[gnu::cold]] void check_access(Space, uint64_t address, unsigned bytes, Use);

}  // namespace standin
#pragma GCC visibility pop
