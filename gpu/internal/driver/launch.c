//go:build cuda

#include "launch.h"

CUresult millrace_launch(CUfunction function, unsigned blocks, unsigned threads, unsigned shared_bytes, CUstream stream,
                         uint64_t* arguments, size_t count) {
  // The driver copies the arguments before it returns, so it keeps no Go pointer.
  void* pointers[count + 1];  // an array may not be empty
  for (size_t i = 0; i < count; i++) pointers[i] = &arguments[i];
  return cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared_bytes, stream, pointers, NULL);
}
