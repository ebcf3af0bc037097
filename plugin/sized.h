/* Structs that open with their size, as hosts built against older and newer headers pass them. */
#ifndef KD_SIZED_H
#define KD_SIZED_H

#include "error.h"

#include <stddef.h>
#include <string.h>

kd_status kd_sized_read_other(void *ours, size_t our_size, const void *theirs, const char *name);

/* Copies the host's struct into ours, whose missing fields become zero. */
static inline kd_status kd_sized_read(void *ours, size_t our_size, const void *theirs, const char *name) {
    if (!theirs || *(const uint64_t *)theirs != our_size)
        return kd_sized_read_other(ours, our_size, theirs, name);
    memcpy(ours, theirs, our_size);
    return KD_OK;
}

/* Copies our result into the host's struct, as far as that goes. */
kd_status kd_sized_write(void *theirs, const void *ours, size_t our_size, const char *name);

/* A reserved field may gain a meaning, so it is treated as the end of a longer struct is. */
static inline kd_status kd_check_reserved(int32_t reserved) {
    return reserved ? kd_fail(KD_UNSUPPORTED, "reserved is %d; this plugin needs it to be 0", reserved)
                    : KD_OK;
}

#endif
