// Loading the library, and undoing what it does to the process.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>

#include "shim.h"

struct functions mr_mpi;
struct abi mr_abi;

// mr_open returns the loader's complaint, or NULL. MPI's own plug-ins need RTLD_GLOBAL.
const char *mr_open(const char *name) {
    return dlopen(name, RTLD_NOW | RTLD_GLOBAL) ? NULL : dlerror();
}

// The whole process is searched, so that a profiler in LD_PRELOAD comes first.
uintptr_t mr_symbol(const char *name) { return (uintptr_t)dlsym(RTLD_DEFAULT, name); }

// mr_bind returns the name of a function that is missing, or NULL.
const char *mr_bind(void) {
#define BIND(name, ...)                                                                            \
    if (!(mr_mpi.name = dlsym(RTLD_DEFAULT, "MPI_" #name))) return "MPI_" #name;
#define BIND_BOTH(name, nonblocking, ...) BIND(name) BIND(nonblocking)
    DIRECT_FUNCTIONS(BIND)
    INNER_FUNCTIONS(BIND)
    COLLECTIVE_FUNCTIONS(BIND_BOTH)
    return NULL;
}

// mr_path returns the file of the MPI that is in this process, or NULL.
const char *mr_path(void) {
    Dl_info info;
    void *init = dlsym(RTLD_DEFAULT, "PMPI_Init_thread");
    return init && dladdr(init, &info) ? info.dli_fname : NULL;
}

// For the workaround signal-handlers.
static struct sigaction saved[NSIG];

void mr_save_signals(void) {
    for (int number = 1; number < NSIG; number++) sigaction(number, NULL, &saved[number]);
}

void mr_restore_signals(void) {
    for (int number = 1; number < NSIG; number++) sigaction(number, &saved[number], NULL);
}

extern void __cxa_finalize(void *);

// mr_run_exit_handlers does all that C's exit does short of ending the process,
// which is left to Go so that coverage and the race detector can report.
void mr_run_exit_handlers(void) {
    __cxa_finalize(NULL);
    fflush(NULL);
}
