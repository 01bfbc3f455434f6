// Prints the most float32 multiply-adds a second that OMP_NUM_THREADS threads
// can do, from a loop that touches no memory. Build it with -march=native.
#include <omp.h>
#include <stdio.h>

#ifdef __AVX512F__
enum { LANES = 16 };
#elif defined __AVX__
enum { LANES = 8 };
#else
enum { LANES = 4 };
#endif

// Enough independent chains to hide the latency of a multiply-add.
enum { CHAINS = 12, STEPS = 20 * 1000 * 1000, ROUNDS = 3 };

typedef float vector __attribute__((vector_size(4 * LANES)));

// The compiler must not see through the inputs, or drop the result.
static volatile float half = 0.5f, sink;

static void spin(void) {
  vector factor = (vector){0} + half, sums[CHAINS];
  for (int c = 0; c < CHAINS; c++) sums[c] = factor + (float)c;
  for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 12
    for (int c = 0; c < CHAINS; c++) sums[c] = sums[c] * factor + factor;
  }
  for (int c = 0; c < CHAINS; c++)
    for (int lane = 0; lane < LANES; lane++) sink = sums[c][lane];
}

int main(void) {
  double best = 0;
  for (int round = 0; round < ROUNDS; round++) {
    double start = omp_get_wtime();
#pragma omp parallel
    spin();
    double rate = (double)omp_get_max_threads() * STEPS * CHAINS * LANES / (omp_get_wtime() - start);
    if (rate > best) best = rate;
  }
  printf("{\"multiply_adds_per_second\": %g}\n", best);
  return 0;
}
