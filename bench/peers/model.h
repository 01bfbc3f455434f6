// What the peers for pruned networks share: their arguments, and how they are timed.
//
//   PEER WEIGHTS INPUTS RUNS ROWS WIDTH...
//
// The model is a stack of layers, with ReLU between them and none after the last.
// WEIGHTS ends in each layer's weights, as [out, in], and then its biases. INPUTS ends in
// the rows. All are float32, so a safetensors file and a .npy file will do.
#pragma once
#include "peer.h"

enum { MOST_LAYERS = 16 };

struct model {
  int runs, rows, layers, width[MOST_LAYERS + 1];
  float *inputs, *weights[MOST_LAYERS], *bias[MOST_LAYERS];
};

static inline float *read_last(const char *path, size_t n) {
  FILE *file = fopen(path, "rb");
  float *array = zeros(n);
  if (!file || fseek(file, -(long)(n * sizeof *array), SEEK_END) || fread(array, sizeof *array, n, file) != n) fail(path);
  fclose(file);
  return array;
}

// read_shape reads the inputs, and none of the weights.
static inline struct model read_shape(int argc, char **argv) {
  struct model m = {.layers = argc - 6};
  if (m.layers < 1 || m.layers > MOST_LAYERS) fail("usage: PEER WEIGHTS INPUTS RUNS ROWS WIDTH...");
  m.runs = atoi(argv[3]), m.rows = atoi(argv[4]);
  if (m.runs < 1 || m.rows < 1) fail("RUNS and ROWS must be positive");
  for (int l = 0; l <= m.layers; l++) m.width[l] = atoi(argv[5 + l]);
  m.inputs = read_last(argv[2], (size_t)m.rows * m.width[0]);
  return m;
}

static inline struct model read_model(int argc, char **argv) {
  struct model m = read_shape(argc, argv);
  size_t n = 0;
  for (int l = 0; l < m.layers; l++) n += (size_t)(m.width[l] + 1) * m.width[l + 1];
  float *next = read_last(argv[1], n);
  for (int l = 0; l < m.layers; l++) {
    m.weights[l] = next;
    m.bias[l] = next + (size_t)m.width[l] * m.width[l + 1];
    next = m.bias[l] + m.width[l + 1];
  }
  return m;
}

static inline int ascending(const void *a, const void *b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

// report prints the median time of infer, and the sum of all outputs, which that returns.
static inline void report(const struct model *m, double (*infer)(const struct model *), const char *library) {
  double sum = 0, *seconds = resize(NULL, m->runs * sizeof *seconds);
  for (int run = 0; run < m->runs; run++) {
    double start = now();
    sum = infer(m);
    seconds[run] = now() - start;
  }
  qsort(seconds, m->runs, sizeof *seconds, ascending);
  printf("{\"sum\": %.9g, \"infer_seconds\": %g, \"library\": \"%s\"}\n", sum, seconds[m->runs / 2], library);
}
