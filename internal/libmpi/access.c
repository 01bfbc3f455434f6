// Reads and writes of a window, of any length.
#include "shim.h"

char mr_one = 1;

int mr_remote(enum remote_verb verb, handle window, char *origin, struct run local, char *result, int rank,
              int64_t at, struct run target, handle op) {
    CALLING;
    int n, m, unit = 0;
    handle type, their_type = target.type;
    int code = mr_span(local.count, local.type, &n, &type);
    if (code) return code;
    if (!(code = mr_span(target.count, target.type, &m, &their_type))) {
        switch (verb) {
        case PUT:
            code = mr_mpi.Put(origin, n, type, rank, at, m, their_type, window);
            break;
        case GET:
            code = mr_mpi.Get(origin, n, type, rank, at, m, their_type, window);
            break;
        case ACCUMULATE:
            code = mr_mpi.Accumulate(origin, n, type, rank, at, m, their_type, op, window);
            break;
        case GET_ACCUMULATE:
            code = mr_mpi.Get_accumulate(origin, n, type, result, n, type, rank, at, m, their_type, op, window);
            break;
        case FETCH_AND_OP:
            code = mr_mpi.Fetch_and_op(origin, result, type, rank, at, op, window);
            break;
        case COMPARE_AND_SWAP:
            mr_mpi.Type_size(type, &unit);
            code = mr_mpi.Compare_and_swap(origin, origin + unit, result, type, rank, at, window);
            break;
        }
        if (their_type != target.type) mr_mpi.Type_free(&their_type);
    }
    if (type != local.type) mr_mpi.Type_free(&type);
    return code;
}
