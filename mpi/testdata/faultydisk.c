// Preloaded, this makes a file fail by the end of its name:
//   .quota  it can't be written past its first bytes
//   .bad    it can't be read past them
//   .late   once it holds data, closing it fails, as on NFS when the server has no room for what the client has cached
#define _GNU_SOURCE
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { GOOD_BYTES = 5000 };

static bool ends_in(int fd, const char *end) {
    char link[40], name[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, name, sizeof name - 1);
    return length > (ssize_t)strlen(end) && !strcmp(name + length - strlen(end), end);
}

// As the kernel does, this moves what it can, and fails only if that is nothing.
static ssize_t move(bool writes, int fd, const struct iovec *parts, int count, off_t offset) {
    if (!ends_in(fd, writes ? ".quota" : ".bad")) return syscall(writes ? SYS_pwritev : SYS_preadv, fd, parts, count, offset, 0L);
    if (offset >= GOOD_BYTES) {
        errno = writes ? EDQUOT : EIO;
        return -1;
    }
    size_t room = GOOD_BYTES - offset;
    return syscall(writes ? SYS_pwrite64 : SYS_pread64, fd, parts->iov_base, parts->iov_len < room ? parts->iov_len : room, offset);
}

ssize_t pwritev(int fd, const struct iovec *parts, int count, off_t offset) { return move(true, fd, parts, count, offset); }
ssize_t preadv(int fd, const struct iovec *parts, int count, off_t offset) { return move(false, fd, parts, count, offset); }
ssize_t pwrite(int fd, const void *buffer, size_t n, off_t offset) { return move(true, fd, &(struct iovec){(void *)buffer, n}, 1, offset); }
ssize_t pread(int fd, void *buffer, size_t n, off_t offset) { return move(false, fd, &(struct iovec){buffer, n}, 1, offset); }

ssize_t read(int fd, void *buffer, size_t n) {
    if (!ends_in(fd, ".bad")) return syscall(SYS_read, fd, buffer, n);
    ssize_t moved = pread(fd, buffer, n, lseek(fd, 0, SEEK_CUR));
    if (moved > 0) lseek(fd, moved, SEEK_CUR);
    return moved;
}

int close(int fd) {
    bool fails = ends_in(fd, ".late") && lseek(fd, 0, SEEK_END) > 0;
    int result = syscall(SYS_close, fd);
    if (!fails) return result;
    errno = EDQUOT;
    return -1;
}
