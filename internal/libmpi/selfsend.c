// Open MPI's pml/ob1 copies all of a large message from a rank to itself, however short
// the receiver's buffer is. It stops at the buffer's end only if a datatype has gaps. So
// such a message is described as two pieces: a copy of its first byte, and the rest in place.
//
// Taking put and get from btl_self_flags would do too, but osc/rdma then withdraws.
#include "shim.h"

// A message of this length is sent eagerly, header and all, and so is safe.
enum { EAGER_BYTES = 512 };

typedef int send_function(char *, int, handle, int, int, handle, handle *);
static send_function *isend, *issend;

// These are PMPI's, so that a profiler counts only the send.
static int (*rank_in)(handle comm, int *rank);
static int (*size_of)(handle type, int64_t *bytes);
static int (*extent_of)(handle type, int64_t *lower, int64_t *bytes);

// every_byte outlives each request, as a copy made for the call would not.
static unsigned char every_byte[256];

bool mr_sends_to_self(handle comm, int dest) {
    int rank;
    return rank_in && !rank_in(comm, &rank) && rank == dest;
}

static int send_in_two(send_function *send, char *buffer, int count, handle type, int dest, int tag, handle comm,
                       handle *request) {
    int64_t unit, lower, extent;
    if (!mr_sends_to_self(comm, dest) || size_of(type, &unit) || extent_of(type, &lower, &extent) || unit != extent ||
        count * unit <= EAGER_BYTES) {
        return send(buffer, count, type, dest, tag, comm, request);
    }
    int lengths[2] = {1};
    int64_t offsets[2] = {(intptr_t)&every_byte[(unsigned char)*buffer] - (intptr_t)buffer, 1};
    handle types[2] = {mr_abi.byte}, both;
    int code = mr_span(count * unit - 1, mr_abi.byte, &lengths[1], &types[1]);
    if (code) return code;
    if (!(code = mr_mpi.Type_create_struct(2, lengths, offsets, types, &both))) {
        if (!(code = mr_mpi.Type_commit(&both))) code = send(buffer, 1, both, dest, tag, comm, request);
        mr_mpi.Type_free(&both);
    }
    if (types[1] != mr_abi.byte) mr_mpi.Type_free(&types[1]);
    return code;
}

static int guarded_isend(char *buffer, int count, handle type, int dest, int tag, handle comm, handle *request) {
    return send_in_two(isend, buffer, count, type, dest, tag, comm, request);
}

static int guarded_issend(char *buffer, int count, handle type, int dest, int tag, handle comm, handle *request) {
    return send_in_two(issend, buffer, count, type, dest, tag, comm, request);
}

void mr_guard_sends_to_self(void) {
    for (int i = 0; i < 256; i++) every_byte[i] = i;
    rank_in = (void *)mr_symbol("PMPI_Comm_rank");
    size_of = (void *)mr_symbol("PMPI_Type_size_x");
    extent_of = (void *)mr_symbol("PMPI_Type_get_extent_x");
    isend = mr_mpi.Isend, mr_mpi.Isend = guarded_isend;
    issend = mr_mpi.Issend, mr_mpi.Issend = guarded_issend;
}
