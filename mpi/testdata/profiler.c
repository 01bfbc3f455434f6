// A PMPI profiler. It reports from an exit handler, and can play an MPI without threads.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int sends;

static void report(void) { printf("the profiler saw %d sends\n", sends); }

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    atexit(report);
    return PMPI_Init_thread(argc, argv, getenv("REFUSE_THREADS") ? MPI_THREAD_FUNNELED : required, provided);
}

int MPI_Issend(const void *buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm, MPI_Request *request) {
    sends++;
    return PMPI_Issend(buf, count, type, dest, tag, comm, request);
}
