#include "files.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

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
