/* Preloaded into a server, this holds and fails its syncs and writes, or sets its clock ahead,
 * while a file with the name of that cue exists in the directory DISK_CUES. See disk.rs. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum kind { OTHER, LOG, LOG_DRAFT, SNAPSHOT_DRAFT };

static enum kind kind_of(int fd) {
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) < 0 || !strrchr(path, '/')) return OTHER;
    const char *name = strrchr(path, '/') + 1;
    if (strncmp(name, "log-", 4) == 0) return strstr(name, ".tmp") ? LOG_DRAFT : LOG;
    return strncmp(name, "snapshot-", 9) == 0 ? SNAPSHOT_DRAFT : OTHER;
}

static const char *cue_path(char *path, const char *cue) {
    snprintf(path, PATH_MAX, "%s/%s", getenv("DISK_CUES"), cue);
    return path;
}

static int cued(const char *cue) {
    char path[PATH_MAX];
    return access(cue_path(path, cue), F_OK) == 0;
}

/* Says that it is held, then waits until either that file or the cue is removed. */
static void hold(const char *cue) {
    char path[PATH_MAX];
    if (!cued(cue)) return;
    close(open(cue_path(path, "held"), O_CREAT | O_WRONLY, 0600));
    while (cued(cue) && cued("held")) usleep(1000);
}

int fdatasync(int fd) {
    int (*real)(int) = dlsym(RTLD_NEXT, "fdatasync");
    enum kind kind = kind_of(fd);
    int fails = kind == LOG && cued("fail");
    if (kind == LOG) hold("hold");
    if (kind == SNAPSHOT_DRAFT) hold("hold-snapshot");
    return fails ? (errno = EIO, -1) : real(fd);
}

ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t offset) {
    ssize_t (*real)(int, const void *, size_t, off64_t) = dlsym(RTLD_NEXT, "pwrite64");
    enum kind kind = kind_of(fd);
    if (kind == LOG && cued("short")) {
        real(fd, bytes, count / 2, offset);
        return errno = EIO, -1;
    }
    if ((kind == LOG_DRAFT || kind == SNAPSHOT_DRAFT) && cued("full")) return errno = ENOSPC, -1;
    return real(fd, bytes, count, offset);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    /* Not through dlsym, which may allocate: an allocator may be the one that asks. */
    int result = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME && cued("ahead")) time->tv_sec += 2 * 24 * 60 * 60;
    return result;
}
