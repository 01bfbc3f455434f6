// The register-tiled kernel, for neurons that share their sources.
//
// A warp computes one panel of neurons for a stripe of four tiles. Each thread
// keeps the whole panel's sums for one vector of rows in registers, so a vector
// is loaded once and used kPanel times. Warps take the panels of one stripe
// before any of the next, so that a source which several panels read is still
// in L2 for the later ones.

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
  long long sources;
};

// Adds kCount sources to a panel's sums, with every load begun before any is used.
template <int kCount>
__device__ inline void accumulate_panel(Vector (&sums)[kPanel], const Vector* __restrict__ lines,
                                        const int* sources, const Vector* weights) {
  Vector x[kCount];
#pragma unroll
  for (int k = 0; k < kCount; k++) x[k] = lines[sources[k] * kLineVectors];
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

// live, if not null, has a mask for each tile, to which live rows are added.
KERNEL void __launch_bounds__(kBlockWarps* kWarp, 3)
    block(const Vector* __restrict__ in, Vector* __restrict__ out, int in_width, int out_width,
          const Roster* __restrict__ roster, unsigned* live, Real lo, Real hi, int panel_count,
          const Panel* __restrict__ panels, const int* __restrict__ sources,
          const Vector* __restrict__ weights) {
  __shared__ int chunk_sources[kBlockWarps][kChunk];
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
      if (lane < count) chunk_sources[warp][lane] = sources[first + lane];
#pragma unroll
      for (int v = 0; v < kPanelVectors; v++) {
        const int i = v * kWarp + lane;
        if (i < count * kPanelVectors) chunk_weights[warp][i] = weights[first * kPanelVectors + i];
      }
      __syncwarp();

      int k = 0;
#pragma unroll 1
      for (; k + kAhead <= count; k += kAhead) {
        accumulate_panel<kAhead>(sums, lines, &chunk_sources[warp][k], &chunk_weights[warp][k * kPanelVectors]);
      }
#pragma unroll 1
      for (; k < count; k++) {
        accumulate_panel<1>(sums, lines, &chunk_sources[warp][k], &chunk_weights[warp][k * kPanelVectors]);
      }
      __syncwarp();
    }

    unsigned alive = 0;
    if (wanted < tiles) {
      Vector* results = out + size_t(tile) * out_width * kLineVectors + vector;
      const Panel slots = panel;
#pragma unroll
      for (int n = 0; n < kPanel; n++) {
        if (slots.neuron[n] < 0) continue;
        const Vector y = activate(sums[n], slots.bias[n], lo, hi);
        results[slots.neuron[n] * kLineVectors] = y;
        alive |= nonzero(y);
      }
    }
    if (live) mark_live<kLineVectors>(&live[tile], alive << vector * kVectorRows);
  }
}
