#include "atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

static atomic_file *volatile open_files;

static void remove_temporaries_and_stop(int number) {
    for (const atomic_file *file = open_files; file; file = file->next)
        unlink(file->temporary);
    signal(number, SIG_DFL);
    raise(number);
}

static void guard_against_signals(void) {
    /* A write to a closed pipe or past the size limit then fails like any other. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    static const int stopping[] = {SIGHUP, SIGINT, SIGTERM};
    for (int i = 0; i < COUNT(stopping); i++) {
        struct sigaction present;
        if (sigaction(stopping[i], NULL, &present) == 0 && present.sa_handler != SIG_IGN) /* nohup */
            sigaction(stopping[i], &(struct sigaction){.sa_handler = remove_temporaries_and_stop}, NULL);
    }
}

static int cannot_write(const char *path) {
    return fail("cannot write %s: %s", path, strerror(errno));
}

/* Follows links, so that they stay links and two spellings of one destination compare equal. */
static bool resolve(const char *path, char resolved[PATH_MAX]) {
    if (realpath(path, resolved))
        return true;
    if (errno != ENOENT || !*path || path[strlen(path) - 1] == '/')
        return false;
    char copy[PATH_MAX], folder[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    if (!realpath(dirname(copy), folder))
        return false;
    const char *slash = strrchr(path, '/');
    errno = ENAMETOOLONG;
    return snprintf(resolved, PATH_MAX, "%s/%s", folder, slash ? slash + 1 : path) < PATH_MAX;
}

static mode_t mode_of_new_files(void) {
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

int atomic_open(atomic_file *file, const char *destination) {
    guard_against_signals();
    struct stat old;
    file->existed = stat(destination, &old) == 0;
    if (file->existed && !S_ISREG(old.st_mode)) { /* a rename would replace /dev/null itself */
        snprintf(file->destination, sizeof file->destination, "%s", destination);
        file->stream = fopen(destination, "wb");
        return file->stream ? 0 : cannot_write(destination);
    }
    if (!resolve(destination, file->destination) || (file->existed && access(destination, W_OK)))
        return cannot_write(destination);

    int folder_length = (int)(strrchr(file->destination, '/') - file->destination);
    snprintf(file->temporary, sizeof file->temporary, "%.*s/.kerndial-XXXXXX", folder_length,
             file->destination);
    file->next = open_files;
    open_files = file;
    int descriptor = mkstemp(file->temporary);
    if (descriptor < 0) {
        file->temporary[0] = '\0';
        return fail("cannot write %s: no new file can be made in its folder: %s", destination,
                    strerror(errno));
    }
    file->in_place = file->existed && (getxattr(destination, "system.posix_acl_access", NULL, 0) > 0 ||
                                       fchown(descriptor, old.st_uid, old.st_gid));
    if (!file->in_place)
        fchmod(descriptor, file->existed ? old.st_mode & 07777 : mode_of_new_files());
    file->stream = fdopen(descriptor, "wb");
    return file->stream ? 0 : cannot_write(destination);
}

static bool flush_to_disk(FILE *stream) {
    return !fflush(stream) && !ferror(stream) && (!fsync(fileno(stream)) || errno == EINVAL);
}

int atomic_close(atomic_file *file) {
    int status = flush_to_disk(file->stream) ? 0 : cannot_write(file->destination);
    if (fclose(file->stream) && !status)
        status = cannot_write(file->destination);
    file->stream = NULL;
    return status;
}

/* It truncates last, so that the old content can be put back on a full disk. */
static int overwrite(const char *path, const blob *content) {
    FILE *stream = fopen(path, "r+b");
    if (!stream)
        return cannot_write(path);
    fwrite(content->bytes, 1, content->size, stream);
    bool written = flush_to_disk(stream) && !ftruncate(fileno(stream), (off_t)content->size);
    int status = written ? 0 : cannot_write(path);
    fclose(stream);
    return status;
}

static int replace_in_place(atomic_file *file) {
    blob content;
    int status = read_file(file->temporary, SSIZE_MAX, &content);
    if (!status)
        status = read_file(file->destination, SSIZE_MAX, &file->previous);
    if (!status) {
        status = overwrite(file->destination, &content);
        if (status)
            overwrite(file->destination, &file->previous);
    }
    free(content.bytes);
    return status;
}

static bool rename_onto_destination(const atomic_file *file, unsigned flags) {
    return !renameat2(AT_FDCWD, file->temporary, AT_FDCWD, file->destination, flags);
}

/* An exchange leaves the old file under the temporary name, for roll_back. */
static int replace(atomic_file *file, bool may_roll_back) {
    if (file->in_place)
        return replace_in_place(file);
    if (rename_onto_destination(file, may_roll_back && file->existed ? RENAME_EXCHANGE : 0))
        return 0;
    /* A bind mount cannot be renamed over, and some file systems have no exchange. */
    return errno == EBUSY || errno == EINVAL ? replace_in_place(file) : cannot_write(file->destination);
}

static void roll_back(const atomic_file *file) {
    if (file->previous.bytes)
        overwrite(file->destination, &file->previous);
    else if (file->existed)
        rename_onto_destination(file, 0);
    else
        unlink(file->destination);
}

int atomic_commit(atomic_file *const *files, int count) {
    while (count && !files[count - 1]->temporary[0])
        count--;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int status = 0, at = 0;
    for (; at < count && !status; at++)
        if (files[at]->temporary[0])
            status = replace(files[at], at < count - 1);
    for (int earlier = 0; status && earlier < at - 1; earlier++)
        if (files[earlier]->temporary[0])
            roll_back(files[earlier]);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}

void atomic_discard(atomic_file *file) {
    if (file->stream)
        fclose(file->stream);
    if (file->temporary[0])
        unlink(file->temporary);
    for (atomic_file *volatile *link = &open_files; *link; link = &(*link)->next) {
        if (*link == file) {
            *link = file->next;
            break;
        }
    }
    free(file->previous.bytes);
    *file = (atomic_file){0};
}
