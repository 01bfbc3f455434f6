// Packing live rows, in place. If L rows are alive, those at L and above move
// into the holes below L. Rows lose their order, which the roster keeps; in
// return a pack costs only what it moves, and nothing once rows stop dying.

constexpr int kPackThreads = 256;

struct Move {
  int from, to;
};

// Lists the moves, updates the roster's counts and clears the masks. Run it as
// one block.
KERNEL void __launch_bounds__(kPackThreads) plan_pack(Roster* roster, unsigned* live, Move* moves) {
  __shared__ int counts[kPackThreads];
  const int thread = threadIdx.x;
  const int rows = roster->rows;
  const int tiles = ceil_div(rows, kTileRows);
  const int share = ceil_div(tiles, kPackThreads);
  const int first = thread * share, end = min(first + share, tiles);

  int count = 0;
  for (int tile = first; tile < end; tile++) {
    const int past = max((tile + 1) * kTileRows - rows, 0);
    live[tile] &= kAllLanes >> (32 - kTileRows + past);
    count += __popc(live[tile]);
  }
  counts[thread] = count;
  __syncthreads();

  int alive = 0, before = 0;  // live rows in all, and below this thread's next row
  for (int t = 0; t < kPackThreads; t++) {
    if (t == thread) before = alive;
    alive += counts[t];
  }
  if (thread == 0) {
    roster->rows = alive;
    if (alive == rows) roster->moves = 0;
  }

  // The last live row fills the first hole, and so on inwards.
  for (int tile = first; tile < end; tile++) {
    const unsigned mask = live[tile];
    live[tile] = 0;
    for (int r = 0; r < kTileRows && alive < rows; r++) {
      const int row = tile * kTileRows + r;
      const bool lives = mask >> r & 1;
      if (row == alive) roster->moves = alive - before;
      if (row < alive && !lives) moves[row - before].to = row;
      if (row >= alive && lives) moves[alive - 1 - before].from = row;
      before += lives;
    }
  }
}

// Makes the moves. A warp's lanes take neighbouring moves, which share lines.
KERNEL void __launch_bounds__(kPackThreads)
    pack(Real* activations, int width, Roster* roster, const Move* __restrict__ moves) {
  constexpr int kWarps = kPackThreads / kWarp;
  constexpr int kSpan = 8;  // neurons that a thread has in flight
  const int count = roster->moves;
  const int spans = ceil_div(width, kSpan);
  const int items = ceil_div(count, kWarp) * spans;

  for (int item = blockIdx.x * kWarps + threadIdx.x / kWarp; item < items; item += gridDim.x * kWarps) {
    const int m = item / spans * kWarp + threadIdx.x % kWarp;
    if (m >= count) continue;
    const Move move = moves[m];
    const int first = item % spans * kSpan;
    if (first == 0) roster->origin[move.to] = roster->origin[move.from];

    const Real* from = activations + row_offset(move.from, width) + first * kTileRows;
    Real* to = activations + row_offset(move.to, width) + first * kTileRows;
    Real x[kSpan];
#pragma unroll
    for (int n = 0; n < kSpan; n++) x[n] = first + n < width ? from[n * kTileRows] : 0;
#pragma unroll
    for (int n = 0; n < kSpan; n++) {
      if (first + n < width) to[n * kTileRows] = x[n];
    }
  }
}
