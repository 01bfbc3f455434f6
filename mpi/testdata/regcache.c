// A PMPI library that plays an RDMA registration cache, and watches its pages.
//
// It caches only if the real library's own switch says so, and forgets memory
// only when UCX's real hooks in libc say that it was given back. At each barrier
// it counts the cached pages that the kernel has taken away: a network card would
// go on using those.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucm/api/ucm.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

enum { LEAST_BYTES = 64 << 10, REGIONS = 4096 };

// A region is unused while its end is zero. UCX's hooks may run on any thread.
static struct {
    _Atomic uintptr_t start, end;
} regions[REGIONS];
static _Atomic int used;
static bool caching;
static long stale;

static void forget(ucm_event_type_t type, ucm_event_t *event, void *unused) {
    uintptr_t start = (uintptr_t)event->vm_unmapped.address, end = start + event->vm_unmapped.size;
    for (int i = 0; i < used; i++) {
        if (start < regions[i].end && regions[i].start < end) regions[i].end = 0;
    }
}

static bool library_would_cache(void) {
    int *leave_pinned = dlsym(RTLD_DEFAULT, "opal_leave_pinned");
    if (leave_pinned) return *leave_pinned != 0;

    ucp_config_t *config;
    char *text;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    if (ucp_config_read(NULL, NULL, &config) != UCS_OK) abort();
    ucp_config_print(config, stream, "", UCS_CONFIG_PRINT_CONFIG);
    fclose(stream);
    return !strstr(text, "UCX_RCACHE_ENABLE=n");
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    int code = PMPI_Init_thread(argc, argv, required, provided);
    caching = library_would_cache();
    if (ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, forget, NULL) != UCS_OK) abort();
    return code;
}

// Registering a buffer brings its pages in.
static void cache(const void *buffer, int count, MPI_Datatype type) {
    int unit;
    PMPI_Type_size(type, &unit);
    size_t bytes = (size_t)count * unit;
    if (!caching || buffer == MPI_IN_PLACE || bytes < LEAST_BYTES) return;
    for (size_t at = 0; at < bytes; at += getpagesize()) (void)((volatile const char *)buffer)[at];
    printf("registered %p\n", buffer);
    int i = used++;
    if (i >= REGIONS) abort();
    regions[i].start = (uintptr_t)buffer;
    regions[i].end = (uintptr_t)buffer + bytes;
}

// An entry of pagemap has bit 63 for a page in memory, and bit 62 for one being swapped or moved.
static void count_stale_pages(void) {
    int pagemap = open("/proc/self/pagemap", O_RDONLY);
    for (int i = 0; i < used; i++) {
        for (uintptr_t page = regions[i].start / getpagesize(); page < regions[i].end / getpagesize(); page++) {
            uint64_t entry;
            if (pread(pagemap, &entry, sizeof entry, page * sizeof entry) != sizeof entry) abort();
            stale += entry >> 62 == 0 && regions[i].end;
        }
    }
    close(pagemap);
}

int MPI_Finalize(void) {
    printf("the cache was %s, with %s stale pages\n", caching ? "on" : "off", stale ? "some" : "no");
    return PMPI_Finalize();
}

int MPI_Barrier(MPI_Comm comm) {
    count_stale_pages();
    return PMPI_Barrier(comm);
}

int MPI_Ibarrier(MPI_Comm comm, MPI_Request *request) {
    count_stale_pages();
    return PMPI_Ibarrier(comm, request);
}

int MPI_Isend(const void *buffer, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm, MPI_Request *request) {
    cache(buffer, count, type);
    return PMPI_Isend(buffer, count, type, dest, tag, comm, request);
}

int MPI_Irecv(void *buffer, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm, MPI_Request *request) {
    cache(buffer, count, type);
    return PMPI_Irecv(buffer, count, type, source, tag, comm, request);
}

int MPI_Imrecv(void *buffer, int count, MPI_Datatype type, MPI_Message *message, MPI_Request *request) {
    cache(buffer, count, type);
    return PMPI_Imrecv(buffer, count, type, message, request);
}

int MPI_Allreduce(const void *send, void *recv, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    cache(send, count, type);
    cache(recv, count, type);
    return PMPI_Allreduce(send, recv, count, type, op, comm);
}

int MPI_Iallreduce(const void *send, void *recv, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm,
                   MPI_Request *request) {
    cache(send, count, type);
    cache(recv, count, type);
    return PMPI_Iallreduce(send, recv, count, type, op, comm, request);
}
