#include "trace_file.h"

#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static const char first_line[] = "# kerndial trace 1";

enum { MOST_BYTES = 16 << 20, LOCK_TRIES = 2000, LOCK_PAUSE_NS = 5000000 };

/* A line, cut at its count. Lines that differ only there are merged. */
typedef struct entry {
    const char *device; /* `before` of the device line that it is or follows */
    const char *before, *after;
    const char *marker; /* NULL for a line with no count, which a person added */
    uint64_t count;
} entry;

typedef struct entries {
    entry *at;
    size_t count, room;
} entries;

static size_t count_lines(const char *text) {
    size_t count = 1;
    for (; (text = strchr(text, '\n')); text++)
        count++;
    return count;
}

static void cut_lines(char *text, entries *all) {
    const char *device = "";
    for (char *rest, *line = strtok_r(text, "\r\n", &rest); line && all->count < all->room;
         line = strtok_r(NULL, "\r\n", &rest)) {
        if (!strcmp(line, first_line))
            continue;
        bool is_device = !strncmp(line, KD_TRACE_DEVICE, strlen(KD_TRACE_DEVICE));
        const char *marker = is_device ? KD_TRACE_DROPPED : KD_TRACE_COUNT;
        device = is_device ? line : device;
        entry *next = &all->at[all->count++];
        *next = (entry){.device = device, .before = line, .after = ""};
        char *cut = strstr(line, marker), *after;
        if (cut) {
            *cut = '\0';
            next->count = strtoull(cut + strlen(marker), &after, 10);
            next->after = after;
            next->marker = marker;
        }
    }
}

static int compare_entries(const void *a, const void *b) {
    const entry *left = a, *right = b;
    int order = left->device == right->device ? 0 : strverscmp(left->device, right->device);
    if (!order)
        order = (right->before == right->device) - (left->before == left->device);
    if (!order)
        order = strverscmp(left->before, right->before);
    if (!order)
        order = !right->marker - !left->marker;
    return order ? order : strcmp(left->after, right->after);
}

static void print_entries(FILE *file, entries *all) {
    qsort(all->at, all->count, sizeof *all->at, compare_entries);
    fprintf(file, "%s\n", first_line);
    for (entry *line = all->at, *end = line + all->count; line < end; line++) {
        if (line + 1 < end && !compare_entries(line, line + 1))
            line[1].count += line->count;
        else if (line->marker)
            fprintf(file, "%s%s%" PRIu64 "%s\n", line->before, line->marker, line->count, line->after);
        else
            fprintf(file, "%s\n", line->before);
    }
}

/* The lock makes the draft's name ours, so one left by a killed process is replaced and none pile up. */
static kd_status replace(const char *path, mode_t mode, entries *all) {
    char draft[PATH_MAX + 32];
    snprintf(draft, sizeof draft, "%s.kerndial-draft", path);
    unlink(draft);
    FILE *file = fopen(draft, "wxe");
    if (!file)
        return kd_fail_file(path, "write the trace");
    fchmod(fileno(file), mode & ACCESSPERMS);
    print_entries(file, all);
    bool written = !fflush(file) && !ferror(file) && !fsync(fileno(file));
    written &= !fclose(file);
    if (written && !rename(draft, path))
        return KD_OK;
    kd_status status = kd_fail_file(path, "write the trace");
    unlink(draft);
    return status;
}

static kd_status check_content(const char *path, const char *text, size_t length) {
    if (length > MOST_BYTES)
        return kd_fail(KD_IO_ERROR, "%s: the trace has reached its limit of 16 MiB; move it away", path);
    bool is_trace =
        strcspn(text, "\r\n") == strlen(first_line) && !strncmp(text, first_line, strlen(first_line));
    if (length && (!is_trace || strlen(text) != length))
        return kd_fail(KD_IO_ERROR, "%s: will not write over a file that does not start with '%s'", path,
                       first_line);
    return KD_OK;
}

static kd_status merge(const char *path, mode_t mode, char *old_lines, char *new_lines) {
    for (char *at = old_lines; (at = strchr(at, '\r'));)
        *at = '\n';
    size_t room = count_lines(old_lines) + count_lines(new_lines);
    entries all = {calloc(room, sizeof *all.at), 0, room};
    if (!all.at)
        return kd_fail(KD_OUT_OF_MEMORY, "%s: out of memory for the trace", path);
    cut_lines(old_lines, &all);
    cut_lines(new_lines, &all);
    kd_status status = replace(path, mode, &all);
    free(all.at);
    return status;
}

/* A child forked meanwhile shares the descriptor, so closing alone would not unlock. */
static void unlock(int descriptor) {
    flock(descriptor, LOCK_UN);
    close(descriptor);
}

/* Opens and locks the file that has the name now: the holder of the lock may have renamed another over it. */
static kd_status lock(const char *path, int *descriptor, struct stat *locked) {
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        *descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, DEFFILEMODE);
        if (*descriptor < 0)
            return kd_fail_file(path, "write the trace");
        bool busy = flock(*descriptor, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
        struct stat named;
        if (!busy && !fstat(*descriptor, locked) && !stat(path, &named) && named.st_ino == locked->st_ino)
            return KD_OK;
        unlock(*descriptor);
        nanosleep(&(struct timespec){.tv_nsec = LOCK_PAUSE_NS}, NULL);
    }
    return kd_fail(KD_IO_ERROR, "%s: another process keeps the trace locked", path);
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
    int descriptor = -1;
    struct stat locked = {0};
    KD_TRY(check_kind(path, &existed));
    KD_TRY(lock(path, &descriptor, &locked));

    char target[PATH_MAX]; /* so that a symbolic link stays one */
    size_t length = 0;
    char *old_lines = realpath(path, target) ? kd_read_all(descriptor, MOST_BYTES, &length) : NULL;
    kd_status status =
        old_lines ? check_content(path, old_lines, length) : kd_fail_file(path, "read the trace");
    if (old_lines && status == KD_OK)
        status = merge(target, locked.st_mode, old_lines, lines);
    if (status != KD_OK && !existed && !locked.st_size)
        unlink(path);
    free(old_lines);
    unlock(descriptor);
    return status;
}

kd_status kd_trace_file_check(const char *path) {
    bool exists;
    KD_TRY(check_kind(path, &exists));
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s", (int)(strrchr(path, '/') + 1 - path), path);
    if (access(folder, W_OK | X_OK) || (exists && access(path, W_OK)))
        return kd_fail_file(path, "write the trace");
    if (!exists)
        return KD_OK;
    size_t length;
    char *text = kd_read_file(path, MOST_BYTES, &length);
    kd_status status = text ? check_content(path, text, length) : kd_fail_file(path, "read the trace");
    free(text);
    return status;
}
