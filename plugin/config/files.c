#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *kd_read_all(int descriptor, size_t limit, size_t *length) {
    char *bytes = NULL;
    size_t room = 0;
    for (*length = 0; *length <= limit;) {
        if (*length == room) {
            room = 2 * room + 8192 <= limit ? 2 * room + 8192 : limit + 1;
            char *larger = realloc(bytes, room + 1);
            if (!larger) {
                free(bytes);
                errno = ENOMEM;
                return NULL;
            }
            bytes = larger;
        }
        ssize_t count = read(descriptor, bytes + *length, room - *length);
        if (count == 0)
            break;
        if (count < 0 && errno != EINTR) {
            free(bytes);
            return NULL;
        }
        *length += count > 0 ? (size_t)count : 0;
    }
    bytes[*length] = '\0';
    return bytes;
}

char *kd_read_file(const char *path, size_t limit, size_t *length) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return NULL;
    char *bytes = kd_read_all(descriptor, limit, length);
    int cause = errno;
    close(descriptor);
    errno = cause;
    return bytes;
}

kd_status kd_absolute_path(const char *path, char absolute[PATH_MAX]) {
    char folder[PATH_MAX] = "";
    if (path[0] != '/' && !getcwd(folder, sizeof folder))
        return kd_fail_file(path, "find the current directory");
    if (snprintf(absolute, PATH_MAX, "%s%s%s", folder, strlen(folder) > 1 ? "/" : "", path) >= PATH_MAX)
        return kd_fail(KD_INVALID_ARGUMENT, "the path %.200s... is too long", path);
    return KD_OK;
}

kd_status kd_fail_file(const char *path, const char *action) {
    kd_status status = errno == ENOMEM ? KD_OUT_OF_MEMORY : KD_IO_ERROR;
    char buffer[128];
    return kd_fail(status, "%s: cannot %s: %s", path, action, strerror_r(errno, buffer, sizeof buffer));
}
