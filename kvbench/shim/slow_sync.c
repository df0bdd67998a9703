/* Makes a fast disk look slow to a program started with this library in LD_PRELOAD.
 *
 *   SLOW_SYNC_MICROS   Every fsync and fdatasync takes at least this long in all.
 *   SLOW_ARCHIVE_MICROS
 *                      Each request to an archive in a directory named "archive" begins this much
 *                      later. A create links, a put renames, a get opens a file, and a list a folder.
 *
 * The real sync still happens, first. Build: cc -O2 -shared -fPIC -o slow_sync.so slow_sync.c
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long long total_nanos;
static useconds_t archive_micros;

__attribute__((constructor)) static void read_settings(void) {
    const char *micros = getenv("SLOW_SYNC_MICROS");
    total_nanos = micros ? atoll(micros) * 1000 : 0;
    const char *delay = getenv("SLOW_ARCHIVE_MICROS");
    archive_micros = delay ? (useconds_t)atol(delay) : 0;
}

static int stretched(long call, int fd) {
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &end);
    long long nanos = end.tv_nsec + total_nanos;
    end.tv_sec += nanos / 1000000000;
    end.tv_nsec = nanos % 1000000000;

    int result = (int)syscall(call, fd);
    int error = errno;
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) == EINTR) {
    }
    errno = error;
    return result;
}

int fsync(int fd) { return stretched(SYS_fsync, fd); }

int fdatasync(int fd) { return stretched(SYS_fdatasync, fd); }

static void delay_if_archive(const char *path) {
    if (archive_micros && strstr(path, "/archive/")) {
        usleep(archive_micros);
    }
}

int linkat(int from_dir, const char *from, int to_dir, const char *to, int flags) {
    delay_if_archive(to);
    return (int)syscall(SYS_linkat, from_dir, from, to_dir, to, flags);
}

int rename(const char *from, const char *to) {
    delay_if_archive(to);
    return (int)syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0;
    va_end(rest);
    /* A folder is opened only to sync it, as part of a write. */
    struct stat found;
    if (archive_micros && !mode && (stat(path, &found) != 0 || !S_ISDIR(found.st_mode))) {
        delay_if_archive(path);
    }
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_LARGEFILE, mode);
}

DIR *opendir(const char *path) {
    delay_if_archive(path);
    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? NULL : fdopendir(fd);
}
