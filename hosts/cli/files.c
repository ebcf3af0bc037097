#include "files.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

int read_file(const char *path, size_t limit, blob *content) {
    *content = (blob){0};
    FILE *file = fopen(path, "rb");
    if (!file)
        return fail("cannot read %s: %s", path, strerror(errno));
    struct stat about;
    size_t capacity = fstat(fileno(file), &about) == 0 && about.st_size > 0 ? (size_t)about.st_size : 4096;
    int status = 0;
    for (; !status && !feof(file); capacity *= 2) {
        capacity = (capacity < limit ? capacity : limit) + 1; /* one over, to meet the end of the file */
        content->bytes = resize(content->bytes, capacity + 1, 1);
        content->size += fread(content->bytes + content->size, 1, capacity - content->size, file);
        memset(content->bytes + content->size, 0, 1);
        if (ferror(file))
            status = fail("cannot read %s: %s", path, strerror(errno));
        else if (content->size > limit)
            status = fail("%s is larger than %zu MiB", path, limit >> 20);
    }
    fclose(file);
    return status;
}

int read_text_file(const char *path, size_t limit, blob *content) {
    TRY(read_file(path, limit, content));
    if (strlen(content->bytes) != content->size)
        return fail("%s is not a text file in UTF-8. If it is UTF-16, convert it: iconv -f UTF-16 -t UTF-8",
                    path);
    if (!strncmp(content->bytes, "\xef\xbb\xbf", 3)) {
        content->size -= 3;
        memmove(content->bytes, content->bytes + 3, content->size + 1);
    }
    return 0;
}
