#include "checker.h"

namespace standin {

void check_access(Space space, uint64_t address, unsigned bytes, Use use) { running.checker->check(space, address, bytes, use); }

bool Checker::unordered(const Access& before, const Access& now) {
  if (before.thread == 0 || before.thread == now.thread) return false;
  const unsigned a = before.thread - 1, b = now.thread - 1;
  if (a / kMaxThreads != b / kMaxThreads) return true;
  if (before.block_barriers != now.block_barriers) return false;
  return a / kWarpSize != b / kWarpSize || before.warp_barriers == now.warp_barriers;
}

void Checker::Accesses::add(const Access& now) { (unordered(first, now) ? other : first) = now; }

Checker::Region* Checker::global_region(uint64_t address, unsigned bytes) {
  for (Region& region : touched_) {
    if (region.holds(address, bytes)) return &region;
  }
  auto found = memory_.upper_bound(address);
  if (found == memory_.begin()) return nullptr;
  --found;
  return &touched_.emplace_back(found->first, found->second);
}

void Checker::check(Space space, uint64_t address, unsigned bytes, Use use) {
  const Region* region = space == Space::kShared ? &shared_ : global_region(address, bytes);
  if (!region || !region->holds(address, bytes)) fail(space, use, "is out of bounds");
  if (address & (bytes - 1)) fail(space, use, "is misaligned");

  const Access now{running.block * kMaxThreads + running.thread + 1, running.block_barriers, running.warp_barriers[running.thread / kWarpSize]};
  auto follows = [&](const Access& before) {
    if (!unordered(before, now)) return;
    const unsigned other = before.thread - 1;
    fail(space, use, "races with thread " + std::to_string(other % kMaxThreads) + " of block " + std::to_string(other / kMaxThreads));
  };
  const bool changes = use == Use::kWrite || use == Use::kAtomic;
  Word* const first = &region->words[(address - region->start) / 4];
  for (Word* word = first; word < first + (bytes + 3) / 4; word++) {
    if (use == Use::kReadConstant) word->constant = true;
    if (word->constant && (changes || word->write.thread || word->atomics.first.thread)) {
      fail(space, use, "races: the launch both changes the word and loads it as a constant");
    }
    if (use == Use::kReadConstant) continue;
    follows(word->write);
    if (changes) follows(word->reads.first), follows(word->reads.other);
    if (use != Use::kAtomic) follows(word->atomics.first), follows(word->atomics.other);

    if (use == Use::kWrite) {
      word->write = now;
    } else {
      (use == Use::kAtomic ? word->atomics : word->reads).add(now);
    }
  }
}

void Checker::fail(Space space, Use use, const std::string& fault) const {
  const char* what = use == Use::kWrite ? "a store to " : use == Use::kAtomic ? "an atomic on " : "a load from ";
  die("in " + launch_.name + ", " + what + (space == Space::kShared ? "shared" : "global") + " memory by thread " +
      std::to_string(running.thread) + " of block " + std::to_string(running.block) + " " + fault);
}

}  // namespace standin
