// Checks each access of one launch: its bounds, its alignment, and whether it is in a race.
//
// Two threads' accesses to a 4-byte word race if at least one changes it, they are not
// both atomic, and no barrier that both threads pass lies between them. Threads of different
// blocks share no barrier. A constant load (ld.global.nc) races with any change in the launch.
#pragma once

#include <cstdlib>
#include <memory>

#include "grid.h"

namespace standin {

class Checker {
 public:
  Checker(const Launch& launch, const Allocations& memory) : launch_(launch), memory_(memory) {}

  void begin_block(size_t shared_bytes) { shared_ = Region(0, shared_bytes); }
  void check(Space, uint64_t address, unsigned bytes, Use);

 private:
  struct Access {
    unsigned thread;  // in the grid, from 1; 0 if there has been no access
    unsigned block_barriers, warp_barriers;
  };

  // Blocks, warps and lanes each run in turn. So of the accesses that no barrier has yet ordered,
  // the first and one by another thread are enough to find a race with any of them.
  struct Accesses {
    Access first, other;
    void add(const Access& now);
  };

  struct Word {
    Access write;
    Accesses reads, atomics;
    bool constant;
  };

  struct Region {
    Region() = default;
    Region(uint64_t start, size_t bytes) : start(start), bytes(bytes), words((Word*)calloc(bytes / 4 + 1, sizeof(Word)), free) {}
    bool holds(uint64_t address, unsigned count) const { return address - start < bytes && count <= bytes - (address - start); }

    uint64_t start = 0;
    size_t bytes = 0;
    std::shared_ptr<Word[]> words;
  };

  static bool unordered(const Access& before, const Access& now);
  Region* global_region(uint64_t address, unsigned bytes);
  [[noreturn]] void fail(Space, Use, const std::string& fault) const;

  const Launch& launch_;
  const Allocations& memory_;
  Region shared_;
  std::vector<Region> touched_;  // of global memory
};

}  // namespace standin
