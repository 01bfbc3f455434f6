#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

// Only glibc has such arenas.
#ifdef M_ARENA_MAX

static int user_has_chosen(void) {
    const char *tunables = getenv("GLIBC_TUNABLES");
    return getenv("MALLOC_ARENA_MAX") != NULL || (tunables != NULL && strstr(tunables, "glibc.malloc.arena_max") != NULL);
}

__attribute__((constructor)) static void limit_arenas(void) {
    struct rlimit addresses;
    if (getrlimit(RLIMIT_AS, &addresses) == 0 && addresses.rlim_cur != RLIM_INFINITY && !user_has_chosen()) {
        mallopt(M_ARENA_MAX, 1);
    }
}

#endif
