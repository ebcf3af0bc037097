#include "rig.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

kd_status kd_rig_open(kd_rig *rig, const kd_api *api, kd_context *context) {
    *rig = (kd_rig){.api = api, .context = context, .device.size = sizeof rig->device};
    KD_TRY(KD_ASK(rig, context_device, &rig->device));
    KD_TRY(KD_ASK(rig, stream_create, &rig->stream));
    return KD_ASK(rig, allocate, rig->device.workspace_bytes + KD_WORKSPACE_GUARD, (void **)&rig->workspace);
}

void kd_rig_close(kd_rig *rig) {
    if (rig->workspace)
        rig->api->release(rig->context, rig->workspace);
    if (rig->stream)
        rig->api->stream_destroy(rig->context, rig->stream);
}

/* The image goes to the device in pieces: one, or one for each step along a far axis. */
typedef struct pieces {
    int64_t count, pitch, gap; /* the device has `gap` more bytes between two pieces than the image */
} pieces;

static pieces pieces_of(const kd_buffer *buffer) {
    if (!buffer->far_stride)
        return (pieces){.count = 1};
    int64_t pitch = kd_bytes(buffer->dtype, buffer->stride[buffer->far_axis]);
    return (pieces){buffer->shape.size[buffer->far_axis], pitch,
                    kd_bytes(buffer->dtype, buffer->far_stride) - pitch};
}

static kd_status map_between_holes(const kd_buffer *buffer, int64_t bytes, kd_region *region) {
    int64_t page = sysconf(_SC_PAGESIZE), room = kd_round_up(bytes, page);
    size_t total = (size_t)(room + 2 * page);
    uint8_t *memory = mmap(NULL, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return kd_give_up(KD_OUT_OF_MEMORY, "cannot map %zu bytes: %s", total, strerror(errno));
    *region = (kd_region){memory, total, memory + page};
    if (mprotect(region->start, (size_t)room, PROT_READ | PROT_WRITE) != 0)
        return kd_give_up(KD_OUT_OF_MEMORY, "cannot open %zu mapped bytes: %s", total, strerror(errno));
    if (buffer->far_stride)
        madvise(region->start, (size_t)room, MADV_NOHUGEPAGE);
    /* An aligned tensor stays so. No aligned load could fault on the few bytes that this leaves after it. */
    if (buffer->edge == KD_ENDS_MEMORY)
        region->start += room - (buffer->shift % 16 ? bytes : kd_round_up(bytes, 16));
    return KD_OK;
}

kd_status kd_place(const kd_rig *rig, kd_buffer *buffer, kd_region *region) {
    pieces cut = pieces_of(buffer);
    int64_t bytes = buffer->image_bytes + (cut.count - 1) * cut.gap;
    if (rig->device.kind == KD_DEVICE_CPU) {
        KD_TRY(map_between_holes(buffer, bytes, region));
    } else {
        KD_TRY(KD_ASK(rig, allocate, (uint64_t)kd_max(bytes, 1), &region->memory));
        region->start = region->memory;
    }
    bool null = kd_element_count(buffer->shape) == 0 && buffer->edge != KD_FENCED;
    kd_set_view(buffer, null ? NULL : region->start + buffer->lead_bytes);
    return KD_OK;
}

void kd_unplace(const kd_rig *rig, kd_region *region) {
    if (region->mapped_bytes)
        munmap(region->memory, region->mapped_bytes);
    else if (region->memory)
        rig->api->release(rig->context, region->memory);
    *region = (kd_region){0};
}

static kd_status transfer(const kd_rig *rig, const kd_buffer *buffer, const kd_region *region, uint8_t *image,
                          bool to_device) {
    pieces cut = pieces_of(buffer);
    int64_t from = 0;
    for (int64_t i = 0; i < cut.count && buffer->image_bytes > 0; i++) {
        int64_t to = i + 1 < cut.count ? buffer->lead_bytes + (i + 1) * cut.pitch : buffer->image_bytes;
        uint8_t *host = image + from, *device = region->start + from + i * cut.gap;
        KD_TRY(KD_ASK(rig, copy, to_device ? device : host, to_device ? host : device, (uint64_t)(to - from),
                      rig->stream));
        from = to;
    }
    return KD_OK;
}

kd_status kd_upload(const kd_rig *rig, const kd_buffer *buffer, const kd_region *region) {
    return transfer(rig, buffer, region, buffer->image, true);
}

kd_status kd_download(const kd_rig *rig, const kd_buffer *buffer, const kd_region *region, uint8_t *image) {
    return transfer(rig, buffer, region, image, false);
}
