// A malloc for tests, to be preloaded. Its blocks come filled with addresses in
// Go's heap, as recycled blocks now and then do in any cgo program.
//
// Go code that stores a pointer in such a block, or reads one from it too early,
// shows the garbage collector an address that is most likely free, and the
// program dies at once instead of once a month. Other programs are left alone.

#define _GNU_SOURCE
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>

void* __libc_malloc(size_t);

enum {
  kArenaBytes = 64 << 20,  // Go reserves its heap in aligned arenas of this size
  kFilledBytes = 4096,     // of each block; more would only be slow
};

// Go's first arena, and the part of it that is mapped.
static _Atomic uintptr_t arena, heap_start, heap_end;

// A Go program with cgo maps memory through libc, before it starts any thread.
// It reserves an arena at an address of its choice, and maps it piece by piece.
void* mmap(void* wanted, size_t bytes, int protection, int flags, int file, off_t offset) {
  void* mapped = mmap64(wanted, bytes, protection, flags, file, offset);
  uintptr_t at = (uintptr_t)mapped;
  if (mapped != wanted) return mapped;

  if (!arena && protection == PROT_NONE && at % kArenaBytes == 0 && bytes % kArenaBytes == 0) {
    arena = at;
  } else if (arena && (protection & PROT_WRITE) && at - arena < kArenaBytes) {
    if (!heap_start) heap_start = at;
    if (at + bytes > heap_end) heap_end = at + bytes;
  }
  return mapped;
}

void* malloc(size_t bytes) {
  static _Atomic uint64_t calls;
  uintptr_t* block = __libc_malloc(bytes);
  uintptr_t end = heap_end, start = heap_start;
  if (!block || !end) return block;

  uint64_t random = ++calls * 0x9e3779b97f4a7c15;
  for (size_t i = 0; i < (bytes < kFilledBytes ? bytes : kFilledBytes) / sizeof *block; i++) {
    random = random * 6364136223846793005 + 1;  // Knuth's linear congruential generator
    block[i] = start + (random >> 32) % (end - start) / sizeof *block * sizeof *block;
  }
  return block;
}
