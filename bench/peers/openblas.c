// A stack of dense layers on OpenBLAS, as a peer for pruned networks: ReLU
// between the layers and none after the last.
//
//   openblas FILE ROWS WIDTH...
//
// FILE holds float32 numbers: the inputs, and then each layer's weights, as
// [in, out], and biases. It prints the sum of all outputs and the seconds.
#include <cblas.h>
#include <string.h>

#include "peer.h"

// Enough rows for a product to run at full speed, and few enough to stay in cache.
enum { BATCH = 1024, MOST_LAYERS = 16 };

static float *read_floats(FILE *file, size_t n) {
  float *array = resize(NULL, n * sizeof *array);
  if (fread(array, sizeof *array, n, file) != n) fail("the file is too short");
  return array;
}

int main(int argc, char **argv) {
  int layers = argc - 4;
  if (layers < 1 || layers > MOST_LAYERS) fail("usage: openblas FILE ROWS WIDTH...");
  FILE *file = fopen(argv[1], "rb");
  if (!file) fail(argv[1]);
  int rows = atoi(argv[2]), width[MOST_LAYERS + 1] = {atoi(argv[3])};
  float *inputs = read_floats(file, (size_t)rows * width[0]), *w[MOST_LAYERS], *bias[MOST_LAYERS], *y[MOST_LAYERS];
  for (int l = 0; l < layers; l++) {
    width[l + 1] = atoi(argv[4 + l]);
    w[l] = read_floats(file, (size_t)width[l] * width[l + 1]);
    bias[l] = read_floats(file, width[l + 1]);
    y[l] = resize(NULL, sizeof(float) * BATCH * width[l + 1]);
  }

  double sum = 0, start = now();
  for (int first = 0; first < rows; first += BATCH) {
    int n = rows - first < BATCH ? rows - first : BATCH;
    const float *x = inputs + (size_t)first * width[0];
    for (int l = 0; l < layers; x = y[l++]) {
      int in = width[l], out = width[l + 1];
      for (int i = 0; i < n; i++) memcpy(y[l] + i * out, bias[l], out * sizeof(float));
      cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, n, out, in, 1, x, in, w[l], out, 1, y[l], out);
      if (l < layers - 1)
        for (int i = 0; i < n * out; i++) y[l][i] = y[l][i] > 0 ? y[l][i] : 0;
    }
    for (int i = 0; i < n * width[layers]; i++) sum += x[i];
  }
  printf("{\"sum\": %.9g, \"infer_seconds\": %g, \"library\": \"%s(%s kernels)\"}\n", sum, now() - start,
         OPENBLAS_VERSION, openblas_get_corename());
  return 0;
}
