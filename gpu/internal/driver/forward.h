#include <cuda.h>

// Loads the driver, and stores what its cuInit returns. If it can't be loaded,
// returns why, in text that lasts until this thread's next call to the loader.
const char* millrace_load_cuda(CUresult* initialized);
