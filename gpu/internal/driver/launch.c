//go:build cuda

#include "launch.h"

// The driver takes the address of each argument, and copies them before it returns.
static void** point_at(millrace_kernel_call* call, void** pointers) {
  for (int i = 0; i < MILLRACE_MOST_ARGUMENTS; i++) pointers[i] = &call->arguments[i];
  return pointers;
}

CUresult millrace_launch(CUstream stream, millrace_kernel_call call) {
  void* pointers[MILLRACE_MOST_ARGUMENTS];
  return cuLaunchKernel(call.function, call.blocks, 1, 1, call.threads, 1, 1, call.shared_bytes, stream,
                        point_at(&call, pointers), NULL);
}

CUresult millrace_add_launch(CUgraph graph, CUgraphNode* last, millrace_kernel_call call) {
  void* pointers[MILLRACE_MOST_ARGUMENTS];
  const CUDA_KERNEL_NODE_PARAMS node = {
      .func = call.function,
      .gridDimX = call.blocks, .gridDimY = 1, .gridDimZ = 1,
      .blockDimX = call.threads, .blockDimY = 1, .blockDimZ = 1,
      .sharedMemBytes = call.shared_bytes,
      .kernelParams = point_at(&call, pointers),
  };
  const CUgraphNode before = *last;
  return cuGraphAddKernelNode(last, graph, before ? &before : NULL, before ? 1 : 0, &node);
}
