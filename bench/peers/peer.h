// What every inference peer needs: a clock, memory, and a way to fail.
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static inline void fail(const char *what) {
  fprintf(stderr, "failed: %s\n", what);
  exit(1);
}

static inline double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + 1e-9 * t.tv_nsec;
}

static inline void *resize(void *array, size_t bytes) {
  if (!(array = realloc(array, bytes))) fail("realloc");
  return array;
}

static inline float *zeros(size_t n) {
  size_t bytes = (n * sizeof(float) + 63) / 64 * 64;
  float *array = aligned_alloc(64, bytes);
  if (!array) fail("aligned_alloc");
  return memset(array, 0, bytes);
}
