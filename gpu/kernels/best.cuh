// Finding each row's best classes, so that its other activations need not leave the device.

struct alignas(2 * sizeof(Real)) Ranked {
  Real score;
  int neuron;
};

// The order is that of package topk: a NaN is least, and a tie goes to the lower neuron.
__device__ inline bool precedes(const Ranked& a, const Ranked& b) {
  auto less = [](Real x, Real y) { return x < y | (x != x & y == y); };
  return less(b.score, a.score) | (!less(a.score, b.score) & a.neuron < b.neuron);
}

// Writes `top` classes for each row, best first. It makes one pass over the tile for
// each, which finds the first class that comes after the last one found.
KERNEL void __launch_bounds__(kTileThreads)
    best_classes(const Real* __restrict__ values, Ranked* __restrict__ best, int width,
                 const Roster* __restrict__ roster, int top) {
  __shared__ Ranked partials[kTileThreads];
  const int size = width * kTileRows, rows = roster->rows;
  for (int tile = blockIdx.x; tile < ceil_div(rows, kTileRows); tile += gridDim.x) {
    const int row = tile * kTileRows + threadIdx.x % kTileRows;
    Ranked last = {INFINITY, -1};
    for (int place = 0; place < top; place++) {
      Ranked next = {NAN, width};
      visit_own<kInFlight / 2>(values + size_t(tile) * size, size, [&](int i, Real x) {
        const Ranked candidate = {x, i / kTileRows};
        if (precedes(last, candidate) & precedes(candidate, next)) next = candidate;
      });
      partials[threadIdx.x] = next;
      __syncthreads();
#pragma unroll
      for (int p = 0; p < kPartials; p++) {
        if (const Ranked other = partials[p * kTileRows + threadIdx.x % kTileRows]; precedes(other, next)) next = other;
      }
      __syncthreads();  // the partial results may be overwritten
      if (threadIdx.x < kTileRows && row < rows) best[row * top + place] = next;
      last = next;
    }
  }
}
