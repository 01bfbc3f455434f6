// The gather kernels, for any pattern. Every multiply-add needs a load of its
// own, so speed is set by where the loads are served from: gather_staged first
// copies the tile to shared memory, and gather reads a wider one through L1.
// Its warps begin each item together and take their sources in ascending order,
// so that a line which one has fetched is still in L1 for the others.
//
// Edges are stored four at a time, in quads. Neurons come in slices of eight,
// with their quads interleaved, so that a warp's next quads are one cache line.

constexpr int kQuad = 4;
constexpr int kSlice = 8;
constexpr int kGatherThreads = 1024;  // at most

struct Neuron {
  int index;
  int edges;
  unsigned first;  // quad; its others follow kSlice apart
  Real bias;
};

template <typename T>
struct alignas(16) Quad {
  T at[kQuad];
};

// Adds a quad's first count edges. The rest are skipped, and not given weights
// of zero, which would turn an infinite activation into a NaN.
template <int kVectors>
__device__ inline void accumulate_quad(Vector (&sums)[kVectors], const Vector* lines, const int (&vectors)[kVectors],
                                       const Quad<int> sources, const Quad<Real> weights, int count) {
#pragma unroll
  for (int k = 0; k < kQuad; k++) {
    if (k >= count) break;
#pragma unroll
    for (int v = 0; v < kVectors; v++) {
      const Vector x = lines[sources.at[k] * kLineVectors + vectors[v]];
      accumulate(sums[v], weights.at[k], x);
    }
  }
}

// Copies with the whole block. Nothing else runs on the multiprocessor meanwhile,
// so each thread begins several loads before it waits for one.
__device__ inline void stage(Vector* to, const Vector* __restrict__ from, int count) {
  constexpr int kLoads = 8;
  for (int first = threadIdx.x; first < count; first += kLoads * blockDim.x) {
    Vector x[kLoads];
#pragma unroll
    for (int k = 0; k < kLoads; k++) x[k] = from[min(first + k * int(blockDim.x), count - 1)];
#pragma unroll
    for (int k = 0; k < kLoads; k++) {
      if (const int i = first + k * blockDim.x; i < count) to[i] = x[k];
    }
  }
}

template <bool kStaged>
__device__ inline void gather_tiles(const Vector* __restrict__ in, Vector* __restrict__ out, int in_width,
                                    int out_width, const Roster* __restrict__ roster, unsigned* live, Real lo,
                                    Real hi, int neuron_count, const Neuron* __restrict__ neurons,
                                    const Quad<int>* __restrict__ sources, const Quad<Real>* __restrict__ weights) {
  // From shared memory a thread takes two vectors of a line, which halves the
  // loads of edges. Neighbouring neurons start at opposite halves of their
  // lines, so each quarter of a warp still covers all the banks once.
  constexpr int kVectors = kStaged ? 2 : 1;
  constexpr int kLanes = kLineVectors / kVectors;
  int vectors[kVectors];
#pragma unroll
  for (int v = 0; v < kVectors; v++) vectors[v] = (threadIdx.x + v * kLanes) % kLineVectors;

  // A tile's neurons are dealt to `parts` blocks. Each would stage the tile
  // again, so then there are several only if blocks would otherwise be idle.
  const int tiles = ceil_div(roster->rows, kTileRows);
  const int at_once = blockDim.x / kLanes;
  int parts = ceil_div(neuron_count, at_once);
  if (kStaged) parts = min(parts, max(int(gridDim.x) / max(tiles, 1), 1));

  for (int item = blockIdx.x; item < tiles * parts; item += gridDim.x) {
    const int tile = item / parts;
    const Vector* lines = in + size_t(tile) * in_width * kLineVectors;
    Vector* results = out + size_t(tile) * out_width * kLineVectors;
    if (kStaged) {
      extern __shared__ Vector staged[];
      stage(staged, lines, in_width * kLineVectors);
      __syncthreads();  // the tile is whole
      lines = staged;
    }

    unsigned alive = 0;
    for (int n = item % parts * at_once + threadIdx.x / kLanes; n < neuron_count; n += parts * at_once) {
      const Neuron neuron = neurons[n];
      Vector sums[kVectors] = {};
      unsigned quad = neuron.first;
      int left = neuron.edges;
#pragma unroll 2
      for (; left >= kQuad; left -= kQuad, quad += kSlice) {
        accumulate_quad(sums, lines, vectors, sources[quad], weights[quad], kQuad);
      }
      if (left > 0) accumulate_quad(sums, lines, vectors, sources[quad], weights[quad], left);
#pragma unroll
      for (int v = 0; v < kVectors; v++) {
        const Vector y = activate(sums[v], neuron.bias, lo, hi);
        results[neuron.index * kLineVectors + vectors[v]] = y;
        alive |= nonzero(y) << vectors[v] * kVectorRows;
      }
    }
    if (live) mark_live<kWarp>(&live[tile], alive);
    __syncthreads();  // the warps are in step, and a staged tile may be overwritten
  }
}

KERNEL void __launch_bounds__(kGatherThreads, 1)
    gather(const Vector* __restrict__ in, Vector* __restrict__ out, int in_width, int out_width,
           const Roster* __restrict__ roster, unsigned* live, Real lo, Real hi, int neuron_count,
           const Neuron* __restrict__ neurons, const Quad<int>* __restrict__ sources,
           const Quad<Real>* __restrict__ weights) {
  gather_tiles<false>(in, out, in_width, out_width, roster, live, lo, hi, neuron_count, neurons, sources, weights);
}

// Needs a line of dynamic shared memory for each source.
KERNEL void __launch_bounds__(kGatherThreads, 1)
    gather_staged(const Vector* __restrict__ in, Vector* __restrict__ out, int in_width, int out_width,
                  const Roster* __restrict__ roster, unsigned* live, Real lo, Real hi, int neuron_count,
                  const Neuron* __restrict__ neurons, const Quad<int>* __restrict__ sources,
                  const Quad<Real>* __restrict__ weights) {
  gather_tiles<true>(in, out, in_width, out_width, roster, live, lo, hi, neuron_count, neurons, sources, weights);
}
