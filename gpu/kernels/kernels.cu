// The kernels of one precision, which REAL names. After a change, run
// scripts/gpu-ptx to renew the PTX that the Go package embeds.
//
// No kernel is told how many rows are alive: each reads that from the roster
// and strides its grid over the work, so the host can queue layer after layer
// without waiting. docs/gpu.md gives each kernel's bound.

#include "tile.cuh"

#include "block.cuh"
#include "gather.cuh"
#include "pack.cuh"
#include "rows.cuh"
#include "sparse.cuh"
#include "steps.cuh"

#include "best.cuh"
#include "graph.cuh"
