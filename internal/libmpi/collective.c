// One entry to every collective, blocking or not.
#include <limits.h>

#include "shim.h"

// The shares of a buffer, in both widths. They are NULL where MPI ignores them.
struct shares {
    int64_t *large_counts, *large_at;
    int *counts, *at;
    bool large; // some do not fit an int
};

// narrow fills the last third of an array that is laid out as Shares in collective.go says.
static struct shares narrow(int64_t *array, int ranks) {
    if (!array) return (struct shares){0};
    int *ints = (int *)(array + 2 * ranks);
    struct shares s = {array, array + ranks, ints, ints + ranks, false};
    for (int i = 0; i < 2 * ranks; i++) {
        ints[i] = (int)array[i];
        s.large |= array[i] > INT_MAX;
    }
    return s;
}

bool mr_has_large_counts(void) { return mr_mpi.Alltoallv_c; }

#define CALL(name, nonblocking_name, ...)                                                          \
    (call->nonblocking ? mr_mpi.nonblocking_name(__VA_ARGS__, call->comm, request)                 \
                       : mr_mpi.name(__VA_ARGS__, call->comm))

// large_collective returns -1 for a kind that has no shares, for which mr_span serves.
static int large_collective(const struct collective *call, char *send, char *recv, struct shares out,
                            struct shares in, handle *request) {
    int64_t n = call->count;
    handle type = call->type;
#define CASE(name, nonblocking_name, ...)                                                          \
    case KIND_##name:                                                                              \
        return CALL(name##_c, nonblocking_name##_c, __VA_ARGS__)
#define OUT send, out.large_counts, out.large_at, type
#define IN recv, in.large_counts, in.large_at, type

    switch (call->kind) {
        CASE(Gatherv, Igatherv, send, n, type, IN, call->root);
        CASE(Scatterv, Iscatterv, OUT, recv, n, type, call->root);
        CASE(Allgatherv, Iallgatherv, send, n, type, IN);
        CASE(Alltoallv, Ialltoallv, OUT, IN);
        CASE(Neighbor_allgatherv, Ineighbor_allgatherv, send, n, type, IN);
        CASE(Neighbor_alltoallv, Ineighbor_alltoallv, OUT, IN);
    default:
        return -1;
    }
#undef CASE
#undef OUT
#undef IN
}

int mr_collective(const struct collective *call, char *send, char *recv, int64_t *send_shares,
                  int64_t *recv_shares, handle *request) {
    CALLING;
    if (call->in_place) {
        bool scatters = call->kind == KIND_Scatter || call->kind == KIND_Scatterv;
        *(scatters ? &recv : &send) = (char *)mr_abi.in_place;
    }
    struct shares out = narrow(send_shares, call->send_shares), in = narrow(recv_shares, call->recv_shares);
    int code, n, root = call->root;
    if (out.large || in.large || call->count > INT_MAX) {
        if ((code = large_collective(call, send, recv, out, in, request)) != -1) return code;
    }
    handle type, op = call->op;
    if ((code = mr_span(call->count, call->type, &n, &type))) return code;

#define CASE(name, nonblocking_name, ...)                                                          \
    case KIND_##name:                                                                              \
        code = CALL(name, nonblocking_name, __VA_ARGS__);                                          \
        break
#define OUT send, out.counts, out.at, type
#define IN recv, in.counts, in.at, type

    switch (call->kind) {
    case KIND_Barrier:
        code = call->nonblocking ? mr_mpi.Ibarrier(call->comm, request) : mr_mpi.Barrier(call->comm);
        break;
        CASE(Bcast, Ibcast, recv, n, type, root);
        CASE(Gather, Igather, send, n, type, recv, n, type, root);
        CASE(Gatherv, Igatherv, send, n, type, IN, root);
        CASE(Scatter, Iscatter, send, n, type, recv, n, type, root);
        CASE(Scatterv, Iscatterv, OUT, recv, n, type, root);
        CASE(Allgather, Iallgather, send, n, type, recv, n, type);
        CASE(Allgatherv, Iallgatherv, send, n, type, IN);
        CASE(Alltoall, Ialltoall, send, n, type, recv, n, type);
        CASE(Alltoallv, Ialltoallv, OUT, IN);
        CASE(Neighbor_allgather, Ineighbor_allgather, send, n, type, recv, n, type);
        CASE(Neighbor_allgatherv, Ineighbor_allgatherv, send, n, type, IN);
        CASE(Neighbor_alltoall, Ineighbor_alltoall, send, n, type, recv, n, type);
        CASE(Neighbor_alltoallv, Ineighbor_alltoallv, OUT, IN);
        CASE(Reduce, Ireduce, send, recv, n, type, op, root);
        CASE(Allreduce, Iallreduce, send, recv, n, type, op);
        CASE(Reduce_scatter, Ireduce_scatter, send, recv, in.counts, type, op);
        CASE(Reduce_scatter_block, Ireduce_scatter_block, send, recv, n, type, op);
        CASE(Scan, Iscan, send, recv, n, type, op);
        CASE(Exscan, Iexscan, send, recv, n, type, op);
    }
    if (type != call->type) mr_mpi.Type_free(&type);
    return code;
}

int mr_dist_graph(handle comm, int ins, int *sources, int outs, int *dests, handle info, handle *made) {
    CALLING;
    int *unweighted = mr_abi.unweighted ? (int *)mr_abi.unweighted : *(int **)mr_symbol("MPI_UNWEIGHTED");
    return mr_mpi.Dist_graph_create_adjacent(comm, ins, sources, unweighted, outs, dests, unweighted, info, 0, made);
}
