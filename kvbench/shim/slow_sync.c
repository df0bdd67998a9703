/* Makes a fast disk look slow to a program started with this library in LD_PRELOAD.
 *
 *   SLOW_SYNC_MICROS   Every fsync and fdatasync takes at least this long in all.
 *   SLOW_LINK_MICROS   A hard link to an absolute path begins this much later. That is how an
 *                      archive in a directory creates an object; the store links by relative names.
 *
 * The real sync still happens, first. Build: cc -O2 -shared -fPIC -o slow_sync.so slow_sync.c
 */
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long long total_nanos;
static useconds_t link_micros;

__attribute__((constructor)) static void read_settings(void) {
    const char *micros = getenv("SLOW_SYNC_MICROS");
    total_nanos = micros ? atoll(micros) * 1000 : 0;
    const char *link_setting = getenv("SLOW_LINK_MICROS");
    link_micros = link_setting ? (useconds_t)atol(link_setting) : 0;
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

int linkat(int from_dir, const char *from, int to_dir, const char *to, int flags) {
    if (link_micros && to[0] == '/') {
        usleep(link_micros);
    }
    return (int)syscall(SYS_linkat, from_dir, from, to_dir, to, flags);
}
