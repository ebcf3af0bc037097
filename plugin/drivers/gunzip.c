#include "drivers/gunzip.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

enum { GZIP_WINDOW = 16 + MAX_WBITS };

typedef struct unpacked {
    struct unpacked *older;
    const kd_embedded *file;
    _Alignas(max_align_t) char contents[];
} unpacked;

/* Threads that race may each add the same file, which only costs memory. */
static _Atomic(unpacked *) newest;

static int inflate_file(const kd_embedded *file, char *contents, uint32_t length) {
    z_stream stream = {.next_in = (const Bytef *)file->begin,
                       .avail_in = (uInt)(file->end - file->begin),
                       .avail_out = length};
    stream.next_out = (Bytef *)contents;
    int result = inflateInit2(&stream, GZIP_WINDOW);
    if (result != Z_OK)
        return result;
    result = inflate(&stream, Z_FINISH);
    inflateEnd(&stream);
    contents[length] = '\0';
    return result;
}

static kd_status unpack(const kd_embedded *file, unpacked **entry) {
    uint32_t length; /* with which a gzip file ends */
    memcpy(&length, file->end - sizeof length, sizeof length);
    unpacked *added = malloc(sizeof *added + length + 1);
    int result = added ? inflate_file(file, added->contents, length) : Z_MEM_ERROR;
    if (result != Z_STREAM_END) {
        free(added);
        return kd_fail(result == Z_MEM_ERROR ? KD_OUT_OF_MEMORY : KD_IO_ERROR, "cannot unpack %s: %s",
                       file->name, zError(result));
    }
    added->file = file;
    added->older = newest;
    while (!atomic_compare_exchange_weak(&newest, &added->older, added))
        continue;
    *entry = added;
    return KD_OK;
}

kd_status kd_gunzip(const kd_embedded *file, const char **contents) {
    unpacked *entry = newest;
    while (entry && entry->file != file)
        entry = entry->older;
    if (!entry)
        KD_TRY(unpack(file, &entry));
    *contents = entry->contents;
    return KD_OK;
}

__attribute__((destructor)) static void free_all(void) {
    for (unpacked *entry = atomic_exchange(&newest, NULL), *older; entry; entry = older) {
        older = entry->older;
        free(entry);
    }
}
