// The Sparse DNN Graph Challenge on SuiteSparse:GraphBLAS, as a peer for
// `millrace infer`. OMP_NUM_THREADS sets its threads.
//
//   graphblas FOLDER NEURONS LAYERS BIAS CAP INPUTS ROWS
//
// It prints the number of categories and the seconds of inference, which start
// when every matrix is built, as Millrace's infer_seconds do.
#include <GraphBLAS.h>

#include "triplets.h"

#define CHECK(call) ((call) == GrB_SUCCESS ? (void)0 : fail(#call))

static GrB_Matrix matrix_of(struct triplets t, GrB_Index rows, GrB_Index columns) {
  GrB_Matrix m;
  CHECK(GrB_Matrix_new(&m, GrB_FP32, rows, columns));
  CHECK(GrB_Matrix_build_FP32(m, t.row, t.column, t.value, t.count, GrB_PLUS_FP32));
  CHECK(GrB_Matrix_wait(m, GrB_MATERIALIZE));
  free_triplets(t);
  return m;
}

int main(int argc, char **argv) {
  if (argc != 8) fail("usage: graphblas FOLDER NEURONS LAYERS BIAS CAP INPUTS ROWS");
  int neurons = atoi(argv[2]), layers = atoi(argv[3]), rows = atoi(argv[7]);
  float bias = strtof(argv[4], NULL), cap = strtof(argv[5], NULL);
  CHECK(GrB_init(GrB_NONBLOCKING));

  GrB_Matrix *w = resize(NULL, layers * sizeof *w);
  for (int l = 0; l < layers; l++) w[l] = matrix_of(read_layer(argv[1], neurons, l), neurons, neurons);
  GrB_Matrix y = matrix_of(read_triplets(argv[6]), rows, neurons);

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
  printf("{\"categories\": %lu, \"infer_seconds\": %g, \"library\": \"SuiteSparse:GraphBLAS %d.%d\"}\n",
         (unsigned long)categories, now() - start, GxB_IMPLEMENTATION_MAJOR, GxB_IMPLEMENTATION_MINOR);
  return 0;
}
