#include <cuda.h>
#include <stdint.h>

#define MILLRACE_MOST_ARGUMENTS 16

// A kernel on a grid of one dimension. Each argument is in the low bytes of a word, and
// the driver reads as many as the kernel takes.
typedef struct {
  CUfunction function;
  unsigned blocks, threads, shared_bytes;
  uint64_t arguments[MILLRACE_MOST_ARGUMENTS];
} millrace_kernel_call;

// Queues a kernel.
CUresult millrace_launch(CUstream stream, millrace_kernel_call call);

// Adds a kernel to a graph, to follow *last unless that is null, and makes it *last.
CUresult millrace_add_launch(CUgraph graph, CUgraphNode* last, millrace_kernel_call call);
