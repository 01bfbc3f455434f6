// Turning the host's rows into tiles, and back.

constexpr int kRowThreads = 256;

// Starts a roster of rows in their own order, none yet marked live.
KERNEL void __launch_bounds__(kRowThreads) enrol(Roster* roster, unsigned* live, int rows) {
  for (int row = blockIdx.x * kRowThreads + threadIdx.x; row < rows; row += gridDim.x * kRowThreads) {
    roster->origin[row] = row;
    if (row % kTileRows == 0) live[row / kTileRows] = 0;
    if (row == 0) roster->rows = rows, roster->stray = 0;
  }
}

// Writes CSR rows into tiles that are all zero, a warp to a row. The host has checked
// start in a copy of its own, but the indices may have changed since it checked them.
KERNEL void __launch_bounds__(kRowThreads)
    scatter(Real* __restrict__ tiles, int width, int rows, const long long* __restrict__ start,
            const int* __restrict__ index, const Real* __restrict__ value, Roster* roster) {
  constexpr int kWarps = kRowThreads / kWarp;
  for (int row = blockIdx.x * kWarps + threadIdx.x / kWarp; row < rows; row += gridDim.x * kWarps) {
    Real* to = tiles + row_offset(row, width);
    for (long long e = start[row] + threadIdx.x % kWarp; e < start[row + 1]; e += kWarp) {
      const unsigned neuron = index[e];
      if (neuron < unsigned(width)) {
        to[neuron * kTileRows] = value[e];
      } else {
        atomicOr(&roster->stray, 1);
      }
    }
  }
}

// Copies rows from tiles into other tiles, to follow the first `after` rows of those.
KERNEL void __launch_bounds__(kRowThreads)
    append_rows(const Real* __restrict__ from, Real* __restrict__ to, int width, int rows, int after) {
  constexpr int kLines = kRowThreads / kTileRows;  // that a block copies at once
  const int lines = ceil_div(rows, kTileRows) * width;
  for (int line = blockIdx.x * kLines + threadIdx.x / kTileRows; line < lines; line += gridDim.x * kLines) {
    const int row = line / width * kTileRows + threadIdx.x % kTileRows, neuron = line % width;
    if (row < rows) to[row_offset(after + row, width) + neuron * kTileRows] = from[row_offset(row, width) + neuron * kTileRows];
  }
}

// Marks in the roster the rows that hold an infinity or a NaN, for a host that gets no values.
KERNEL void __launch_bounds__(kRowThreads) mark_overflow(const Real* __restrict__ tiles, int width, Roster* roster) {
  constexpr int kLines = kRowThreads / kTileRows;  // that a block reads at once
  const int rows = roster->rows, lines = ceil_div(rows, kTileRows) * width;
  for (int line = blockIdx.x * kLines + threadIdx.x / kTileRows; line < lines; line += gridDim.x * kLines) {
    const int lane = threadIdx.x % kTileRows, row = line / width * kTileRows + lane;
    if (row < rows && tiles[size_t(line) * kTileRows + lane] * 0 != 0) {
      atomicOr(reinterpret_cast<unsigned*>(&roster->origin[row]), 1u << 31);
    }
  }
}

// Transposes between dense rows and tiles. A patch of one tile by kWarp neurons
// passes through shared memory, so that both sides are read or written in lines.
template <bool kToTiles>
__device__ inline void transpose(const Real* __restrict__ from, Real* __restrict__ to, int width, int rows) {
  __shared__ Real patch[kTileRows][kWarp + 1];  // padded, to spread a column over the banks
  const int across = ceil_div(width, kWarp);
  const int items = ceil_div(rows, kTileRows) * across;

  for (int item = blockIdx.x; item < items; item += gridDim.x) {
    const int first_row = item / across * kTileRows, first_neuron = item % across * kWarp;
    // Calls visit(cell, offset) for the patch's cells, in the order of one side.
    auto walk = [&](bool tiled, auto visit) {
#pragma unroll
      for (int pass = 0; pass < kTileRows * kWarp / kRowThreads; pass++) {
        const int i = pass * kRowThreads + threadIdx.x;
        const int r = tiled ? i % kTileRows : i / kWarp, n = tiled ? i / kTileRows : i % kWarp;
        const int row = first_row + r, neuron = first_neuron + n;
        if (neuron >= width) continue;
        if (tiled) {
          visit(patch[r][n], row_offset(row, width) + neuron * kTileRows);
        } else if (row < rows) {
          visit(patch[r][n], size_t(row) * width + neuron);
        } else if (kToTiles) {
          patch[r][n] = 0;
        }
      }
    };
    walk(!kToTiles, [&](Real& cell, size_t offset) { cell = from[offset]; });
    __syncthreads();
    walk(kToTiles, [&](Real& cell, size_t offset) { to[offset] = cell; });
    __syncthreads();
  }
}

KERNEL void __launch_bounds__(kRowThreads)
    to_tiles(const Real* __restrict__ dense, Real* __restrict__ tiles, int width, const Roster* roster) {
  transpose<true>(dense, tiles, width, roster->rows);
}

KERNEL void __launch_bounds__(kRowThreads)
    from_tiles(const Real* __restrict__ tiles, Real* __restrict__ dense, int width, const Roster* roster) {
  transpose<false>(tiles, dense, width, roster->rows);
}
