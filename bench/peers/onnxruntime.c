// A pruned network on ONNX Runtime, whose products are dense. model.h has the arguments,
// but here WEIGHTS is an ONNX model that takes "x" and gives "y".
#include <omp.h>
#include <onnxruntime_c_api.h>

#include "model.h"

static const OrtApi *ort;
static OrtSession *session;
static OrtValue *x;

static void check(OrtStatus *status) {
  if (status) fail(ort->GetErrorMessage(status));
}

static double infer(const struct model *m) {
  const char *input = "x", *output = "y";
  OrtValue *y = NULL;
  float *values;
  check(ort->Run(session, NULL, &input, (const OrtValue *const *)&x, 1, &output, 1, &y));
  check(ort->GetTensorMutableData(y, (void **)&values));
  double sum = 0;
  for (long i = 0; i < (long)m->rows * m->width[m->layers]; i++) sum += values[i];
  ort->ReleaseValue(y);
  return sum;
}

int main(int argc, char **argv) {
  struct model m = read_shape(argc, argv);
  if (!(ort = OrtGetApiBase()->GetApi(ORT_API_VERSION))) fail("the library is older than its header");
  OrtEnv *env;
  OrtSessionOptions *options;
  OrtMemoryInfo *memory;
  int64_t shape[] = {m.rows, m.width[0]};
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "peer", &env));
  check(ort->DisableTelemetryEvents(env));
  check(ort->CreateSessionOptions(&options));
  check(ort->SetIntraOpNumThreads(options, omp_get_max_threads()));
  check(ort->CreateSession(env, argv[1], options, &session));
  check(ort->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
  check(ort->CreateTensorWithDataAsOrtValue(memory, m.inputs, shape[0] * shape[1] * sizeof(float), shape, 2,
                                            ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));
  char library[100];
  snprintf(library, sizeof library, "ONNX Runtime %s", OrtGetApiBase()->GetVersionString());
  report(&m, infer, library);
  ort->ReleaseSession(session);
  ort->ReleaseEnv(env);
  return 0;
}
