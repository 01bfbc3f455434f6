// A library that has MPI's functions, but an ABI of its own.
#include <string.h>

#include "../../internal/libmpi/functions.h"

#define STUB(name, ...)                                                                            \
    int MPI_##name(char *text) {                                                                   \
        if (!strcmp(#name, "Get_library_version")) strcpy(text, "Foreign MPI 1.0");                \
        return 0;                                                                                  \
    }
#define STUBS(name, nonblocking, ...) STUB(name) STUB(nonblocking)

DIRECT_FUNCTIONS(STUB)
INNER_FUNCTIONS(STUB)
COLLECTIVE_FUNCTIONS(STUBS)

int PMPI_Init_thread(void) { return 0; }
