// A pruned network as dense products on OpenBLAS. model.h has the arguments.
#include <cblas.h>

#include "model.h"

// Enough rows for a product to run at full speed, and few enough to stay in cache.
enum { BATCH = 1024 };

static float *y[MOST_LAYERS];

static double infer(const struct model *m) {
  double sum = 0;
  for (int first = 0; first < m->rows; first += BATCH) {
    int n = m->rows - first < BATCH ? m->rows - first : BATCH;
    const float *x = m->inputs + (size_t)first * m->width[0];
    for (int l = 0; l < m->layers; x = y[l++]) {
      int in = m->width[l], out = m->width[l + 1];
      for (int i = 0; i < n; i++) memcpy(y[l] + i * out, m->bias[l], out * sizeof(float));
      if (n == 1)
        cblas_sgemv(CblasRowMajor, CblasNoTrans, out, in, 1, m->weights[l], in, x, 1, 1, y[l], 1);
      else
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, n, out, in, 1, x, in, m->weights[l], in, 1, y[l], out);
      if (l < m->layers - 1)
        for (int i = 0; i < n * out; i++) y[l][i] = y[l][i] > 0 ? y[l][i] : 0;
    }
    for (int i = 0; i < n * m->width[m->layers]; i++) sum += x[i];
  }
  return sum;
}

int main(int argc, char **argv) {
  struct model m = read_model(argc, argv);
  for (int l = 0; l < m.layers; l++) y[l] = zeros((size_t)BATCH * m.width[l + 1]);
  char library[100];
  snprintf(library, sizeof library, "%s(%s kernels)", OPENBLAS_VERSION, openblas_get_corename());
  report(&m, infer, library);
  return 0;
}
