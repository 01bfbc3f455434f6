// No MPI copes with a read or a write that the system fails. Open MPI's collective
// calls report success, and so does its close. In both libraries the rank that meets
// the failure may leave a collective early, or keep a lock, and the others then hang.
//
// So these definitions take the place of libc's. While a thread is guarded, they finish
// any transfer that comes up short. If that fails, they keep the errno for our caller
// and tell the library that all went well, so that it carries the call through with
// the other ranks. Any other use passes through unchanged.
#define _GNU_SOURCE
#undef _FILE_OFFSET_BITS // these two would rename or define the functions below
#undef _FORTIFY_SOURCE
#include <aio.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "file.h"

// NEXT is the definition that ours hides: libc's, or that of a profiler.
#define NEXT(name) ((__typeof__(name) *)find_next(&next_##name, #name))
static void *_Atomic next_write, *_Atomic next_pwrite, *_Atomic next_pwritev, *_Atomic next_read,
    *_Atomic next_pread, *_Atomic next_preadv, *_Atomic next_close, *_Atomic next_aio_write,
    *_Atomic next_aio_read, *_Atomic next_aio_error, *_Atomic next_aio_return;

static void *find_next(void *_Atomic *known, const char *name) {
    if (!*known) *known = dlsym(RTLD_NEXT, name);
    if (!*known) *known = dlsym(dlopen("librt.so.1", RTLD_NOW), name); // which has aio before glibc 2.34
    return *known;
}

// A signal handler may call these, and dlsym is not safe there.
__attribute__((constructor)) static void find_early(void) { (void)NEXT(write), (void)NEXT(read), (void)NEXT(close); }

struct file_guard {
    enum guarding how;
    _Atomic int failure; // whichever thread polls Open MPI may finish an asynchronous transfer
};

static __thread struct file_guard guard __attribute__((tls_model("initial-exec")));

void mr_begin_file_guard(enum guarding how) { guard.how = how; }

int mr_end_file_guard(void) {
    int failure = guard.failure;
    guard.how = UNGUARDED;
    guard.failure = 0;
    return failure;
}

// is_file leaves out the library's sockets and pipes, and its messages to the user.
static bool is_file(int fd) {
    int before = errno;
    struct stat info;
    bool yes = fd > STDERR_FILENO && !fstat(fd, &info) && S_ISREG(info.st_mode);
    errno = before;
    return yes;
}

enum direction { READS, WRITES };
enum { AT_POSITION = -1 };

struct transfer {
    enum direction direction;
    int fd;
    const struct iovec *parts;
    int count;
    off_t offset; // or AT_POSITION
};

static ssize_t length_of(struct transfer t) {
    ssize_t bytes = 0;
    for (int i = 0; i < t.count; i++) bytes += t.parts[i].iov_len;
    return bytes;
}

// move_from moves some of what follows the first done bytes, of which there must be some.
static ssize_t move_from(struct transfer t, size_t done) {
    const struct iovec *part = t.parts;
    size_t skipped = done;
    for (; skipped >= part->iov_len; part++) skipped -= part->iov_len;
    char *rest = (char *)part->iov_base + skipped;
    size_t bytes = part->iov_len - skipped;
    if (t.offset == AT_POSITION) return t.direction == READS ? NEXT(read)(t.fd, rest, bytes) : NEXT(write)(t.fd, rest, bytes);
    if (t.direction == READS) return NEXT(pread)(t.fd, rest, bytes, t.offset + done);
    return NEXT(pwrite)(t.fd, rest, bytes, t.offset + done);
}

// move_rest moves what follows the first done bytes, and returns what to tell the library.
// That is short only for a read that meets the end of the file.
static ssize_t move_rest(struct file_guard *g, struct transfer t, ssize_t done) {
    ssize_t length = length_of(t);
    while (done < length && !g->failure) {
        ssize_t moved = move_from(t, done);
        if (moved > 0) {
            done += moved;
        } else if (moved == 0 && t.direction == READS) {
            return done;
        } else if (moved == 0 || errno != EINTR) {
            g->failure = moved ? errno : EIO;
        }
    }
    return length;
}

// finish takes the result of a transfer's first try, and returns what to tell the library.
//
// Intel MPI uses O_DIRECT, which answers EINVAL to anything that is not aligned: the rest of a
// short transfer, or a write that a size limit has cut. So the rest is moved without that flag.
static ssize_t finish(struct file_guard *g, struct transfer t, ssize_t first) {
    if (first == length_of(t) || !is_file(t.fd)) return first;
    int failure = first < 0 ? errno : 0, flags = fcntl(t.fd, F_GETFL);
    bool direct = flags >= 0 && (flags & O_DIRECT);
    bool may_go_on = !failure || failure == EINTR || (direct && failure == EINVAL);
    if (!may_go_on && !g->failure) g->failure = failure;
    if (direct) fcntl(t.fd, F_SETFL, flags & ~O_DIRECT);
    ssize_t result = move_rest(g, t, first > 0 ? first : 0);
    if (direct) fcntl(t.fd, F_SETFL, flags);
    return result;
}

// After a failure nothing more is moved: ROMIO would write back a block that it has not read.
static bool is_dropped(int fd) { return guard.failure && is_file(fd); }

#define RETURN_GUARDED(call, ...)                                                                  \
    if (!guard.how) return call;                                                                   \
    struct transfer t = {__VA_ARGS__};                                                             \
    return is_dropped(t.fd) ? length_of(t) : finish(&guard, t, call)

#define ONE_PART(buffer, bytes) &(struct iovec){(void *)(buffer), bytes}, 1

// A program that has definitions of its own still links, and keeps them.
#define WEAK __attribute__((weak))

WEAK ssize_t write(int fd, const void *buffer, size_t bytes) {
    RETURN_GUARDED(NEXT(write)(fd, buffer, bytes), WRITES, fd, ONE_PART(buffer, bytes), AT_POSITION);
}

static ssize_t guarded_pwrite(int fd, const void *buffer, size_t bytes, off_t offset) {
    RETURN_GUARDED(NEXT(pwrite)(fd, buffer, bytes, offset), WRITES, fd, ONE_PART(buffer, bytes), offset);
}

// For a view with gaps, ROMIO locks a block, reads it and writes it back. It takes no lock for a
// plain write, which is lost if it lands in a gap meanwhile. Without locks it refuses such views.
WEAK ssize_t pwrite(int fd, const void *buffer, size_t bytes, off_t offset) {
    if (guard.how != GUARDED_AND_LOCKED || !bytes) return guarded_pwrite(fd, buffer, bytes, offset);
    struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = offset, .l_len = bytes};
    while (fcntl(fd, F_SETLKW, &range) && errno == EINTR) continue;
    ssize_t written = guarded_pwrite(fd, buffer, bytes, offset);
    range.l_type = F_UNLCK;
    fcntl(fd, F_SETLK, &range);
    return written;
}

// ROMIO's driver for NFS seeks and reads, where a view has gaps.
WEAK ssize_t read(int fd, void *buffer, size_t bytes) {
    RETURN_GUARDED(NEXT(read)(fd, buffer, bytes), READS, fd, ONE_PART(buffer, bytes), AT_POSITION);
}

WEAK ssize_t pread(int fd, void *buffer, size_t bytes, off_t offset) {
    RETURN_GUARDED(NEXT(pread)(fd, buffer, bytes, offset), READS, fd, ONE_PART(buffer, bytes), offset);
}

WEAK ssize_t pwritev(int fd, const struct iovec *parts, int count, off_t offset) {
    RETURN_GUARDED(NEXT(pwritev)(fd, parts, count, offset), WRITES, fd, parts, count, offset);
}

WEAK ssize_t preadv(int fd, const struct iovec *parts, int count, off_t offset) {
    RETURN_GUARDED(NEXT(preadv)(fd, parts, count, offset), READS, fd, parts, count, offset);
}

// NFS reports a full disk or a quota as late as this.
WEAK int close(int fd) {
    bool guarded = guard.how && is_file(fd);
    int result = NEXT(close)(fd);
    if (!guarded || !result) return result;
    if (errno != EINTR && !guard.failure) guard.failure = errno;
    return 0;
}

// Open MPI's large collective calls are asynchronous. Such a request wants no notice
// when it ends, so the fields for one are free: they mark it as guarded, and hold its guard.

static void guarded_read(union sigval unused) {}
static void guarded_write(union sigval unused) {}

static struct aiocb *marked(struct aiocb *request, void (*mark)(union sigval)) {
    struct sigevent *notice = &request->aio_sigevent;
    if (guard.how && notice->sigev_notify == SIGEV_NONE && is_file(request->aio_fildes)) {
        notice->sigev_notify_function = mark;
        notice->sigev_value.sival_ptr = &guard;
    }
    return request;
}

static bool is_marked(const struct aiocb *request) {
    const struct sigevent *notice = &request->aio_sigevent;
    return notice->sigev_notify == SIGEV_NONE &&
           (notice->sigev_notify_function == guarded_read || notice->sigev_notify_function == guarded_write);
}

WEAK int aio_read(struct aiocb *request) { return NEXT(aio_read)(marked(request, guarded_read)); }
WEAK int aio_write(struct aiocb *request) { return NEXT(aio_write)(marked(request, guarded_write)); }

WEAK int aio_error(const struct aiocb *request) {
    int state = NEXT(aio_error)(request);
    return state != EINPROGRESS && is_marked(request) ? 0 : state;
}

WEAK ssize_t aio_return(struct aiocb *request) {
    if (!is_marked(request)) return NEXT(aio_return)(request);
    struct sigevent *notice = &request->aio_sigevent;
    struct transfer t = {notice->sigev_notify_function == guarded_read ? READS : WRITES, request->aio_fildes,
                         ONE_PART(request->aio_buf, request->aio_nbytes), request->aio_offset};
    notice->sigev_notify_function = NULL;
    int failure = NEXT(aio_error)(request);
    ssize_t first = NEXT(aio_return)(request);
    errno = failure;
    return finish(notice->sigev_value.sival_ptr, t, first);
}

// A library that was built with _FILE_OFFSET_BITS=64 calls the same functions by other names.
#define ALSO_64(name) __asm__(".weak " #name "64\n.set " #name "64, " #name);
ALSO_64(pwrite) ALSO_64(pread) ALSO_64(pwritev) ALSO_64(preadv)
ALSO_64(aio_write) ALSO_64(aio_read) ALSO_64(aio_error) ALSO_64(aio_return)
