// The register-tiled kernel, for neurons that share their sources.
//
// A warp computes one panel of neurons for a stripe of four tiles. Each thread
// keeps the whole panel's sums for one vector of rows in registers, so a vector
// is loaded once and used kPanel times. Warps take the panels of one stripe
// before any of the next, so that a source which several panels read is still
// in L2 for the later ones.
//
// Neurons that share only some sources can form a padded panel, which has a
// weight of -0 wherever there is no edge.

constexpr int kPanel = 16;
constexpr int kPanelVectors = kPanel / kVectorRows;
constexpr int kStripeTiles = kWarp / kLineVectors;
constexpr int kBlockWarps = 4;
constexpr int kChunk = kWarp;  // sources whose weights are in shared memory at once
constexpr int kAhead = 8;      // loads that a thread has in flight

struct alignas(16) Panel {
  Real bias[kPanel];
  int neuron[kPanel];  // negative in an idle slot
  long long first;     // in sources, and in weights, which hold kPanel for each
  int sources;
  int padded;
};

// Adds kCount sources to a panel's sums, with every load begun before any is used.
template <int kCount>
__device__ inline void accumulate_panel(Vector (&sums)[kPanel], const Vector* __restrict__ lines,
                                        const unsigned* offsets, const Vector* weights) {
  Vector x[kCount];
#pragma unroll
  for (int k = 0; k < kCount; k++) x[k] = at_offset(lines, offsets[k]);
#pragma unroll
  for (int k = 0; k < kCount; k++) {
#pragma unroll
    for (int v = 0; v < kPanelVectors; v++) {
      const Vector w = weights[k * kPanelVectors + v];
#pragma unroll
      for (int i = 0; i < kVectorRows; i++) accumulate(sums[v * kVectorRows + i], w.at[i], x[k]);
    }
  }
}

__device__ inline bool is_padding(float weight) { return __float_as_int(weight) == 1 << 31; }
__device__ inline bool is_padding(double weight) { return __double_as_longlong(weight) == 1ll << 63; }

__device__ inline bool has_nan(const Vector (&values)[kPanel]) {
  bool found = false;
#pragma unroll
  for (int n = 0; n < kPanel; n++) {
#pragma unroll
    for (int r = 0; r < kVectorRows; r++) found |= values[n].at[r] != values[n].at[r];
  }
  return found;
}

// Computes a padded panel again from its edges alone, since padding turns an infinite
// activation into a NaN. It returns the rows that are live. Only rows that have overflowed come here.
__device__ inline unsigned without_padding(const Panel& panel, const Vector* lines, Vector* results,
                                           const int* sources, const Real* weights, Real lo, Real hi) {
  unsigned alive = 0;
#pragma unroll 1
  for (int n = 0; n < kPanel && panel.neuron[n] >= 0; n++) {
    Vector sum = {};
#pragma unroll 1
    for (long long k = panel.first; k < panel.first + panel.sources; k++) {
      const Real weight = weights[k * kPanel + n];
      if (!is_padding(weight)) accumulate(sum, weight, at_offset(lines, line_offset(sources[k])));
    }
    sum = activate(sum, panel.bias[n], lo, hi);
    at_offset(results, line_offset(panel.neuron[n])) = sum;
    alive |= nonzero(sum);
  }
  return alive;
}

// live, if not null, has a mask for each tile, to which live rows are added.
KERNEL void __launch_bounds__(kBlockWarps* kWarp, 3)
    block(const Vector* __restrict__ in, Vector* __restrict__ out, int in_width, int out_width,
          const Roster* __restrict__ roster, unsigned* live, Real lo, Real hi, int panel_count,
          const Panel* __restrict__ panels, const int* __restrict__ sources,
          const Vector* __restrict__ weights) {
  alignas(16) __shared__ unsigned chunk_offsets[kBlockWarps][kChunk];
  __shared__ Vector chunk_weights[kBlockWarps][kChunk * kPanelVectors];
  const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
  const int vector = lane % kLineVectors;
  const int tiles = ceil_div(roster->rows, kTileRows);
  const int items = ceil_div(tiles, kStripeTiles) * panel_count;

  for (int item = blockIdx.x * kBlockWarps + warp; item < items; item += gridDim.x * kBlockWarps) {
    const Panel& panel = panels[item % panel_count];
    // Lanes past the last tile still help to fetch weights. They repeat that
    // tile, which costs no traffic, and store nothing.
    const int wanted = item / panel_count * kStripeTiles + lane / kLineVectors;
    const int tile = min(wanted, tiles - 1);
    const Vector* lines = in + size_t(tile) * in_width * kLineVectors + vector;

    Vector sums[kPanel] = {};
    long long first = panel.first;
    for (int left = panel.sources; left > 0; left -= kChunk, first += kChunk) {
      const int count = min(left, kChunk);
      if (lane < count) chunk_offsets[warp][lane] = line_offset(sources[first + lane]);
#pragma unroll
      for (int v = 0; v < kPanelVectors; v++) {
        const int i = v * kWarp + lane;
        if (i < count * kPanelVectors) chunk_weights[warp][i] = weights[first * kPanelVectors + i];
      }
      __syncwarp();

      int k = 0;
#pragma unroll 1
      for (; k + kAhead <= count; k += kAhead) {
        accumulate_panel<kAhead>(sums, lines, &chunk_offsets[warp][k], &chunk_weights[warp][k * kPanelVectors]);
      }
#pragma unroll 1
      for (; k < count; k++) {
        accumulate_panel<1>(sums, lines, &chunk_offsets[warp][k], &chunk_weights[warp][k * kPanelVectors]);
      }
      __syncwarp();
    }

    unsigned alive = 0;
    if (wanted < tiles) {
      Vector* results = out + size_t(tile) * out_width * kLineVectors + vector;
      const Panel slots = panel;
#pragma unroll
      for (int n = 0; n < kPanel; n++) {
        sums[n] = activate(sums[n], slots.bias[n], lo, hi);
        if (slots.neuron[n] >= 0) at_offset(results, line_offset(slots.neuron[n])) = sums[n];
      }
      if (slots.padded && has_nan(sums)) {
        alive = without_padding(panel, lines, results, sources, reinterpret_cast<const Real*>(weights), lo, hi);
      } else if (live) {
#pragma unroll
        for (int n = 0; n < kPanel; n++) alive |= slots.neuron[n] >= 0 ? nonzero(sums[n]) : 0;
      }
    }
    if (live) mark_live<kLineVectors>(&live[tile], alive << vector * kVectorRows);
  }
}
