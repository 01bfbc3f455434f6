// A pruned network on MKL's product of a sparse and a dense matrix. model.h has the arguments.
//
// As in mkl.c, each thread takes a tile of rows through all the layers, and filling the
// tiles is left out of the time.
#include <math.h>
#include <mkl_spblas.h>
#include <mkl_version.h>
#include <omp.h>

#include "model.h"

#define CHECK(call) ((call) == SPARSE_STATUS_SUCCESS ? (void)0 : fail(#call))

enum { TILE = 64 };

static const struct matrix_descr general = {.type = SPARSE_MATRIX_TYPE_GENERAL};

static sparse_matrix_t w[MOST_LAYERS];
static float *tiled, *scratch; // the inputs, and two tiles for each thread
static size_t tile_size;       // enough for the widest layer

static sparse_matrix_t compressed(const float *dense, int in, int out, int products) {
  MKL_INT edges = 0, *start = resize(NULL, (out + 1) * sizeof *start), *source = resize(NULL, sizeof *source * in * out);
  float *value = resize(NULL, sizeof *value * in * out);
  start[0] = 0;
  for (int j = 0; j < out; start[++j] = edges) {
    for (int i = 0; i < in; i++) {
      source[edges] = i, value[edges] = *dense++;
      edges += value[edges] != 0;
    }
  }
  sparse_matrix_t matrix;
  CHECK(mkl_sparse_s_create_csr(&matrix, SPARSE_INDEX_BASE_ZERO, out, in, start, start + 1, source, value));
  CHECK(mkl_sparse_set_mm_hint(matrix, SPARSE_OPERATION_NON_TRANSPOSE, general, SPARSE_LAYOUT_ROW_MAJOR, TILE, products));
  CHECK(mkl_sparse_optimize(matrix));
  return matrix;
}

static double infer(const struct model *m) {
  double sum = 0;
#pragma omp parallel for schedule(dynamic) reduction(+ : sum)
  for (int first = 0; first < m->rows; first += TILE) {
    const float *x = tiled + (size_t)first * m->width[0];
    for (int l = 0; l < m->layers; l++) {
      float *y = scratch + (2 * omp_get_thread_num() + l % 2) * tile_size, least = l < m->layers - 1 ? 0 : -3e38f;
      CHECK(mkl_sparse_s_mm(SPARSE_OPERATION_NON_TRANSPOSE, 1, w[l], general, SPARSE_LAYOUT_ROW_MAJOR, x, TILE, TILE, 0, y, TILE));
      for (int j = 0; j < m->width[l + 1]; j++) {
        float bias = m->bias[l][j];
        for (int i = j * TILE; i < (j + 1) * TILE; i++) y[i] = fmaxf(y[i] + bias, least);
      }
      x = y;
    }
    for (int i = 0; i < m->width[m->layers] * TILE; i++) sum += first + i % TILE < m->rows ? x[i] : 0;
  }
  return sum;
}

int main(int argc, char **argv) {
  struct model m = read_model(argc, argv);
  size_t tiles = (m.rows + TILE - 1) / TILE, in = m.width[0];
  for (int l = 0; l < m.layers; l++) {
    w[l] = compressed(m.weights[l], m.width[l], m.width[l + 1], tiles * m.runs);
    if (tile_size < (size_t)m.width[l + 1] * TILE) tile_size = (size_t)m.width[l + 1] * TILE;
  }
  tiled = zeros(tiles * TILE * in), scratch = zeros(2 * omp_get_max_threads() * tile_size);
  for (int row = 0; row < m.rows; row++)
    for (size_t i = 0; i < in; i++) tiled[(row / TILE * in + i) * TILE + row % TILE] = m.inputs[row * in + i];
  char library[100];
  snprintf(library, sizeof library, "MKL %d.%d", __INTEL_MKL__, __INTEL_MKL_UPDATE__);
  report(&m, infer, library);
  return 0;
}
