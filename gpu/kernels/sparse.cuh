// The product of sparse rows, whose cost follows the entries that are set.
//
// A warp keeps one row's sums for a span of neurons in shared memory, and adds the
// edges of each entry in turn. Entries ascend, so each sum takes its sources in the
// usual order. Weights are finite, so the zeros that it skips would have changed no sum.

constexpr int kSpanNeurons = 4096 / sizeof(Real);
constexpr int kSparseRows = 8;  // in a block, a warp to each

struct alignas(2 * sizeof(Real)) Edge {
  Real weight;
  int neuron;  // within the span
};

// Edges are listed by span and then by source: lists says where each list begins, and
// where the last ends. The rows are as for scatter, and live as for block.
KERNEL void __launch_bounds__(kSparseRows* kWarp)
    sparse_rows(Real* __restrict__ out, int in_width, int out_width, unsigned* live, Real lo, Real hi,
                const unsigned* __restrict__ lists, const Edge* __restrict__ edges, const Real* __restrict__ bias,
                int rows, const long long* __restrict__ start, const int* __restrict__ index,
                const Real* __restrict__ value, Roster* roster) {
  __shared__ Real sums[kSparseRows][kSpanNeurons + kVectorRows];  // padded, to spread a column over the banks
  const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
  const int spans = ceil_div(out_width, kSpanNeurons);
  const int items = ceil_div(rows, kTileRows) * (kTileRows / kSparseRows) * spans;

  for (int item = blockIdx.x; item < items; item += gridDim.x) {
    const int first_row = item / spans * kSparseRows, first_neuron = item % spans * kSpanNeurons;
    const int neurons = min(out_width - first_neuron, kSpanNeurons);
    const unsigned* list_of = lists + size_t(item % spans) * in_width;
    Real* own = sums[warp];
    for (int n = lane; n < neurons; n += kWarp) own[n] = 0;
    __syncwarp();

    long long entry = 0, end = 0;
    if (const int row = first_row + warp; row < rows) entry = start[row], end = start[row + 1];
    for (; entry < end; entry += kWarp) {
      // Each lane looks up one entry, so that the warp waits for those loads only once.
      const int count = min(int(end - entry), kWarp);
      unsigned from = 0, to = 0;
      Real x = 0;
      if (lane < count) {
        if (const unsigned source = index[entry + lane]; source < unsigned(in_width)) {
          from = list_of[source], to = list_of[source + 1], x = value[entry + lane];
        } else {
          atomicOr(&roster->stray, 1);
        }
      }
#pragma unroll 1
      for (int k = 0; k < count; k++) {
        const unsigned first = __shfl_sync(kAllLanes, from, k), past = __shfl_sync(kAllLanes, to, k);
        const Real activation = __shfl_sync(kAllLanes, x, k);
        for (unsigned e = first + lane; e < past; e += kWarp) {
          const Edge edge = edges[e];
          own[edge.neuron] = fma(edge.weight, activation, own[edge.neuron]);
        }
        __syncwarp();
      }
    }
    __syncthreads();  // the sums are whole

    // Neighbouring threads store neighbouring rows of a neuron's line.
    const int r = threadIdx.x % kSparseRows, row = first_row + r;
    unsigned alive = 0;
    for (int n = threadIdx.x / kSparseRows; n < neurons; n += kWarp) {
      const Real y = activate(sums[r][n], bias[first_neuron + n], lo, hi);
      out[row_offset(row, out_width) + (first_neuron + n) * kTileRows] = y;
      alive |= y != 0;
    }
    if (live) mark_live<kWarp>(&live[first_row / kTileRows], alive << row % kTileRows);
    __syncthreads();  // the sums may be overwritten
  }
}
