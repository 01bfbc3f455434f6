#ifndef MILLRACE_SHIM_H
#define MILLRACE_SHIM_H

#include "functions.h"

// What the C side must know of the loaded ABI. abi.go fills it in.
struct abi {
    int handle_bytes, status_bytes;
    int source_word, tag_word, error_word; // places in a status
    int err_in_status, err_no_mem;
    handle world, byte, in_place, unweighted;
};

extern struct abi mr_abi;

// load.c

const char *mr_open(const char *name);
const char *mr_bind(void);
uintptr_t mr_symbol(const char *name);
const char *mr_path(void);
void mr_save_signals(void);
void mr_restore_signals(void);
void mr_use_signal_stacks(void);
void mr_run_exit_handlers(bool only_mpis);
int mr_abi_version(void);

// errhandler.c

enum { MAX_TEXT = 8192 }; // the longest version or error string of any ABI
int mr_create_errhandler(handle *made);
void mr_return_caught_errors(void);

// recvguard.c

// A guard marks a buffer that MPI is receiving into. It is unused while start is zero.
struct guard {
    uintptr_t start, end;
};

enum { GUARDS = 1 << 20 };
extern struct guard mr_guards[GUARDS];
extern int32_t mr_guards_used; // those from here on never were

// ops.c

#define OWN_OPS(X)                                                                                 \
    X(sum_8) X(sum_16)                                                                             \
    X(min_uint8) X(min_uint16) X(min_uint32) X(min_uint64)                                         \
    X(max_uint8) X(max_uint16) X(max_uint32) X(max_uint64)                                         \
    X(min_float) X(min_double) X(minloc_float) X(minloc_double)                                    \
    X(max_float) X(max_double) X(maxloc_float) X(maxloc_double)

enum own_op {
#define X(name) OP_##name,
    OWN_OPS(X)
#undef X
};

int mr_create_op(enum own_op op, handle *made);

// transfer.c

// The state of a request or a probe. It starts as zero, and is filled in place,
// because copying it would take a tenth of a small message's time. Outcome mirrors it.
struct outcome {
    handle pending; // the request as MPI left it, or a matched message
    int64_t source, tag, bytes;
    int code;
    bool done, cancelled;
    bool no_envelope, not_cancelled; // what the caller knows already, so MPI need not be asked
};

// How many tests a poll makes before it starts to yield the core.
extern int mr_eager_tests;

// Patience is in nanoseconds.
enum verb { SEND, SSEND, RECV, MRECV, SEND_INIT, RECV_INIT };

int mr_span(int64_t n, handle element, int *count, handle *type);
void mr_transfer(struct outcome *out, enum verb verb, char *buffer, int64_t n, handle element, int peer,
                 int tag, handle comm, int64_t patience);
void mr_test(struct outcome *out, handle request, int64_t patience);
int mr_test_some(int n, const handle *requests, int *indices, struct outcome *outcomes, int *done,
                 int64_t patience, int64_t *busy);

enum { BATCH = 64 }; // the most requests that the next two take
int mr_start_all(int n, handle *requests);
int mr_test_all(int n, struct outcome *outcomes, int64_t patience);

void mr_probe(struct outcome *out, int source, int tag, handle comm, bool match, int64_t patience);

// collective.c

enum kind {
#define X(name, ...) KIND_##name,
    COLLECTIVE_FUNCTIONS(X)
#undef X
};

// The arguments of a collective, other than its memory.
struct collective {
    enum kind kind;
    int root;
    handle comm, type, op;
    int64_t count; // of type
    int send_shares, recv_shares;
    bool in_place, nonblocking;
};

int mr_collective(const struct collective *call, char *send, char *recv, int64_t *send_shares,
                  int64_t *recv_shares, handle *request);
bool mr_has_large_counts(void);
int mr_dist_graph(handle comm, int ins, int *sources, int outs, int *dests, handle info, handle *made);

// combine.c

// The arguments of an MPI_User_function.
struct operands {
    void *in, *inout;
    int length;
    handle datatype;
};

int mr_create_go_op(bool commutative, handle *made);
int mr_combining(const struct collective *call, char *send, char *recv);
void mr_open_relay(void);
struct operands *mr_await_operands(void);
void mr_combined(void);

// access.c

// A run is some elements of one datatype.
struct run {
    int64_t count;
    handle type;
};

extern char mr_one;

enum remote_verb { PUT, GET, ACCUMULATE, GET_ACCUMULATE, FETCH_AND_OP, COMPARE_AND_SWAP };

int mr_remote(enum remote_verb verb, handle window, char *origin, struct run local, char *result, int rank,
              int64_t at, struct run target, handle op);

#endif
