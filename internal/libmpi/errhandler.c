// MPI has one error handler for a communicator, but Go wants errors returned, and
// C code that shares the communicator expects them to be fatal. This handler does
// each for its own caller.
#include <stdio.h>

#include "shim.h"

__thread bool mr_calling;

static void on_error(void *comm, int *code, ...) {
    if (mr_calling) return;
    char text[MAX_TEXT];
    int length = 0;
    mr_mpi.Error_string(*code, text, &length);
    fprintf(stderr, "fatal error in an MPI call from C: %.*s\n", length, text);
    mr_mpi.Abort(mr_abi.world, 1);
}

int mr_create_errhandler(handle *made) { return mr_mpi.Comm_create_errhandler(on_error, made); }
