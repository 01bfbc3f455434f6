// A PMPI profiler. It reports from an exit handler, can play an MPI without threads, and can be slow.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int sends;

// dawdle outlasts the limit on MPI_Finalize, if SLOW names this moment.
static void dawdle(const char *moment) {
    if (!getenv("SLOW") || strcmp(getenv("SLOW"), moment)) return;
    for (unsigned left = 15; left;) left = sleep(left);
}

static void report(void) {
    dawdle("exit");
    printf("the profiler saw %d sends\n", sends);
}

int MPI_Finalize(void) {
    int rank, found;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) dawdle("before");
    // Rank 0 is still making calls when the others go on.
    for (double until = PMPI_Wtime() + 0.5; rank == 0 && getenv("SLOW") && PMPI_Wtime() < until;) {
        PMPI_Iprobe(0, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    }
    int code = PMPI_Finalize();
    dawdle("after");
    return code;
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
    atexit(report);
    return PMPI_Init_thread(argc, argv, getenv("REFUSE_THREADS") ? MPI_THREAD_FUNNELED : required, provided);
}

int MPI_Issend(const void *buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm, MPI_Request *request) {
    sends++;
    return PMPI_Issend(buf, count, type, dest, tag, comm, request);
}

// A probe is as slow as one that yields its core on a busy host.
int MPI_Iprobe(int source, int tag, MPI_Comm comm, int *found, MPI_Status *status) {
    if (getenv("SLOW_PROBES")) usleep(100000);
    return PMPI_Iprobe(source, tag, comm, found, status);
}
