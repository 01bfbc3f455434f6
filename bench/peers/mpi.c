// The loops of `millrace bench`, in C, under MPI_THREAD_MULTIPLE.
//
//     mpirun -n 2 mpi NAME -m MIN:MAX -i ITERATIONS -x WARMUP [-W WINDOW] [-t THREADS]
//
// It prints rows as `millrace bench --json` does, in microseconds or MB/s. MPI's errors are fatal.
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

enum { MOST_THREADS = 128, MOST_WINDOW = 1024 };

static int rank, ranks, size, window = 64, threads = 2;
static char *send, *recv; // each holds `size` bytes for every rank or thread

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

struct player {
    int thread, of, iterations, count;
    MPI_Datatype type;
    double spent;
};

static void *ping_pong(void *argument) {
    struct player *p = argument;
    char *out = send + (size_t)p->thread * size, *in = recv + (size_t)p->thread * size;
    double start = microseconds();
    for (int i = p->thread; i < p->iterations; i += p->of) {
        if (rank == 0) MPI_Send(out, p->count, p->type, 1, p->thread, WORLD);
        MPI_Recv(in, p->count, p->type, 1 - rank, p->thread, WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(out, p->count, p->type, 0, p->thread, WORLD);
    }
    p->spent = microseconds() - start;
    return NULL;
}

static double latency(int n) {
    struct player p = {.of = 1, .iterations = n, .count = size, .type = MPI_BYTE};
    ping_pong(&p);
    return p.spent / n / 2;
}

static double latency_mt(int n) {
    struct player players[MOST_THREADS];
    pthread_t ids[MOST_THREADS];
    for (int t = 0; t < threads; t++) {
        players[t] = (struct player){.thread = t, .of = threads, .iterations = n, .count = size, .type = MPI_BYTE};
        if (pthread_create(&ids[t], NULL, ping_pong, &players[t])) fail("cannot start a thread");
    }
    double spent = 0;
    for (int t = 0; t < threads; t++) {
        pthread_join(ids[t], NULL);
        spent += players[t].spent;
    }
    return spent / n / 2;
}

static double windows(int n, int out, int in, int persistent) {
    static MPI_Request requests[2 * MOST_WINDOW];
    static MPI_Status statuses[2 * MOST_WINDOW];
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

static double bw(int n) { return windows(n, window * (1 - rank), window * rank, 0); }
static double bw_persistent(int n) { return windows(n, window * (1 - rank), window * rank, 1); }
static double bibw(int n) { return windows(n, window, window, 0); }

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
static double get_bw(int n) { return (double)size * window / one_sided(n, window); }

// These two are the loops of bench/figures/views: runs of RUN doubles, with gaps as long between them.
enum { RUN = 128 };

static MPI_Datatype runs(void) {
    MPI_Datatype type;
    MPI_Type_vector(size / sizeof(double) / RUN, RUN, 2 * RUN, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    return type;
}

static double latency_view(int n) {
    struct player p = {.of = 1, .iterations = n, .count = 1, .type = runs()};
    ping_pong(&p);
    MPI_Type_free(&p.type);
    return p.spent / n / 2;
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

static void reduce_scatter(void) {
    MPI_Reduce_scatter_block(send, recv, floats() / ranks, MPI_FLOAT, MPI_SUM, WORLD);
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
    return spent / n / ranks;
}

static const struct benchmark {
    const char *name;
    double (*pair)(int);
    void (*collective)(void);
} benchmarks[] = {
    {"latency", latency, NULL},     {"latency_mt", latency_mt, NULL},
    {"bw", bw, NULL},               {"bibw", bibw, NULL},
    {"barrier", NULL, barrier},     {"bcast", NULL, bcast},
    {"reduce", NULL, reduce},       {"allreduce", NULL, allreduce},
    {"allgather", NULL, allgather}, {"alltoall", NULL, alltoall},
    {"reduce_scatter", NULL, reduce_scatter},
    {"bw_persistent", bw_persistent, NULL},
    {"put_latency", put_latency, NULL},
    {"get_bw", get_bw, NULL},
    {"latency_view", latency_view, NULL},
    {"write_all", write_all, NULL},
};

static const struct benchmark *find(const char *name) {
    for (size_t i = 0; name && i < sizeof benchmarks / sizeof *benchmarks; i++) {
        if (!strcmp(name, benchmarks[i].name)) return &benchmarks[i];
    }
    fail("no such benchmark");
    return NULL;
}

static double measure(const struct benchmark *b, int n) {
    MPI_Barrier(WORLD);
    return b->pair ? b->pair(n) : time_collective(b->collective, n);
}

int main(int argc, char **argv) {
    int level, least = 0, most = 0, iterations = 0, warmup = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    if (level < MPI_THREAD_MULTIPLE) fail("MPI_THREAD_MULTIPLE was refused");
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);

    for (int flag; (flag = getopt(argc, argv, "m:i:x:W:t:")) != -1;) {
        switch (flag) {
        case 'm': if (sscanf(optarg, "%d:%d", &least, &most) != 2) fail("-m takes MIN:MAX"); break;
        case 'i': iterations = atoi(optarg); break;
        case 'x': warmup = atoi(optarg); break;
        case 'W': window = atoi(optarg); break;
        case 't': threads = atoi(optarg); break;
        default: fail("unknown flag");
        }
    }
    const struct benchmark *b = find(argv[optind]);
    if (b->pair && ranks != 2) fail("this benchmark needs 2 ranks");
    if (iterations < 1 || warmup < 0 || least < 0 || most > 1 << 29) fail("bad -m, -i or -x");
    if (window < 1 || window > MOST_WINDOW || threads < 1 || threads > MOST_THREADS) fail("bad -W or -t");

    if (rank == 0) printf("{\"rows\": [");
    for (size = least; size <= most; size = size ? 2 * size : 1) {
        size_t bytes = (size_t)size * (threads > ranks ? threads : ranks);
        send = allocate(bytes);
        recv = allocate(bytes);
        measure(b, warmup);
        double figure = measure(b, iterations);
        if (rank == 0) printf("%s{\"bytes\": %d, \"average\": %.4f}", size == least ? "" : ", ", size, figure);
        free(send);
        free(recv);
    }
    if (rank == 0) puts("]}");
    // Between hosts, MPICH 4.0 can hang in Finalize unless every rank is out of MPI first.
    MPI_Barrier(MPI_COMM_WORLD);
    nanosleep(&(struct timespec){.tv_nsec = 150 * 1000 * 1000}, NULL);
    MPI_Finalize();
}
