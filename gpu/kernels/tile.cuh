// How activations lie in device memory, and what the layer kernels share.
//
// A tile is as many rows as fill a cache line: 32 of float, or 16 of double.
// Activations are held as [tile][neuron][row], so each neuron has one line of
// each tile, and a thread moves a 16-byte vector of rows at a time.

#define KERNEL extern "C" __global__

using Real = REAL;

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffff;
constexpr int kLineVectors = 8;
constexpr int kVectorRows = 16 / sizeof(Real);
constexpr int kTileRows = kLineVectors * kVectorRows;

struct alignas(16) Vector {
  Real at[kVectorRows];
};

// A roster says which rows the tiles hold. Places past `rows` in the last tile
// are computed like any other, and then ignored.
struct Roster {
  int rows;
  int moves;     // how many rows the pack in progress moves
  int stray;     // not zero if the input had an index out of range
  int origin[];  // each row's place in the input; mark_overflow may set the sign bit
};

__device__ inline int ceil_div(int a, int b) { return (a + b - 1) / b; }

// Returns where a row's first activation is. The rest follow kTileRows apart.
__device__ inline size_t row_offset(int row, int width) {
  return size_t(row / kTileRows) * width * kTileRows + row % kTileRows;
}

// A tile has at most 4 GiB, so an offset within it takes 32 bits.
__device__ inline unsigned line_offset(unsigned neuron) { return neuron * unsigned(kLineVectors * sizeof(Vector)); }

__device__ inline const Vector& at_offset(const Vector* lines, unsigned bytes) {
  return *reinterpret_cast<const Vector*>(reinterpret_cast<const char*>(lines) + bytes);
}

__device__ inline Vector& at_offset(Vector* lines, unsigned bytes) {
  return *reinterpret_cast<Vector*>(reinterpret_cast<char*>(lines) + bytes);
}

__device__ inline void accumulate(Vector& sum, Real weight, const Vector& x) {
#pragma unroll
  for (int r = 0; r < kVectorRows; r++) sum.at[r] = fma(weight, x.at[r], sum.at[r]);
}

// Adds the bias and clamps. It compares, since min and max would lose a NaN.
__device__ inline Real activate(Real sum, Real bias, Real lo, Real hi) {
  Real x = sum + bias;
  if (x < lo) x = lo;
  if (x > hi) x = hi;
  return x;
}

__device__ inline Vector activate(Vector sum, Real bias, Real lo, Real hi) {
#pragma unroll
  for (int r = 0; r < kVectorRows; r++) sum.at[r] = activate(sum.at[r], bias, lo, hi);
  return sum;
}

// Returns a bit for each row of the vector that is not zero.
__device__ inline unsigned nonzero(const Vector& x) {
  unsigned bits = 0;
#pragma unroll
  for (int r = 0; r < kVectorRows; r++) bits |= unsigned(x.at[r] != 0) << r;
  return bits;
}

// Adds rows to a tile's mask of live rows. The whole warp calls it, and each
// run of kLanes lanes names one tile.
template <int kLanes>
__device__ inline void mark_live(unsigned* mask, unsigned rows) {
#pragma unroll
  for (int step = kLanes / 2; step > 0; step /= 2) rows |= __shfl_xor_sync(kAllLanes, rows, step);
  if (threadIdx.x % kLanes == 0 && rows != 0) atomicOr(mask, rows);
}
