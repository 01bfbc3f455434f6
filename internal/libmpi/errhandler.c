// MPI has one error handler for a communicator, but Go wants errors returned, and
// C code that shares the communicator expects them to be fatal. This handler does
// each for its own caller.
#include <stdio.h>

#include "shim.h"

__thread bool mr_calling;

// caught is the last error that the handler saw in a call of ours.
static __thread int caught __attribute__((tls_model("initial-exec")));

static void on_error(void *comm, int *code, ...) {
    caught = *code;
    if (mr_calling) return;
    char text[MAX_TEXT];
    int length = 0;
    mr_mpi.Error_string(*code, text, &length);
    fprintf(stderr, "fatal error in an MPI call from C: %.*s\n", length, text);
    mr_mpi.Abort(mr_abi.world, 1);
}

int mr_create_errhandler(handle *made) { return mr_mpi.Comm_create_errhandler(on_error, made); }

// MPICH 5 returns success from a call whose error went to a handler such as this.
// So each function is called through a wrapper, which returns what was caught.
// Every argument is an integer or a pointer, and so one signature fits them all,
// as functions.h explains; a function ignores those past its own.
#define PARAMETERS                                                                                 \
    handle a, handle b, handle c, handle d, handle e, handle f, handle g, handle h, handle i,      \
        handle j, handle k, handle l, handle m

#define WRAPPER(name, ...)                                                                         \
    static int (*unwrapped_##name)(PARAMETERS);                                                    \
    static int wrapped_##name(PARAMETERS) {                                                        \
        caught = 0;                                                                                \
        int code = unwrapped_##name(a, b, c, d, e, f, g, h, i, j, k, l, m);                        \
        return code ? code : caught;                                                               \
    }
#define WRAPPERS(name, nonblocking, ...) WRAPPER(name) WRAPPER(nonblocking)

DIRECT_FUNCTIONS(WRAPPER)
INNER_FUNCTIONS(WRAPPER)
OPTIONAL_FUNCTIONS(WRAPPER)
COLLECTIVE_FUNCTIONS(WRAPPERS)

void mr_return_caught_errors(void) {
#define WRAP(name, ...)                                                                            \
    if ((unwrapped_##name = (void *)mr_mpi.name)) mr_mpi.name = (void *)wrapped_##name;
#define WRAP_BOTH(name, nonblocking, ...) WRAP(name) WRAP(nonblocking)
    DIRECT_FUNCTIONS(WRAP)
    INNER_FUNCTIONS(WRAP)
    OPTIONAL_FUNCTIONS(WRAP)
    COLLECTIVE_FUNCTIONS(WRAP_BOTH)
}
