// The operations other than products. Each is a pass over the activations,
// so the product's kernels are the same for every network.
//
// The formulas round after each operation, so the compiler must not fuse a
// product with a sum by itself.

// These shift the lowest bits of x into the exponent field.
__device__ inline float pow2(float x) { return __uint_as_float(__float_as_uint(x) << 23); }
__device__ inline double pow2(double x) { return __longlong_as_double((__double_as_longlong(x) & 0xfffull) << 52); }

#include "formulas.cuh"

constexpr int kFinishThreads = 256;
constexpr int kFinishNeurons = 128;  // that a block takes at a time

enum Softmax { kProbabilities = 1, kLogProbabilities };

// Applies an activation in place, unless that is 0, and then adds what entered a
// residual block, unless that is null. live is as for the product's kernels.
KERNEL void __launch_bounds__(kFinishThreads)
    finish(Vector* __restrict__ values, const Vector* __restrict__ entered, int width,
           const Roster* __restrict__ roster, unsigned* live, int activation, Real slope, Real cap) {
  const int parts = ceil_div(width, kFinishNeurons);
  const int items = ceil_div(roster->rows, kTileRows) * parts;
  const int vector = threadIdx.x % kLineVectors;

  for (int item = blockIdx.x; item < items; item += gridDim.x) {
    const int tile = item / parts, first = item % parts * kFinishNeurons;
    const int end = min(first + kFinishNeurons, width);
    unsigned alive = 0;
#pragma unroll 1
    for (int n = first + threadIdx.x / kLineVectors; n < end; n += kFinishThreads / kLineVectors) {
      const size_t at = (size_t(tile) * width + n) * kLineVectors + vector;
      Vector y = values[at];
#pragma unroll
      for (int r = 0; r < kVectorRows; r++) y.at[r] = formula::Activate(activation, y.at[r], slope, cap);
      if (entered) {
        const Vector x = entered[at];
#pragma unroll
        for (int r = 0; r < kVectorRows; r++) y.at[r] = formula::Add(x.at[r], y.at[r]);
      }
      values[at] = y;
      alive |= nonzero(y);
    }
    if (live) mark_live<kWarp>(&live[tile], alive << vector * kVectorRows);
  }
}

// The kernels that sum over rows give a tile to a block. Each thread has one of the
// partial results of one row, and so every kTileThreads-th number of the tile.
constexpr int kPartials = 4;
constexpr int kTileThreads = kPartials * kTileRows;

constexpr int kInFlight = 16;  // loads of a thread, since a block has few threads to hide their latency

// Calls visit(i, tile[i]) for each of this thread's numbers in turn, which visit may overwrite.
template <int kLoads = kInFlight, typename Visit>
__device__ inline void visit_own(const Real* tile, int size, Visit visit) {
  int i = threadIdx.x;
#pragma unroll 1
  for (; i + (kLoads - 1) * kTileThreads < size; i += kLoads * kTileThreads) {
    Real x[kLoads];
#pragma unroll
    for (int k = 0; k < kLoads; k++) x[k] = tile[i + k * kTileThreads];
#pragma unroll
    for (int k = 0; k < kLoads; k++) visit(i + k * kTileThreads, x[k]);
  }
#pragma unroll 1
  for (; i < size; i += kTileThreads) visit(i, tile[i]);
}

// Returns the result for this thread's row. The whole block calls it.
template <typename Step, typename Join>
__device__ inline Real reduce_row(const Real* tile, int size, Real start, Step step, Join join) {
  __shared__ Real partials[kTileThreads];
  Real y = start;
  visit_own(tile, size, [&](int, Real x) { y = step(x, y); });
  partials[threadIdx.x] = y;
  __syncthreads();
  const Real* row = partials + threadIdx.x % kTileRows;
  y = join(join(row[3 * kTileRows], row[kTileRows]), join(row[2 * kTileRows], row[0]));
  __syncthreads();  // the partial results may be overwritten
  return y;
}

KERNEL void __launch_bounds__(kTileThreads)
    layer_norm(const Real* __restrict__ in, Real* __restrict__ out, int width, const Roster* __restrict__ roster,
               Real epsilon) {
  const int size = width * kTileRows;
  auto sum = [](Real x, Real y) { return formula::Sum(x, y); };
  for (int tile = blockIdx.x; tile < ceil_div(roster->rows, kTileRows); tile += gridDim.x) {
    const Real* from = in + size_t(tile) * size;
    Real* to = out + size_t(tile) * size;
    const Real mean = reduce_row(from, size, 0, sum, sum) / width;
    auto sum_squares = [=](Real x, Real y) { return formula::SumSquares(x, y, mean); };
    const Real squares = reduce_row(from, size, 0, sum_squares, sum);
    const Real scale = 1 / sqrt(squares / width + epsilon) + squares * 0;  // a NaN if they overflowed
    visit_own(from, size, [&](int i, Real x) { to[i] = formula::Standardize(x, mean, scale); });
  }
}

// Works in place.
KERNEL void __launch_bounds__(kTileThreads)
    softmax(Real* values, int width, const Roster* __restrict__ roster, unsigned* live, int kind) {
  const int size = width * kTileRows;
  auto sum = [](Real x, Real y) { return formula::Sum(x, y); };
  auto greater = [](Real x, Real y) { return formula::Greatest(x, y); };
  for (int tile = blockIdx.x; tile < ceil_div(roster->rows, kTileRows); tile += gridDim.x) {
    Real* x = values + size_t(tile) * size;
    const Real greatest = reduce_row(x, size, -INFINITY, greater, greater);
    auto sum_exp = [=](Real x, Real y) { return formula::SumExp(x, y, greatest); };
    const Real total = reduce_row(x, size, 0, sum_exp, sum), log_total = formula::Log(total);
    unsigned alive = 0;
    auto store = [&](int i, Real y) { x[i] = y, alive |= y != 0; };
    if (kind == kProbabilities) {
      visit_own(x, size, [&](int i, Real z) { store(i, formula::Softmax(z, greatest, total)); });
    } else {
      visit_own(x, size, [&](int i, Real z) { store(i, formula::LogSoftmax(z, greatest, log_total)); });
    }
    if (live) mark_live<kWarp>(&live[tile], alive << threadIdx.x % kTileRows);
  }
}
