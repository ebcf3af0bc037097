#include "files.h"

#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int read_file(const char *path, size_t limit, text *content) {
    *content = (text){0};
    FILE *file = fopen(path, "rb");
    if (!file)
        return fail("cannot read %s: %s", path, strerror(errno));
    struct stat about;
    size_t capacity = fstat(fileno(file), &about) == 0 && about.st_size > 0 ? (size_t)about.st_size : 4096;
    int status = 0;
    for (; !status && !feof(file); capacity *= 2) {
        capacity = (capacity < limit ? capacity : limit) + 1; /* one over, to meet the end of the file */
        content->chars = resize(content->chars, capacity + 1, 1);
        content->length += fread(content->chars + content->length, 1, capacity - content->length, file);
        memset(content->chars + content->length, 0, 1);
        if (ferror(file))
            status = fail("cannot read %s: %s", path, strerror(errno));
        else if (content->length > limit)
            status = fail("%s is larger than %zu MiB", path, limit >> 20);
    }
    fclose(file);
    return status;
}

static text utf8_from_utf16(const unsigned char *bytes, size_t length, int high_byte) {
    text utf8 = {resize(NULL, length / 2 * 3 + 1, 1), 0};
    for (size_t at = 0; at + 1 < length; at += 2) {
        uint32_t code = (uint32_t)bytes[at + high_byte] << 8 | bytes[at + !high_byte];
        if (code >> 10 == 0xd800 >> 10 && at + 3 < length) {
            at += 2;
            code =
                0x10000 + ((code & 0x3ff) << 10 | (bytes[at + high_byte] & 3u) << 8 | bytes[at + !high_byte]);
        }
        static const unsigned char lead[] = {0, 0xc0, 0xe0, 0xf0};
        int trailing = (code > 0x7f) + (code > 0x7ff) + (code > 0xffff);
        utf8.chars[utf8.length++] = (char)(lead[trailing] | code >> 6 * trailing);
        while (trailing--)
            utf8.chars[utf8.length++] = (char)(0x80 | (code >> 6 * trailing & 0x3f));
    }
    utf8.chars[utf8.length] = '\0';
    return utf8;
}

int read_text_file(const char *path, size_t limit, text *content) {
    TRY(read_file(path, limit, content));
    bool little = !strncmp(text_of(content), "\xff\xfe", 2), big = !strncmp(text_of(content), "\xfe\xff", 2);
    if (little || big) {
        text utf8 = utf8_from_utf16((const unsigned char *)content->chars, content->length, little);
        free(content->chars);
        *content = utf8;
    }
    if (!strncmp(text_of(content), "\xef\xbb\xbf", 3)) {
        content->length -= 3;
        memmove(content->chars, content->chars + 3, content->length + 1);
    }
    return strlen(text_of(content)) == content->length ? 0 : fail("%s is not a text file", path);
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
    /* A write to a closed pipe or past the size limit then fails like any other, and the draft is removed. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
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
    *file = (draft){0};
}
