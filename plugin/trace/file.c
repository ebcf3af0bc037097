/* No FILE is open on the trace at any time: a child forked meanwhile would write its buffer again at exit. */
#include "file.h"

#include "config/files.h"
#include "lines.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

enum { MOST_MIB_READ = 256, LOCK_TRIES = 6000, LOCK_PAUSE_NS = 5000000 };

typedef struct locked_file {
    const char *path;
    int descriptor;
    struct stat status;
    char *text;
} locked_file;

/* Opens and locks the file that has the name now: the holder of the lock may have renamed another over it. */
static kd_status lock(locked_file *file) {
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        int opened = file->descriptor = open(file->path, O_RDWR | O_CREAT | O_CLOEXEC, DEFFILEMODE);
        if (opened < 0)
            return kd_fail_file(file->path, "write the trace");
        bool busy = flock(opened, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
        struct stat named;
        if (!busy && !fstat(opened, &file->status) && !stat(file->path, &named) &&
            named.st_ino == file->status.st_ino)
            return KD_OK;
        close(opened);
        nanosleep(&(struct timespec){.tv_nsec = LOCK_PAUSE_NS}, NULL);
    }
    return kd_fail(KD_IO_ERROR, "%s: another process keeps the trace locked", file->path);
}

static void unlock(locked_file *file) {
    flock(file->descriptor, LOCK_UN); /* a child forked meanwhile shares the descriptor */
    close(file->descriptor);
    free(file->text);
}

static kd_status read_trace(locked_file *file) {
    size_t length;
    if (file->status.st_size > MOST_MIB_READ << 20)
        return kd_fail(KD_IO_ERROR, "%s: the file exceeds the limit of %d MiB for a trace", file->path,
                       MOST_MIB_READ);
    file->text = kd_read_all(file->descriptor, MOST_MIB_READ << 20, &length);
    if (!file->text)
        return kd_fail_file(file->path, "read the trace");
    if (strlen(file->text) != length)
        return kd_fail(KD_IO_ERROR, "%s: will not write over a file that is not text in UTF-8", file->path);
    if (!kd_is_trace(file->text))
        return kd_fail(KD_IO_ERROR, "%s: will not write over a file that does not start with '%s'",
                       file->path, KD_TRACE_HEADER);
    return KD_OK;
}

static bool write_whole(int descriptor, const char *text, size_t length) {
    for (size_t done = 0; done < length;) {
        ssize_t count = pwrite(descriptor, text + done, length - done, (off_t)done);
        if (count < 0 && errno != EINTR)
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return !ftruncate(descriptor, (off_t)length) && !fsync(descriptor);
}

/* Takes the space first, so that a full disk cannot leave half a trace. */
static kd_status overwrite(const locked_file *file, const char *text, size_t length) {
    int cause = posix_fallocate(file->descriptor, 0, (off_t)length);
    if (cause && !ftruncate(file->descriptor, file->status.st_size))
        errno = cause;
    return !cause && write_whole(file->descriptor, text, length)
               ? KD_OK
               : kd_fail_file(file->path, "write the trace");
}

/* Renames a new file over the old, unless a new one cannot stand for it: one with other links or an ACL, of
 * an owner that we may not give, in a folder that we may not write, or that is a mount point. */
static kd_status replace(const locked_file *file, const char *text, size_t length) {
    char target[PATH_MAX], temporary[PATH_MAX + 32];
    if (!realpath(file->path, target)) /* so that a symbolic link stays one */
        return kd_fail_file(file->path, "write the trace");
    if (file->status.st_nlink > 1 || fgetxattr(file->descriptor, "system.posix_acl_access", NULL, 0) > 0)
        return overwrite(file, text, length);

    /* The lock makes this name ours, so one left by a killed process is replaced and none pile up. */
    snprintf(temporary, sizeof temporary, "%s.kerndial-new", target);
    unlink(temporary);
    int fresh = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fresh < 0)
        return overwrite(file, text, length);
    bool alike = !fchown(fresh, file->status.st_uid, file->status.st_gid) &&
                 !fchmod(fresh, file->status.st_mode & ALLPERMS);
    kd_status status =
        !alike || write_whole(fresh, text, length) ? KD_OK : kd_fail_file(file->path, "write the trace");
    close(fresh);
    if (alike && status == KD_OK && !rename(temporary, target))
        return KD_OK;
    unlink(temporary);
    return status == KD_OK ? overwrite(file, text, length) : status;
}

static kd_status check_kind(const char *path, bool *exists) {
    struct stat status;
    *exists = !stat(path, &status);
    if (*exists && !S_ISREG(status.st_mode))
        return kd_fail(KD_IO_ERROR, "%s: a trace needs a regular file", path);
    return KD_OK;
}

kd_status kd_trace_file_add(const char *path, char *lines) {
    bool existed;
    locked_file file = {path};
    KD_TRY(check_kind(path, &existed));
    KD_TRY(lock(&file));
    kd_status status = read_trace(&file);
    if (status == KD_OK) {
        size_t length;
        char *merged = kd_trace_merge(file.text, lines, &length);
        status = merged ? replace(&file, merged, length)
                        : kd_fail(KD_OUT_OF_MEMORY, "%s: out of memory for the trace", path);
        free(merged);
    }
    if (status != KD_OK && !existed && !file.status.st_size)
        unlink(path);
    unlock(&file);
    return status;
}

kd_status kd_trace_file_check(const char *path) {
    bool exists;
    KD_TRY(check_kind(path, &exists));
    if (!exists) {
        char folder[PATH_MAX];
        snprintf(folder, sizeof folder, "%.*s", (int)(strrchr(path, '/') + 1 - path), path);
        return access(folder, W_OK | X_OK) ? kd_fail_file(path, "write the trace") : KD_OK;
    }
    locked_file file = {path};
    KD_TRY(lock(&file));
    kd_status status = read_trace(&file);
    unlock(&file);
    return status;
}
