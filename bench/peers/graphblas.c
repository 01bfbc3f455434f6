// The Sparse DNN Graph Challenge on SuiteSparse:GraphBLAS, as a peer for
// `millrace infer`. OMP_NUM_THREADS sets its threads.
//
//   graphblas FOLDER NEURONS LAYERS BIAS CAP INPUTS ROWS
//
// It prints the number of categories and the seconds of inference, which start
// when every matrix is built, as Millrace's infer_seconds do.
#include <GraphBLAS.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <zlib.h>

#define CHECK(call) ((call) == GrB_SUCCESS ? (void)0 : fail(#call))

static void fail(const char *what) {
  fprintf(stderr, "graphblas: failed: %s\n", what);
  exit(1);
}

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + 1e-9 * t.tv_nsec;
}

static void *resize(void *array, size_t bytes) {
  if (!(array = realloc(array, bytes))) fail("realloc");
  return array;
}

// read_matrix reads 1-based triplets from a file, plain or gzipped.
static GrB_Matrix read_matrix(const char *path, GrB_Index rows, GrB_Index columns) {
  gzFile file = gzopen(path, "rb");
  if (!file) fail(path);
  gzbuffer(file, 1 << 18);

  GrB_Index *row = NULL, *column = NULL, count = 0, room = 0;
  float *value = NULL;
  for (char line[256], *rest; gzgets(file, line, sizeof line); count++) {
    if (count == room) {
      room = room ? 2 * room : 1 << 15;
      row = resize(row, room * sizeof *row);
      column = resize(column, room * sizeof *column);
      value = resize(value, room * sizeof *value);
    }
    row[count] = strtol(line, &rest, 10) - 1;
    column[count] = strtol(rest, &rest, 10) - 1;
    value[count] = strtof(rest, NULL);
  }
  if (gzclose(file) != Z_OK) fail(path);

  GrB_Matrix m;
  CHECK(GrB_Matrix_new(&m, GrB_FP32, rows, columns));
  CHECK(GrB_Matrix_build_FP32(m, row, column, value, count, GrB_PLUS_FP32));
  CHECK(GrB_Matrix_wait(m, GrB_MATERIALIZE));
  free(row), free(column), free(value);
  return m;
}

int main(int argc, char **argv) {
  if (argc != 8) fail("usage: graphblas FOLDER NEURONS LAYERS BIAS CAP INPUTS ROWS");
  int neurons = atoi(argv[2]), layers = atoi(argv[3]), rows = atoi(argv[7]);
  float bias = strtof(argv[4], NULL), cap = strtof(argv[5], NULL);
  CHECK(GrB_init(GrB_NONBLOCKING));

  GrB_Matrix *w = resize(NULL, layers * sizeof *w);
  for (int l = 0; l < layers; l++) {
    char path[4096];
    snprintf(path, sizeof path, "%s/n%d-l%d.tsv", argv[1], neurons, l + 1);
    w[l] = read_matrix(path, neurons, neurons);
  }
  GrB_Matrix y = read_matrix(argv[6], rows, neurons);

  // Dead rows cost nothing here either, since select removes their entries.
  double start = now();
  for (int l = 0; l < layers; l++) {
    CHECK(GrB_mxm(y, NULL, NULL, GrB_PLUS_TIMES_SEMIRING_FP32, y, w[l], NULL));
    CHECK(GrB_Matrix_apply_BinaryOp2nd_FP32(y, NULL, NULL, GrB_PLUS_FP32, y, bias, NULL));
    CHECK(GrB_Matrix_select_FP32(y, NULL, NULL, GrB_VALUEGT_FP32, y, 0, NULL));
    CHECK(GrB_Matrix_apply_BinaryOp2nd_FP32(y, NULL, NULL, GrB_MIN_FP32, y, cap, NULL));
  }
  GrB_Vector sums;
  GrB_Index categories;
  CHECK(GrB_Vector_new(&sums, GrB_FP32, rows));
  CHECK(GrB_Matrix_reduce_Monoid(sums, NULL, NULL, GrB_PLUS_MONOID_FP32, y, NULL));
  CHECK(GrB_Vector_nvals(&categories, sums));
  printf("{\"categories\": %lu, \"infer_seconds\": %g}\n", (unsigned long)categories, now() - start);
  return 0;
}
