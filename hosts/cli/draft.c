#include "draft.h"

#include "cli.h"

#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static draft *volatile open_drafts;

static void remove_drafts_and_stop(int number) {
    for (const draft *file = open_drafts; file; file = file->next)
        unlink(file->path);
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
            sigaction(stopping[i], &(struct sigaction){.sa_handler = remove_drafts_and_stop}, NULL);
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

int open_draft(draft *file, const char *destination) {
    guard_against_signals();
    struct stat existing;
    bool exists = stat(destination, &existing) == 0;
    if (exists && !S_ISREG(existing.st_mode)) { /* a rename would replace /dev/null itself */
        snprintf(file->destination, sizeof file->destination, "%s", destination);
        file->stream = fopen(destination, "wb");
        return file->stream ? 0 : cannot_write(destination);
    }
    if (!resolve(destination, file->destination) || (exists && access(destination, W_OK)))
        return cannot_write(destination);

    int folder_length = (int)(strrchr(file->destination, '/') - file->destination);
    snprintf(file->path, sizeof file->path, "%.*s/.kerndial-XXXXXX", folder_length, file->destination);
    file->next = open_drafts;
    open_drafts = file;
    int descriptor = mkstemp(file->path);
    if (descriptor < 0) {
        file->path[0] = '\0';
        return cannot_write(destination);
    }
    fchmod(descriptor, exists ? existing.st_mode & 0777 : mode_of_new_files());
    file->stream = fdopen(descriptor, "wb");
    return file->stream ? 0 : cannot_write(destination);
}

int close_draft(draft *file) {
    bool written = !fflush(file->stream) && !ferror(file->stream) &&
                   !(file->path[0] && fsync(fileno(file->stream)) && errno != EINVAL);
    int status = written ? 0 : cannot_write(file->destination);
    if (fclose(file->stream) && !status)
        status = cannot_write(file->destination);
    file->stream = NULL;
    return status;
}

int publish_draft(draft *file) {
    if (file->path[0] && rename(file->path, file->destination))
        return cannot_write(file->destination);
    file->path[0] = '\0';
    return 0;
}

void discard_draft(draft *file) {
    if (file->stream)
        fclose(file->stream);
    if (file->path[0])
        unlink(file->path);
    for (draft *volatile *link = &open_drafts; *link; link = &(*link)->next) {
        if (*link == file) {
            *link = file->next;
            break;
        }
    }
    *file = (draft){0};
}
