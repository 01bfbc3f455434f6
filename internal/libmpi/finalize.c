// A hook inside MPI_Finalize, for a library with MPICH's ABI, whose handles are ints.
// It calls PMPI, since a profiler has closed its books by then.
#include <stddef.h>

#include "_cgo_export.h"

typedef int delete_function(int comm, int key, void *value, void *state);

static int deleted(int comm, int key, void *value, void *state) {
    mrFinalizing();
    return 0;
}

// MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, the oldest last.
int mr_hook_finalize(handle self) {
    static bool hooked;
    if (hooked) return 0;
    hooked = true;
    int (*create)(void *, delete_function *, int *, void *) = (void *)mr_symbol("PMPI_Comm_create_keyval");
    int (*set)(int, int, void *) = (void *)mr_symbol("PMPI_Comm_set_attr");
    int (*release)(int *) = (void *)mr_symbol("PMPI_Comm_free_keyval");
    int key, code = create(NULL, deleted, &key, NULL);
    if (code || (code = set((int)self, key, NULL))) return code;
    return release(&key); // the attribute keeps it alive
}

int mr_meet(handle world) { return ((int (*)(int))mr_symbol("PMPI_Barrier"))((int)world); }
