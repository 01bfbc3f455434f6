// The loops of `millrace bench` and of messages/, in C, under MPI_THREAD_MULTIPLE.
//
//     mpirun -n 2 mpi NAME:BYTES:ITERATIONS...
//
// Each argument is a trial, which follows a warm-up of a tenth as many iterations. For each it prints
// a line of JSON with one figure: microseconds or MB/s. MPI's errors are fatal.
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

enum { WINDOW = 64, RANKS = 2 };

static int rank, size;
static char *send, *recv; // each holds `size` bytes for every rank

static void fail(const char *why) {
    fprintf(stderr, "mpi peer: %s\n", why);
    MPI_Abort(WORLD, 2);
}

static double microseconds(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e6 + t.tv_nsec / 1e3;
}

static char *allocate(size_t bytes) {
    void *memory = NULL;
    if (posix_memalign(&memory, 4096, bytes + 1)) fail("out of memory");
    return memset(memory, 'a', bytes);
}

// Point to point. Each makes n iterations and returns its figure.

static double ping_pong(int n, int count, MPI_Datatype type) {
    double start = microseconds();
    for (int i = 0; i < n; i++) {
        if (rank == 0) MPI_Send(send, count, type, 1, 0, WORLD);
        MPI_Recv(recv, count, type, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(send, count, type, 0, 0, WORLD);
    }
    return (microseconds() - start) / n / 2;
}

static double latency(int n) { return ping_pong(n, size, MPI_BYTE); }

static double windows(int n, int out, int in, int persistent) {
    static MPI_Request requests[2 * WINDOW];
    static MPI_Status statuses[2 * WINDOW];
    char reply[4] = {0};
    int peer = 1 - rank;
    if (persistent) {
        for (int k = 0; k < in; k++) MPI_Recv_init(recv, size, MPI_BYTE, peer, 0, WORLD, &requests[k]);
        for (int k = 0; k < out; k++) MPI_Send_init(send, size, MPI_BYTE, peer, 0, WORLD, &requests[in + k]);
    }
    double start = microseconds();
    for (int i = 0; i < n; i++) {
        if (persistent) {
            MPI_Startall(in + out, requests);
        } else {
            for (int k = 0; k < in; k++) MPI_Irecv(recv, size, MPI_BYTE, peer, 0, WORLD, &requests[k]);
            for (int k = 0; k < out; k++) MPI_Isend(send, size, MPI_BYTE, peer, 0, WORLD, &requests[in + k]);
        }
        MPI_Waitall(in + out, requests, statuses);
        if (!in) MPI_Recv(reply, sizeof reply, MPI_BYTE, peer, 1, WORLD, MPI_STATUS_IGNORE);
        if (!out) MPI_Send(reply, sizeof reply, MPI_BYTE, peer, 1, WORLD);
    }
    double spent = microseconds() - start;
    for (int k = 0; persistent && k < in + out; k++) MPI_Request_free(&requests[k]);
    return (double)size * (in + out) * n / spent;
}

static double bw(int n) { return windows(n, WINDOW * (1 - rank), WINDOW * rank, 0); }
static double bw_persistent(int n) { return windows(n, WINDOW * (1 - rank), WINDOW * rank, 1); }
static double bibw(int n) { return windows(n, WINDOW, WINDOW, 0); }

// one_sided returns the time in which rank 0 puts to rank 1, or gets a window from it, and flushes.
// The warm-up, n / 10 of the steps, has to be on the same window.
static double one_sided(int n, int gets) {
    size_t bytes = (size_t)size * (gets ? gets : 1);
    char *base, *local = allocate(bytes);
    MPI_Win win;
    MPI_Win_allocate((bytes + 4095) / 4096 * 4096, 1, MPI_INFO_NULL, WORLD, &base, &win);
    memset(base, 'a', bytes);
    MPI_Barrier(WORLD);
    double spent = 0;
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
        for (int i = -n / 10 - 1; i < n; i++) {
            if (i == 0) spent = -microseconds();
            if (!gets) MPI_Put(local, size, MPI_BYTE, 1, 0, size, MPI_BYTE, win);
            for (size_t at = 0; gets && at < bytes; at += size) MPI_Get(local + at, size, MPI_BYTE, 1, at, size, MPI_BYTE, win);
            MPI_Win_flush(1, win);
        }
        spent += microseconds();
        MPI_Win_unlock(1, win);
    }
    MPI_Win_free(&win);
    free(local);
    return spent / n;
}

static double put_latency(int n) { return one_sided(n, 0); }
static double get_bw(int n) { return (double)size * WINDOW / one_sided(n, WINDOW); }

// These two are the loops of messages/views.go: runs of RUN doubles, with gaps as long between them.
enum { RUN = 128 };

static MPI_Datatype runs(void) {
    MPI_Datatype type;
    MPI_Type_vector(size / sizeof(double) / RUN, RUN, 2 * RUN, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    return type;
}

static double latency_view(int n) {
    MPI_Datatype type = runs();
    double figure = ping_pong(n, 1, type);
    MPI_Type_free(&type);
    return figure;
}

static double write_all(int n) {
    char name[200];
    snprintf(name, sizeof name, "%s/millrace-write-%d", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp", getpid());
    MPI_Bcast(name, sizeof name, MPI_CHAR, 0, WORLD);
    MPI_File file;
    int mode = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    if (MPI_File_open(WORLD, name, mode, MPI_INFO_NULL, &file)) fail("cannot create a file");
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_Datatype type = runs();
    MPI_File_set_view(file, sizeof(double) * RUN * rank, MPI_DOUBLE, type, "native", MPI_INFO_NULL);
    double start = 0;
    for (int i = -n / 10 - 1; i < n; i++) {
        if (i == 0) start = microseconds();
        MPI_File_write_at_all(file, 0, send, size / sizeof(double), MPI_DOUBLE, MPI_STATUS_IGNORE);
    }
    double spent = microseconds() - start;
    MPI_File_close(&file);
    MPI_Type_free(&type);
    return spent / n;
}

// These are the atomics of messages/waiting.go.
enum { QUIET_MILLISECONDS = 100 };

static void compute(int milliseconds) {
    for (double start = microseconds(); microseconds() - start < 1e3 * milliseconds;) continue;
}

static MPI_Win counter(void) {
    int64_t *base;
    MPI_Win win;
    MPI_Win_allocate(4096, sizeof *base, MPI_INFO_NULL, WORLD, &base, &win);
    *base = 0;
    MPI_Barrier(WORLD);
    return win;
}

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double time_atomics(MPI_Win win, int n, int gap) {
    double *times = (double *)allocate((1 + n) * sizeof *times); // the first makes the connection, and doesn't count
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
    for (int i = 0; i <= n; i++) {
        if (i > 0) compute(i == 1 ? QUIET_MILLISECONDS : gap);
        int64_t one = 1, old;
        double start = microseconds();
        MPI_Fetch_and_op(&one, &old, MPI_INT64_T, 1, 0, MPI_SUM, win);
        MPI_Win_flush(1, win);
        times[i] = microseconds() - start;
        if (old != i) fail("the counter is wrong");
    }
    MPI_Win_unlock(1, win);
    qsort(times + 1, n, sizeof *times, ascending);
    double median = times[1 + n / 2];
    free(times);
    return median;
}

static double atomics_on_waiting_rank(int n, int gap) {
    MPI_Win win = counter();
    double median = 0;
    if (rank == 1) {
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
    } else {
        median = time_atomics(win, n, gap);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, WORLD);
    }
    MPI_Win_free(&win);
    return median;
}

static double atomic_alone(int n) { return atomics_on_waiting_rank(n, QUIET_MILLISECONDS); }
static double atomic_in_a_row(int n) { return atomics_on_waiting_rank(n, 0); }

// Collectives. Each makes one call.

static int floats(void) { return size / sizeof(float); }

static void barrier(void) { MPI_Barrier(WORLD); }
static void bcast(void) { MPI_Bcast(send, size, MPI_BYTE, 0, WORLD); }
static void allgather(void) { MPI_Allgather(send, size, MPI_BYTE, recv, size, MPI_BYTE, WORLD); }
static void alltoall(void) { MPI_Alltoall(send, size, MPI_BYTE, recv, size, MPI_BYTE, WORLD); }
static void allreduce(void) { MPI_Allreduce(MPI_IN_PLACE, send, floats(), MPI_FLOAT, MPI_SUM, WORLD); }

static void reduce(void) {
    MPI_Reduce(rank ? send : MPI_IN_PLACE, rank ? NULL : send, floats(), MPI_FLOAT, MPI_SUM, 0, WORLD);
}

static void reduce_scatter_block(void) {
    MPI_Reduce_scatter_block(send, recv, floats() / RANKS, MPI_FLOAT, MPI_SUM, WORLD);
}

static double time_collective(void (*call)(void), int n) {
    double spent = 0;
    for (int i = 0; i < n; i++) {
        MPI_Barrier(WORLD);
        double start = microseconds();
        call();
        spent += microseconds() - start;
    }
    MPI_Allreduce(MPI_IN_PLACE, &spent, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    return spent / n / RANKS;
}

static const struct benchmark {
    const char *name;
    double (*pair)(int);
    void (*collective)(void);
    int cold; // whether it goes without a warm-up
} benchmarks[] = {
    {"latency", .pair = latency},
    {"bw", .pair = bw},
    {"bibw", .pair = bibw},
    {"bw_persistent", .pair = bw_persistent},
    {"put_latency", .pair = put_latency},
    {"get_bw", .pair = get_bw},
    {"latency_view", .pair = latency_view},
    {"write_all", .pair = write_all, .cold = 1},
    {"atomic_alone", .pair = atomic_alone, .cold = 1},
    {"atomic_in_a_row", .pair = atomic_in_a_row, .cold = 1},
    {"barrier", .collective = barrier},
    {"bcast", .collective = bcast},
    {"reduce", .collective = reduce},
    {"allreduce", .collective = allreduce},
    {"allgather", .collective = allgather},
    {"alltoall", .collective = alltoall},
    {"reduce_scatter_block", .collective = reduce_scatter_block},
};

static const struct benchmark *find(const char *name) {
    for (size_t i = 0; i < sizeof benchmarks / sizeof *benchmarks; i++) {
        if (!strcmp(name, benchmarks[i].name)) return &benchmarks[i];
    }
    fail("no such benchmark");
    return NULL;
}

static double measure(const struct benchmark *b, int n) {
    MPI_Barrier(WORLD);
    return b->pair ? b->pair(n) : time_collective(b->collective, n);
}

static void run_trial(const char *trial) {
    char name[40];
    int iterations;
    if (sscanf(trial, "%39[^:]:%d:%d", name, &size, &iterations) != 3 || size < 0 || size > 1 << 29 || iterations < 1) {
        fail("a trial is NAME:BYTES:ITERATIONS, of at most 512 MiB and at least one iteration");
    }
    const struct benchmark *b = find(name);
    send = allocate((size_t)size * RANKS);
    recv = allocate((size_t)size * RANKS);
    if (!b->cold) measure(b, iterations / 10 + 1);
    double figure = measure(b, iterations);
    if (rank == 0) printf("{\"figure\": %g}\n", figure);
    free(send);
    free(recv);
}

int main(int argc, char **argv) {
    int level, ranks;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    if (level < MPI_THREAD_MULTIPLE) fail("MPI_THREAD_MULTIPLE was refused");
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    if (ranks != RANKS) fail("this needs 2 ranks");
    for (int i = 1; i < argc; i++) run_trial(argv[i]);
    // Between hosts, MPICH 4.0 can hang in Finalize unless every rank is out of MPI first.
    MPI_Barrier(WORLD);
    nanosleep(&(struct timespec){.tv_nsec = 150 * 1000 * 1000}, NULL);
    MPI_Finalize();
}
