// One entry to every collective, blocking or not.
#include "shim.h"

// A layout is a count for each rank, followed by a displacement for each. It may
// be NULL where MPI ignores it.
static int *displacements(int *layout, int ranks) { return layout ? layout + ranks : layout; }

struct outcome mr_collective(struct collective call, char *send, char *recv, int *send_layout,
                             int *recv_layout, int ranks) {
    CALLING;
    struct outcome out = {.done = true};
    int n, root = call.root;
    handle type, op = call.op;
    if ((out.code = mr_span(call.count, call.type, &n, &type))) return out;

    if (call.in_place) {
        bool scatters = call.kind == KIND_Scatter || call.kind == KIND_Scatterv;
        *(scatters ? &recv : &send) = (char *)mr_abi.in_place;
    }
    int *send_at = displacements(send_layout, ranks), *recv_at = displacements(recv_layout, ranks);

#define CASE(name, nonblocking_name, ...)                                                          \
    case KIND_##name:                                                                              \
        out.code = call.nonblocking                                                                \
                       ? mr_mpi.nonblocking_name(__VA_ARGS__, call.comm, &out.pending)             \
                       : mr_mpi.name(__VA_ARGS__, call.comm);                                      \
        break

    switch (call.kind) {
    case KIND_Barrier:
        out.code = call.nonblocking ? mr_mpi.Ibarrier(call.comm, &out.pending)
                                    : mr_mpi.Barrier(call.comm);
        break;
        CASE(Bcast, Ibcast, recv, n, type, root);
        CASE(Gather, Igather, send, n, type, recv, n, type, root);
        CASE(Gatherv, Igatherv, send, n, type, recv, recv_layout, recv_at, type, root);
        CASE(Scatter, Iscatter, send, n, type, recv, n, type, root);
        CASE(Scatterv, Iscatterv, send, send_layout, send_at, type, recv, n, type, root);
        CASE(Allgather, Iallgather, send, n, type, recv, n, type);
        CASE(Allgatherv, Iallgatherv, send, n, type, recv, recv_layout, recv_at, type);
        CASE(Alltoall, Ialltoall, send, n, type, recv, n, type);
        CASE(Alltoallv, Ialltoallv, send, send_layout, send_at, type, recv, recv_layout, recv_at, type);
        CASE(Reduce, Ireduce, send, recv, n, type, op, root);
        CASE(Allreduce, Iallreduce, send, recv, n, type, op);
        CASE(Reduce_scatter, Ireduce_scatter, send, recv, recv_layout, type, op);
        CASE(Reduce_scatter_block, Ireduce_scatter_block, send, recv, n, type, op);
        CASE(Scan, Iscan, send, recv, n, type, op);
        CASE(Exscan, Iexscan, send, recv, n, type, op);
    }
    if (type != call.type) mr_mpi.Type_free(&type);
    out.done = out.code || !call.nonblocking;
    return out;
}
