// Prints the most float32 multiply-adds a second that OMP_NUM_THREADS threads
// can do, from a loop that touches no memory, and the most that one thread can.
// Build it with -march=native, and run it with OMP_PLACES=cores and OMP_PROC_BIND=spread.
//
// Whatever else the machine does can only slow a round. So there are many short
// ones, of which the best counts.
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
enum { CHAINS = 12, STEPS = 500 * 1000, ROUNDS = 200 };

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

static double rate(int threads) {
  double start = omp_get_wtime();
#pragma omp parallel num_threads(threads)
  spin();
  return (double)threads * STEPS * CHAINS * LANES / (omp_get_wtime() - start);
}

static double best_rate(int threads, int rounds) {
  double best = 0;
  for (int round = 0; round < rounds; round++) {
    double r = rate(threads);
    if (r > best) best = r;
  }
  return best;
}

int main(void) {
  double all = best_rate(omp_get_max_threads(), ROUNDS), one = best_rate(1, ROUNDS / 4);
  printf("{\"multiply_adds_per_second\": %g, \"one_thread_multiply_adds_per_second\": %g}\n", all, one);
  return 0;
}
