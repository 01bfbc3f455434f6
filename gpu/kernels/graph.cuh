// The operations that only graphs have. internal/program defines each, and these give its bits.

// What a reduction or a scatter does with a value x and the result so far, y.
enum Join { kReplace, kAdd, kMultiply, kMaximum, kMinimum, kAddSquare };

__device__ inline Real joined(int join, Real x, Real y) {
  switch (join) {
    case kAdd: return formula::Add(x, y);
    case kMultiply: return formula::Multiply(x, y);
    case kMaximum: return formula::Maximum(x, y);
    case kMinimum: return formula::Minimum(x, y);
    case kAddSquare: return formula::SumSquares(x, y, Real(0));
    default: return formula::Copy(x);
  }
}

// Applies any formula, or none if its number is negative. in may be out. live is as for the product's kernels.
KERNEL void __launch_bounds__(kFinishThreads)
    map_formula(const Real* in, Real* out, int width, const Roster* __restrict__ roster, unsigned* live, int number,
                int reads_y, Real p, Real q) {
  const int parts = ceil_div(width, kFinishNeurons);
  const int items = ceil_div(roster->rows, kTileRows) * parts;
  for (int item = blockIdx.x; item < items; item += gridDim.x) {
    const int tile = item / parts, first = item % parts * kFinishNeurons;
    const size_t start = (size_t(tile) * width + first) * kTileRows;
    const int size = min(kFinishNeurons, width - first) * kTileRows;
    unsigned alive = 0;
#pragma unroll 1
    for (int i = threadIdx.x; i < size; i += kFinishThreads) {
      const Real y = formula::Apply(number, in[start + i], reads_y ? out[start + i] : Real(0), p, q);
      out[start + i] = y;
      alive |= y != 0;
    }
    if (live) mark_live<kWarp>(&live[tile], alive << threadIdx.x % kTileRows);
  }
}

// The other kernels cut each tile into equal groups of neurons. Counted through all tiles, group g
// of a buffer that has n neurons in each begins at g·n·kTileRows.
__device__ inline size_t all_groups(const Roster* roster, int groups) {
  return size_t(ceil_div(roster->rows, kTileRows)) * groups;
}

KERNEL void __launch_bounds__(kTileThreads, 1)
    reduce_groups(const Real* __restrict__ in, Real* __restrict__ out, int groups, int n,
                  const Roster* __restrict__ roster, int join, Real start) {
  auto step = [=](Real x, Real y) { return joined(join, x, y); };
  auto both = [=](Real x, Real y) { return joined(join == kAddSquare ? kAdd : join, x, y); };
  for (size_t g = blockIdx.x; g < all_groups(roster, groups); g += gridDim.x) {
    const Real y = reduce_row(in + g * n * kTileRows, n * kTileRows, start, step, both);
    if (threadIdx.x < kTileRows) out[g * kTileRows + threadIdx.x] = y;
  }
}

constexpr int kTopThreads = 512;
constexpr int kTopSlices = kTopThreads / kTileRows;
constexpr int kTopKept = 4;

struct Candidate {
  Real rank;
  int index;
};

__device__ inline bool precedes(Candidate a, Candidate b) {
  return a.rank > b.rank || (a.rank == b.rank && a.index < b.index);
}

// A block takes one group of a tile, and each thread every kTopSlices-th neuron of one row. A thread keeps its
// few best in registers, and reads its neurons again only once all of those have been chosen.
KERNEL void __launch_bounds__(kTopThreads)
    top_k(const Real* __restrict__ in, Real* __restrict__ out, int groups, int n, const Roster* __restrict__ roster,
          int k) {
  __shared__ Real ranks[kTopThreads];
  __shared__ int indices[kTopThreads];
  const Candidate none{-INFINITY, 0x7fffffff};
  const int row = threadIdx.x % kTileRows;
  for (size_t g = blockIdx.x; g < all_groups(roster, groups); g += gridDim.x) {
    const Real* x = in + g * n * kTileRows + row;
    Candidate kept[kTopKept], chosen{INFINITY, -1};
    int left = 0;
#pragma unroll 1
    for (int place = 0; place < k; place++) {
      if (left == 0) {
        left = kTopKept;
#pragma unroll
        for (int i = 0; i < kTopKept; i++) kept[i] = none;
#pragma unroll 4
        for (int j = threadIdx.x / kTileRows; j < n; j += kTopSlices) {
          const Real value = x[j * kTileRows];
          Candidate c{value == value ? value : Real(INFINITY), j};
          if (!precedes(c, kept[kTopKept - 1]) || !precedes(chosen, c)) continue;
#pragma unroll
          for (int i = 0; i < kTopKept; i++) {
            const Candidate other = kept[i];
            if (precedes(c, other)) kept[i] = c, c = other;
          }
        }
      }
      ranks[threadIdx.x] = kept[0].rank, indices[threadIdx.x] = kept[0].index;
      __syncthreads();
      chosen = none;
#pragma unroll 4
      for (int at = row; at < kTopThreads; at += kTileRows) {
        const Candidate c{ranks[at], indices[at]};
        if (precedes(c, chosen)) chosen = c;
      }
      __syncthreads();  // the candidates may be overwritten
      if (chosen.index == kept[0].index) {
        out[(g * k + place) * kTileRows + row] = chosen.index;
        left--;
#pragma unroll
        for (int i = 1; i < kTopKept; i++) kept[i - 1] = kept[i];
      }
    }
  }
}

// Returns the place among n that an index stands for, or -1.
__device__ inline int place_of(Real index, int n) {
  if (!(index >= -n && index < n)) return -1;
  const int whole = int(index);
  return whole != index ? -1 : whole < 0 ? whole + n : whole;
}

constexpr int kIndexThreads = 128;

// Calls work(item, row) for every row of a tile, and every item below count.
template <typename Work>
__device__ inline void for_rows(size_t count, Work work) {
  const size_t stride = size_t(gridDim.x) * (kIndexThreads / kTileRows);
  for (size_t item = (size_t(blockIdx.x) * kIndexThreads + threadIdx.x) / kTileRows; item < count; item += stride) {
    work(item, threadIdx.x % kTileRows);
  }
}

// Takes or scatters, in the order of the k indices. in has n_in neurons a group, and out has n_out.
KERNEL void __launch_bounds__(kIndexThreads, 1)
    follow_indices(const Real* __restrict__ in, Real* __restrict__ out, int groups, int n_in,
                   const Roster* __restrict__ roster, const Real* __restrict__ index, int n_out, int scatters, int join) {
  const int k = scatters ? n_in : n_out;
  for_rows(all_groups(roster, groups), [&](size_t g, int row) {
    const Real* x = in + g * n_in * kTileRows + row;
    Real* y = out + g * n_out * kTileRows + row;
    int at = 0;
#pragma unroll 1
    for (int j = 0; j < k; j++) {
      at = place_of(index[(g * k + j) * kTileRows + row], scatters ? n_out : n_in);
      if (at < 0) break;
      if (scatters) {
        y[at * kTileRows] = joined(join, x[j * kTileRows], y[at * kTileRows]);
      } else {
        y[j * kTileRows] = x[at * kTileRows];
      }
    }
#pragma unroll 1
    for (int j = 0; at < 0 && j < n_out; j++) y[j * kTileRows] = NAN;
  });
}

constexpr int kLookupSpan = 32;

// A thread sums kLookupSpan columns of the k rows of the table that one row of the batch names. The
// table is compressed lists, in each of which it finds its first column by bisection.
KERNEL void __launch_bounds__(kIndexThreads, 1)
    look_up(const Real* __restrict__ factors, Real* __restrict__ out, int groups, int k,
            const Roster* __restrict__ roster, const Real* __restrict__ index, int columns, int rows,
            const long long* __restrict__ start, const int* __restrict__ column, const Real* __restrict__ weight) {
  __shared__ Real all_sums[kLookupSpan * kIndexThreads];
  Real* sums = all_sums + threadIdx.x;
  const int spans = ceil_div(columns, kLookupSpan);
  for_rows(all_groups(roster, groups) * spans, [&](size_t item, int row) {
    const size_t g = item / spans;
    const int first = item % spans * kLookupSpan, span = min(kLookupSpan, columns - first);
#pragma unroll 1
    for (int j = 0; j < span; j++) sums[j * kIndexThreads] = 0;
    bool valid = true;
#pragma unroll 1
    for (int i = 0; i < k; i++) {
      const Real factor = factors[(g * k + i) * kTileRows + row];
      const int at = place_of(index[(g * k + i) * kTileRows + row], rows);
      valid = at >= 0 && factor * 0 == 0;
      if (!valid) break;
      const int* list = column + start[at];
      const Real* weights = weight + start[at];
      const int length = start[at + 1] - start[at];
      // Columns ascend, so a full list needs no search.
      int e = max(first - (columns - length), 0);
      for (int end = min(first, length); e < end;) {
        const int middle = (e + end) / 2;
        if (list[middle] < first) {
          e = middle + 1;
        } else {
          end = middle;
        }
      }
#pragma unroll 1
      for (; e < length && list[e] < first + span; e++) {
        Real& sum = sums[(list[e] - first) * kIndexThreads];
        sum = formula::AddScaled(weights[e], sum, factor);
      }
    }
#pragma unroll 1
    for (int j = 0; j < span; j++) {
      out[(g * columns + first + j) * kTileRows + row] = valid ? sums[j * kIndexThreads] : Real(NAN);
    }
  });
}
