#include "sized.h"

#include <inttypes.h>

/* No struct comes near this, so a larger size is an uninitialised field. */
enum { LARGEST_SIZE = 1 << 14 };

static kd_status size_of(const void *theirs, const char *name, size_t *size) {
    if (!theirs)
        return kd_fail(KD_INVALID_ARGUMENT, "%s is NULL", name);
    uint64_t stated = *(const uint64_t *)theirs;
    if (stated < sizeof stated || stated > LARGEST_SIZE || stated % sizeof stated)
        return kd_fail(KD_INVALID_ARGUMENT, "%s.size is %" PRIu64 "; set it to the struct's sizeof", name,
                       stated);
    *size = stated;
    return KD_OK;
}

kd_status kd_sized_read_other(void *ours, size_t our_size, const void *theirs, const char *name) {
    size_t size;
    KD_TRY(size_of(theirs, name, &size));
    for (size_t at = our_size; at < size; at++)
        if (((const char *)theirs)[at])
            return kd_fail(KD_UNSUPPORTED, "%s sets a field, at byte %zu, that is newer than this plugin",
                           name, at);
    memset(ours, 0, our_size);
    memcpy(ours, theirs, size < our_size ? size : our_size);
    return KD_OK;
}

kd_status kd_sized_write(void *theirs, const void *ours, size_t our_size, const char *name) {
    size_t size;
    KD_TRY(size_of(theirs, name, &size));
    const size_t header = sizeof(uint64_t);
    memset((char *)theirs + header, 0, size - header);
    memcpy((char *)theirs + header, (const char *)ours + header,
           (size < our_size ? size : our_size) - header);
    return KD_OK;
}
