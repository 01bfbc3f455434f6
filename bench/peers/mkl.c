// A sparse network on MKL's product of a sparse and a dense matrix, as a peer
// for networks in which no row dies. It takes the arguments of graphblas.c.
//
// Like Millrace, each thread takes a tile of rows through all the layers while
// it is in cache. Filling the tiles is left out of the time.
#include <math.h>
#include <mkl_spblas.h>
#include <mkl_version.h>

#include "triplets.h"

#define CHECK(call) ((call) == SPARSE_STATUS_SUCCESS ? (void)0 : fail(#call))

enum { TILE = 64 };

static const struct matrix_descr general = {.type = SPARSE_MATRIX_TYPE_GENERAL};

// transposed returns a layer as [out, in]. Its file is sorted by output neuron.
static sparse_matrix_t transposed(struct triplets t, int neurons, int tiles) {
  MKL_INT *start = resize(NULL, (neurons + 1) * sizeof *start), *source = resize(NULL, t.count * sizeof *source);
  uint64_t edge = 0;
  for (int j = 0; j <= neurons; j++) {
    start[j] = edge;
    for (; edge < t.count && t.column[edge] == (uint64_t)j; edge++) source[edge] = t.row[edge];
  }
  sparse_matrix_t m;
  CHECK(mkl_sparse_s_create_csr(&m, SPARSE_INDEX_BASE_ZERO, neurons, neurons, start, start + 1, source, t.value));
  CHECK(mkl_sparse_set_mm_hint(m, SPARSE_OPERATION_NON_TRANSPOSE, general, SPARSE_LAYOUT_ROW_MAJOR, TILE, tiles));
  CHECK(mkl_sparse_optimize(m));
  return m;
}

int main(int argc, char **argv) {
  if (argc != 8) fail("usage: mkl FOLDER NEURONS LAYERS BIAS CAP INPUTS ROWS");
  int neurons = atoi(argv[2]), layers = atoi(argv[3]), tiles = (atoi(argv[7]) + TILE - 1) / TILE;
  float bias = strtof(argv[4], NULL), cap = strtof(argv[5], NULL);
  size_t size = (size_t)neurons * TILE;

  sparse_matrix_t *w = resize(NULL, layers * sizeof *w);
  for (int l = 0; l < layers; l++) w[l] = transposed(read_layer(argv[1], neurons, l), neurons, tiles);
  struct triplets t = read_triplets(argv[6]);
  float *inputs = zeros(tiles * size);
  for (uint64_t i = 0; i < t.count; i++) inputs[t.row[i] / TILE * size + t.column[i] * TILE + t.row[i] % TILE] = t.value[i];

  long categories = 0;
  double start = now();
#pragma omp parallel reduction(+ : categories)
  {
    float *sums = zeros(size);
#pragma omp for schedule(dynamic)
    for (int tile = 0; tile < tiles; tile++) {
      float *y = inputs + tile * size, most[TILE] = {0};
      for (int l = 0; l < layers; l++) {
        CHECK(mkl_sparse_s_mm(SPARSE_OPERATION_NON_TRANSPOSE, 1, w[l], general, SPARSE_LAYOUT_ROW_MAJOR, y, TILE, TILE, 0, sums, TILE));
        for (size_t i = 0; i < size; i++) y[i] = fminf(fmaxf(sums[i] + bias, 0), cap);
      }
      for (size_t i = 0; i < size; i++) most[i % TILE] = fmaxf(most[i % TILE], y[i]);
      for (int row = 0; row < TILE; row++) categories += most[row] > 0;
    }
    free(sums);
  }
  printf("{\"categories\": %ld, \"infer_seconds\": %g, \"library\": \"MKL %d.%d\"}\n", categories, now() - start,
         __INTEL_MKL__, __INTEL_MKL_UPDATE__);
  return 0;
}
