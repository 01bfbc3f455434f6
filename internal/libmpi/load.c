// Loading the library, and undoing what it does to the process.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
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
#define BIND_IF_THERE(name, ...) mr_mpi.name = dlsym(RTLD_DEFAULT, "MPI_" #name);
    OPTIONAL_FUNCTIONS(BIND_IF_THERE)
    return NULL;
}

// mr_abi_version returns the major version of the standard ABI, or -1 if the library has another.
int mr_abi_version(void) {
    int major = -1, minor = -1;
    if (mr_mpi.Abi_get_version) mr_mpi.Abi_get_version(&major, &minor);
    return major;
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

// mr_use_signal_stacks keeps handlers that were installed earlier off Go's small stacks.
void mr_use_signal_stacks(void) {
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) || action.sa_flags & SA_ONSTACK) continue;
        if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) continue;
        action.sa_flags |= SA_ONSTACK;
        sigaction(number, &action, NULL);
    }
}

extern void __cxa_finalize(void *);

// A library registers its exit handlers under the address of its __dso_handle. That
// symbol is hidden, but it is a word of the library's data that points to itself.
// Any other such word has no handlers.
static int finalize_if_holds(struct dl_phdr_info *library, size_t size, void *function) {
    const ElfW(Phdr) *first = library->dlpi_phdr, *end = first + library->dlpi_phnum;
    bool holds = false;
    for (const ElfW(Phdr) *part = first; part < end; part++) {
        holds |= part->p_type == PT_LOAD && (uintptr_t)function - (library->dlpi_addr + part->p_vaddr) < part->p_memsz;
    }
    // The program itself has no name, and keeps its handlers.
    for (const ElfW(Phdr) *part = first; holds && *library->dlpi_name && part < end; part++) {
        if (part->p_type != PT_LOAD || !(part->p_flags & PF_W)) continue;
        void **words = (void **)((library->dlpi_addr + part->p_vaddr) & ~(sizeof(void *) - 1));
        for (size_t i = 0; i < part->p_filesz / sizeof *words; i++) {
            if (words[i] == &words[i]) __cxa_finalize(&words[i]);
        }
    }
    return holds;
}

// mr_run_exit_handlers does all that C's exit does short of ending the process,
// which is left to Go so that coverage and the race detector can report. For a
// program that goes on, it runs only those of MPI and of a profiler around it.
void mr_run_exit_handlers(bool only_mpis) {
    if (only_mpis) {
        dl_iterate_phdr(finalize_if_holds, dlsym(RTLD_DEFAULT, "MPI_Init_thread"));
        dl_iterate_phdr(finalize_if_holds, dlsym(RTLD_DEFAULT, "PMPI_Init_thread"));
    } else {
        __cxa_finalize(NULL);
    }
    fflush(NULL);
}
