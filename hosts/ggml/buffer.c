#include "buffer.h"

#include "planes.h"

#include <ggml-impl.h>

enum { ALIGNMENT = 256, STAGED_BLOCKS = 1 << 16 };

static gg_device *device_of(ggml_backend_buffer_t buffer) {
    return buffer->buft->context;
}

/* ggml gives a transfer no way to fail, and going on would compute with the wrong bytes. */
static void finish(gg_device *device, kd_status status) {
    if (status != KD_OK || kd->stream_synchronize(device->context, device->transfers) != KD_OK)
        GGML_ABORT("kerndial: %s: %s", device->name, kd->last_error());
}

static void copy(gg_device *device, void *to, const void *from, size_t bytes) {
    finish(device, kd->copy(device->context, to, from, bytes, device->transfers));
}

/* A piece of a tensor that has planes: whole blocks, or a part of one. */
typedef struct piece {
    gg_planes on_device, staged;
    size_t blocks;
    size_t skipped, bytes; /* as ggml counts them, from the start of the first block */
    bool partial;
} piece;

static char *staging_for(size_t bytes) {
    size_t most = (size_t)STAGED_BLOCKS * MAX_BLOCK_BYTES;
    char *staging = malloc((bytes < most ? bytes : most) + MAX_BLOCK_BYTES);
    GGML_ASSERT(staging && "out of host memory");
    return staging;
}

static piece first_piece(const struct ggml_tensor *tensor, size_t offset, size_t bytes, char *staging) {
    size_t block_bytes = ggml_type_size(tensor->type);
    piece first = {.on_device = planes_of(tensor, offset / block_bytes), .skipped = offset % block_bytes};
    first.partial = first.skipped || bytes < block_bytes;
    first.blocks = first.partial ? 1 : MIN(bytes / block_bytes, STAGED_BLOCKS);
    first.bytes = MIN(bytes, first.blocks * block_bytes - first.skipped);
    size_t code_bytes = first.on_device.code_bytes;
    first.staged = (gg_planes){staging, staging + first.blocks * code_bytes, code_bytes};
    return first;
}

static void copy_planes(gg_device *device, gg_planes to, gg_planes from, size_t blocks) {
    copy(device, to.codes, from.codes, blocks * from.code_bytes);
    copy(device, to.scales, from.scales, blocks * SCALE_BYTES);
}

static void read_blocks(gg_device *device, const piece *part, uint8_t *blocks) {
    copy_planes(device, part->staged, part->on_device, part->blocks);
    planes_join(part->staged, blocks, part->blocks);
}

static void set_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, const void *data,
                       size_t offset, size_t bytes) {
    gg_device *device = device_of(buffer);
    if (!has_planes(tensor)) {
        copy(device, (char *)tensor->data + offset, data, bytes);
        return;
    }
    char *staging = staging_for(bytes);
    for (size_t done = 0; done < bytes;) {
        piece part = first_piece(tensor, offset + done, bytes - done, staging);
        const uint8_t *from = (const uint8_t *)data + done;
        uint8_t block[MAX_BLOCK_BYTES];
        if (part.partial) {
            read_blocks(device, &part, block);
            memcpy(block + part.skipped, from, part.bytes);
        }
        planes_split(part.staged, part.partial ? block : from, part.blocks);
        copy_planes(device, part.on_device, part.staged, part.blocks);
        done += part.bytes;
    }
    free(staging);
}

static void get_tensor(ggml_backend_buffer_t buffer, const struct ggml_tensor *tensor, void *data,
                       size_t offset, size_t bytes) {
    gg_device *device = device_of(buffer);
    if (!has_planes(tensor)) {
        copy(device, data, (const char *)tensor->data + offset, bytes);
        return;
    }
    char *staging = staging_for(bytes);
    for (size_t done = 0; done < bytes;) {
        piece part = first_piece(tensor, offset + done, bytes - done, staging);
        uint8_t *to = (uint8_t *)data + done, block[MAX_BLOCK_BYTES];
        read_blocks(device, &part, part.partial ? block : to);
        if (part.partial)
            memcpy(to, block + part.skipped, part.bytes);
        done += part.bytes;
    }
    free(staging);
}

static void memset_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, uint8_t value,
                          size_t offset, size_t bytes) {
    gg_device *device = device_of(buffer);
    if (!has_planes(tensor)) {
        finish(device,
               kd->fill(device->context, (char *)tensor->data + offset, value, bytes, device->transfers));
        return;
    }
    uint8_t filled[1 << 14];
    memset(filled, value, sizeof filled);
    for (size_t done = 0; done < bytes; done += sizeof filled)
        set_tensor(buffer, tensor, filled, offset + done, MIN(sizeof filled, bytes - done));
}

/* When this declines, ggml copies through the host. */
static bool cpy_tensor(ggml_backend_buffer_t buffer, const struct ggml_tensor *from, struct ggml_tensor *to) {
    if (from->buffer->buft != buffer->buft || has_planes(from))
        return false;
    copy(device_of(buffer), to->data, from->data, ggml_nbytes(from));
    return true;
}

static void clear(ggml_backend_buffer_t buffer, uint8_t value) {
    gg_device *device = device_of(buffer);
    finish(device, kd->fill(device->context, buffer->context, value, buffer->size, device->transfers));
}

static void *get_base(ggml_backend_buffer_t buffer) {
    return buffer->context;
}

static void free_buffer(ggml_backend_buffer_t buffer) {
    gg_device *device = device_of(buffer);
    device_ok(device, kd->release(device->context, buffer->context));
    device->users--;
}

static ggml_backend_buffer_t alloc_buffer(ggml_backend_buffer_type_t type, size_t bytes) {
    static const struct ggml_backend_buffer_i slots = {
        .free_buffer = free_buffer,
        .get_base = get_base,
        .memset_tensor = memset_tensor,
        .set_tensor = set_tensor,
        .get_tensor = get_tensor,
        .cpy_tensor = cpy_tensor,
        .clear = clear,
    };
    gg_device *device = type->context;
    void *memory = NULL;
    if (!device_open(device) || !device_ok(device, kd->allocate(device->context, bytes, &memory)))
        return NULL;
    device->users++;
    return ggml_backend_buffer_init(type, slots, memory, bytes);
}

static const char *get_name(ggml_backend_buffer_type_t type) {
    return ((gg_device *)type->context)->name;
}

static size_t get_alignment(ggml_backend_buffer_type_t type) {
    (void)type;
    return ALIGNMENT;
}

struct ggml_backend_buffer_type buffer_type_of(gg_device *device) {
    return (struct ggml_backend_buffer_type){
        .iface = {.get_name = get_name, .alloc_buffer = alloc_buffer, .get_alignment = get_alignment},
        .device = &device->handle,
        .context = device,
    };
}
