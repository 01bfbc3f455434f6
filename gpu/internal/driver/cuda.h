// Stands before the toolkit's cuda.h on the include path.
//
// CUDA 13 points these names at new entry points, most of them with other
// arguments, and gorgonia.org/cu is written for the old ones. Drivers keep every
// entry point for good, so the program runs on CUDA 12 and 13 drivers alike.
#pragma once
#pragma GCC system_header

#include_next <cuda.h>

#if CUDA_VERSION >= 13000

#undef cuCtxCreate
#define cuCtxCreate cuCtxCreate_v2
CUresult cuCtxCreate(CUcontext*, unsigned flags, CUdevice);

#undef cuDeviceGetUuid
CUresult cuDeviceGetUuid(CUuuid*, CUdevice);

#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end);

#undef cuGraphAddDependencies
CUresult cuGraphAddDependencies(CUgraph, const CUgraphNode* from, const CUgraphNode* to, size_t count);

#undef cuGraphGetEdges
CUresult cuGraphGetEdges(CUgraph, CUgraphNode* from, CUgraphNode* to, size_t* count);

#undef cuMemAdvise
CUresult cuMemAdvise(CUdeviceptr, size_t bytes, CUmem_advise, CUdevice);

#undef cuMemPrefetchAsync
CUresult cuMemPrefetchAsync(CUdeviceptr, size_t bytes, CUdevice, CUstream);

#endif
