#include <cuda.h>
#include <stddef.h>
#include <stdint.h>

// Queues a kernel on a grid of one dimension. Each argument is in the low bytes
// of a word.
CUresult millrace_launch(CUfunction function, unsigned blocks, unsigned threads, unsigned shared_bytes, CUstream stream,
                         uint64_t* arguments, size_t count);
