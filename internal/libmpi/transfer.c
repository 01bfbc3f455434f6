// Point-to-point calls, each with a bounded poll.
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "shim.h"

int mr_eager_tests;

struct poll {
    int64_t patience, deadline, eager_until;
    int tests, rounds;
};

static int64_t now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * INT64_C(1000000000) + t.tv_nsec;
}

// is_eager reports whether a poll may go on without yielding. Counting its tests spares most of them
// the clock. But MPI itself may yield in each, and on a busy host a thousand then take seconds.
static bool is_eager(struct poll *poll, int tests) {
    enum { ROUNDS_A_READING = 16, LONGEST = 1000000 }; // nanoseconds
    if (poll->tests >= mr_eager_tests) return false;
    poll->tests += tests;
    if (++poll->rounds % ROUNDS_A_READING) return true;
    if (!poll->eager_until) {
        poll->eager_until = now() + LONGEST;
    } else if (now() > poll->eager_until) {
        poll->tests = mr_eager_tests;
    }
    return true;
}

// again reports whether to go on after a round of tests that found nothing. It
// yields, because the rank that is awaited may need this very core.
static bool again(struct poll *poll, int tests) {
    if (poll->patience <= 0) return false;
    if (is_eager(poll, tests)) return true;
    if (!poll->deadline) poll->deadline = now() + poll->patience;
    sched_yield();
    return now() < poll->deadline;
}

// pack lays handles out as an array of the ABI's own type.
static void pack(char *packed, const handle *handles, int n) {
    for (int i = 0; i < n; i++) {
        if (mr_abi.handle_bytes == sizeof(int)) {
            ((int *)packed)[i] = (int)handles[i];
        } else {
            ((handle *)packed)[i] = handles[i];
        }
    }
}

static handle unpack(const char *packed, int i) {
    return mr_abi.handle_bytes == sizeof(int) ? ((const unsigned *)packed)[i] : ((const handle *)packed)[i];
}

// mr_span describes n elements with a count that fits an int. If the type is not
// the element's, the caller frees it.
int mr_span(int64_t n, handle element, int *count, handle *type) {
    if (n <= INT_MAX) {
        *count = (int)n;
        *type = element;
        return 0;
    }
    enum { BLOCK = 1 << 30 };
    int64_t lower = 0, unit = 0;
    handle types[2] = {0, element};
    int code = mr_mpi.Type_get_extent(element, &lower, &unit);
    if (code || (code = mr_mpi.Type_contiguous(BLOCK, element, &types[0]))) return code;

    int lengths[2] = {(int)(n / BLOCK), (int)(n % BLOCK)};
    int64_t offsets[2] = {0, (n - lengths[1]) * unit};
    _Alignas(handle) char packed[sizeof types];
    pack(packed, types, 2);
    *count = 1;
    *type = 0;
    code = mr_mpi.Type_create_struct(2, lengths, offsets, packed, type);
    mr_mpi.Type_free(&types[0]);
    return code ? code : mr_mpi.Type_commit(type);
}

static void read_envelope(struct outcome *out, const int *words) {
    out->source = words[mr_abi.source_word];
    out->tag = words[mr_abi.tag_word];
    int count = 0;
    mr_mpi.Get_count(words, mr_abi.byte, &count);
    out->bytes = count;
    if (count < 0) mr_mpi.Get_elements_x(words, mr_abi.byte, &out->bytes);
}

static bool was_cancelled(const int *words) {
    int cancelled = 0;
    mr_mpi.Test_cancelled(words, &cancelled);
    return cancelled;
}

static void await(struct outcome *out, status *state, int64_t patience) {
    struct poll poll = {.patience = patience};
    int done = 0;
    do {
        out->code = mr_mpi.Test(&out->pending, &done, state);
    } while (!out->code && !done && again(&poll, 1));
    out->done = out->code || done;
}

// For MRECV, comm is the matched message. With negative patience nothing is tested.
void mr_transfer(struct outcome *out, enum verb verb, char *buffer, int64_t n, handle element, int peer,
                 int tag, handle comm, int64_t patience) {
    CALLING;
    int count;
    handle type;
    out->code = mr_span(n, element, &count, &type);
    if (!out->code) {
        switch (verb) {
        case SEND:
            out->code = mr_mpi.Isend(buffer, count, type, peer, tag, comm, &out->pending);
            break;
        case SSEND:
            out->code = mr_mpi.Issend(buffer, count, type, peer, tag, comm, &out->pending);
            break;
        case RECV:
            out->code = mr_mpi.Irecv(buffer, count, type, peer, tag, comm, &out->pending);
            break;
        case MRECV:
            out->code = mr_mpi.Imrecv(buffer, count, type, &comm, &out->pending);
            break;
        case SEND_INIT:
            out->code = mr_mpi.Send_init(buffer, count, type, peer, tag, comm, &out->pending);
            break;
        case RECV_INIT:
            out->code = mr_mpi.Recv_init(buffer, count, type, peer, tag, comm, &out->pending);
            break;
        }
        if (type != element) mr_mpi.Type_free(&type);
    }
    out->done = out->code;
    if (out->done || patience < 0) return;

    status state = {0};
    await(out, &state, patience);
    if (out->done && verb >= RECV) read_envelope(out, state.words);
}

void mr_test(struct outcome *out, handle request, int64_t patience) {
    CALLING;
    out->pending = request;
    status state = {0};
    await(out, &state, patience);
    if (out->done) {
        read_envelope(out, state.words);
        out->cancelled = was_cancelled(state.words);
    }
}

// A stopwatch adds up the time of the tests that moved data. MPI does not say which
// did, but they take far longer than the quickest. The first is not counted,
// since after a sleep it is slow anyway.
struct stopwatch {
    int64_t quickest, busy;
    int tests;
};

static void time_test(struct stopwatch *watch, int64_t took) {
    if (!watch->tests++ || took < watch->quickest) watch->quickest = took;
    if (watch->tests > 1 && took > 4 * watch->quickest + 2000) watch->busy += took;
}

// each_has_code reports whether the code of MPI_Testsome only points to those in its statuses.
static bool each_has_code(int code) {
    int class = 0;
    if (code) mr_mpi.Error_class(code, &class);
    return class == mr_abi.err_in_status;
}

// complete fills the outcome of a request from the status in place i of an array.
static void complete(struct outcome *out, handle request, const char *states, int i, bool has_code) {
    const int *words = (const int *)(states + (size_t)i * mr_abi.status_bytes);
    out->pending = request;
    out->code = has_code ? words[mr_abi.error_word] : 0;
    out->done = true;
    out->cancelled = !out->not_cancelled && was_cancelled(words);
    if (!out->no_envelope) read_envelope(out, words);
}

// mr_test_some reports the first *done entries of indices and outcomes. If busy is
// not NULL, it gets the time that went in moving data.
int mr_test_some(int n, const handle *requests, int *indices, struct outcome *outcomes, int *done,
                 int64_t patience, int64_t *busy) {
    CALLING;
    char *packed = calloc(n, sizeof(handle) + sizeof(status));
    if (!packed) return mr_abi.err_no_mem;
    char *states = packed + n * sizeof(handle);
    pack(packed, requests, n);

    struct poll poll = {.patience = patience};
    int code;
    struct stopwatch watch = {0};
    do {
        int64_t start = busy ? now() : 0;
        code = mr_mpi.Testsome(n, packed, done, indices, states);
        if (busy) time_test(&watch, now() - start);
    } while (!code && !*done && again(&poll, busy ? INT_MAX / 2 : 1 + n / 16));
    if (busy) *busy = watch.busy;

    bool has_code = each_has_code(code);
    if (has_code) code = 0;
    for (int i = 0; !code && i < *done; i++) complete(&outcomes[i], unpack(packed, indices[i]), states, i, has_code);
    free(packed);
    return code;
}

// mr_test_all polls the pending request of each outcome, until all are done.
int mr_test_all(int n, struct outcome *outcomes, int64_t patience) {
    CALLING;
    handle requests[BATCH];
    _Alignas(handle) char packed[sizeof requests], states[BATCH * sizeof(status)];
    for (int i = 0; i < n; i++) requests[i] = outcomes[i].pending;
    pack(packed, requests, n);

    struct poll poll = {.patience = patience};
    int left = n, done, indices[BATCH];
    do {
        int code = mr_mpi.Testsome(n, packed, &done, indices, states);
        if (code && !each_has_code(code)) return code;
        for (int i = 0; i < done; i++, left--) complete(&outcomes[indices[i]], unpack(packed, indices[i]), states, i, code);
    } while (left && (done > 0 || again(&poll, 1 + n / 16)));
    return 0;
}

// Open MPI may replace a persistent request as it starts it.
int mr_start_all(int n, handle *requests) {
    CALLING;
    _Alignas(handle) char packed[BATCH * sizeof(handle)];
    pack(packed, requests, n);
    int code = mr_mpi.Startall(n, packed);
    for (int i = 0; i < n; i++) requests[i] = unpack(packed, i);
    return code;
}

void mr_probe(struct outcome *out, int source, int tag, handle comm, bool match, int64_t patience) {
    CALLING;
    struct poll poll = {.patience = patience};
    status state = {0};
    int found = 0;
    do {
        out->code = match ? mr_mpi.Improbe(source, tag, comm, &found, &out->pending, &state)
                          : mr_mpi.Iprobe(source, tag, comm, &found, &state);
    } while (!out->code && !found && again(&poll, 1));
    out->done = out->code || found;
    if (found) read_envelope(out, state.words);
}
