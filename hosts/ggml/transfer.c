#include "transfer.h"

#include "formats.h"
#include "views.h"

#include <ggml-impl.h>

static void *allocate_on_host(size_t bytes) {
    void *memory = calloc(1, bytes);
    GGML_ASSERT(memory && "out of host memory");
    return memory;
}

void transfer_bytes(gg_device *device, void *to, const void *from, size_t bytes) {
    device_require(device, kd->copy(device->context, to, from, bytes, device->transfers));
    device_require(device, kd->stream_synchronize(device->context, device->transfers));
}

static void move(gg_device *device, void *on_device, void *on_host, size_t bytes,
                 enum gg_direction direction) {
    if (direction == TO_DEVICE)
        transfer_bytes(device, on_device, on_host, bytes);
    else
        transfer_bytes(device, on_host, on_device, bytes);
}

/* ---- Planes ---- */

static kd_tensor bytes_at(void *data, size_t count) {
    return kd_dense(data, KD_U8, 1, &(int64_t){(int64_t)count});
}

/* Whole blocks of a tensor, and their place on the host. */
typedef struct block_range {
    const struct ggml_tensor *tensor;
    size_t first, count;
    char *host;
} block_range;

static void enqueue_blocks(gg_device *device, block_range range, char *staging, kd_stream stream,
                           enum gg_direction direction) {
    const gg_format *format = format_of(range.tensor->type);
    size_t bytes = range.count * format->info.block_bytes;
    kd_tensor blocks = bytes_at(staging, bytes), planes[KD_PLANES];
    for (enum kd_plane plane = 0; plane < KD_PLANES; plane++)
        planes[plane] = bytes_at(plane_at(range.tensor, plane, range.first),
                                 range.count * format->info.plane_bytes[plane]);
    kd_repack_args args = {.size = sizeof args,
                           .blocks = &blocks,
                           .codes = &planes[KD_PLANE_CODES],
                           .extra = format->info.plane_bytes[KD_PLANE_EXTRA] ? &planes[KD_PLANE_EXTRA] : NULL,
                           .scales = &planes[KD_PLANE_SCALES],
                           .format = format->number,
                           .to = direction == TO_DEVICE ? KD_TO_PLANES : KD_TO_BLOCKS};
    kd_call call = {.size = sizeof call, .stream = stream};
    if (direction == TO_DEVICE)
        device_require(device, kd->copy(device->context, staging, range.host, bytes, stream));
    device_require(device, kd->repack(device->context, &args, &call));
    if (direction == TO_HOST)
        device_require(device, kd->copy(device->context, range.host, staging, bytes, stream));
}

/* Two streams take turns, each with half of the staging memory, so that one copies while the other repacks.
 */
static void move_blocks(gg_device *device, block_range range, enum gg_direction direction) {
    const kd_stream streams[] = {device->transfers, device->second_transfers};
    const size_t half = STAGING_BYTES / 2, block_bytes = ggml_type_size(range.tensor->type);
    pthread_mutex_lock(&device->staging_lock);
    for (size_t done = 0, turn = 0; done < range.count; turn ^= 1) {
        block_range part = {range.tensor, range.first + done, MIN(range.count - done, half / block_bytes),
                            range.host + done * block_bytes};
        enqueue_blocks(device, part, (char *)device->staging + turn * half, streams[turn], direction);
        done += part.count;
    }
    for (int turn = 0; turn < 2; turn++)
        device_require(device, kd->stream_synchronize(device->context, streams[turn]));
    pthread_mutex_unlock(&device->staging_lock);
}

static void move_part_of_block(gg_device *device, const struct ggml_tensor *tensor, char *host, size_t offset,
                               size_t bytes, enum gg_direction direction) {
    size_t block_bytes = ggml_type_size(tensor->type);
    block_range block = {tensor, offset / block_bytes, 1, allocate_on_host(block_bytes)};
    move_blocks(device, block, TO_HOST);
    if (direction == TO_DEVICE) {
        memcpy(block.host + offset % block_bytes, host, bytes);
        move_blocks(device, block, TO_DEVICE);
    } else {
        memcpy(host, block.host + offset % block_bytes, bytes);
    }
    free(block.host);
}

static void move_planes(gg_device *device, const struct ggml_tensor *tensor, char *host, size_t offset,
                        size_t bytes, enum gg_direction direction) {
    size_t block_bytes = ggml_type_size(tensor->type);
    if (direction == TO_DEVICE)
        memory_of(tensor)->layout = LAYOUT_PLANES;
    for (size_t moved; bytes; host += moved, offset += moved, bytes -= moved) {
        size_t skipped = offset % block_bytes, whole = skipped ? 0 : bytes / block_bytes;
        moved = whole ? whole * block_bytes : MIN(bytes, block_bytes - skipped);
        if (whole)
            move_blocks(device, (block_range){tensor, offset / block_bytes, whole, host}, direction);
        else
            move_part_of_block(device, tensor, host, offset, moved, direction);
    }
}

/* ---- Many short runs, as of a transposed V cache: a kernel packs them, and one copy moves them ---- */

/* The kernel converts to f32 and back, which keeps the bits of all but NaNs. In each lane of a word, a
 * magnitude above infinity's carries into the sign when the mantissa's mask is added. */
static bool has_nan(const uint64_t *words, size_t count, int32_t dtype) {
    uint64_t signs = dtype == KD_F32 ? 0x8000000080000000 : 0x8000800080008000;
    uint64_t mantissas = dtype == KD_F32   ? 0x007fffff007fffff
                         : dtype == KD_F16 ? 0x03ff03ff03ff03ff
                                           : 0x007f007f007f007f;
    uint64_t carries = 0;
    for (size_t i = 0; i < count; i++)
        carries |= (words[i] & ~signs) + mantissas;
    return carries & signs;
}

static bool copy_on_device(gg_device *device, const kd_tensor *to, const kd_tensor *from) {
    kd_elementwise_args args = {.size = sizeof args, .a = from, .y = to, .op = KD_ELEMENTWISE_COPY};
    kd_call call = {.size = sizeof call, .stream = device->transfers};
    return kd->elementwise(device->context, &args, &call) == KD_OK;
}

/* False if the runs must go one by one instead. */
static bool move_packed(gg_device *device, const struct ggml_tensor *tensor, gg_runs runs,
                        enum gg_direction direction) {
    size_t width = ggml_type_size(tensor->type), bytes = runs.count * runs.bytes;
    bool is_floating =
        tensor->type == GGML_TYPE_F32 || tensor->type == GGML_TYPE_F16 || tensor->type == GGML_TYPE_BF16;
    if (runs.count == 1 || !is_floating || runs.bytes % width || runs.tensor_stride % width)
        return false;
    int64_t shape[] = {(int64_t)runs.count, (int64_t)(runs.bytes / width)};
    kd_tensor packed = kd_dense(device->staging, view_of(tensor).dtype, 2, shape), spread = packed;
    spread.data = (char *)tensor->data + runs.offset;
    spread.strides[0] = (int64_t)(runs.tensor_stride / width);
    size_t word_count = (bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t);
    uint64_t *words = allocate_on_host(word_count * sizeof *words);

    bool moved;
    pthread_mutex_lock(&device->staging_lock);
    if (direction == TO_DEVICE) {
        for (size_t i = 0; i < runs.count; i++)
            memcpy((char *)words + i * runs.bytes, runs.host + i * runs.host_stride, runs.bytes);
        device_require(device, kd->copy(device->context, packed.data, words, bytes, device->transfers));
        moved = !has_nan(words, word_count, packed.dtype) && copy_on_device(device, &spread, &packed);
        device_require(device, kd->stream_synchronize(device->context, device->transfers));
    } else {
        moved = copy_on_device(device, &packed, &spread);
        transfer_bytes(device, words, packed.data, bytes);
        moved = moved && !has_nan(words, word_count, packed.dtype);
        for (size_t i = 0; moved && i < runs.count; i++)
            memcpy(runs.host + i * runs.host_stride, (char *)words + i * runs.bytes, runs.bytes);
    }
    pthread_mutex_unlock(&device->staging_lock);
    free(words);
    return moved;
}

static void move_one_by_one(gg_device *device, const struct ggml_tensor *tensor, gg_runs runs,
                            enum gg_direction direction) {
    for (; runs.count--; runs.host += runs.host_stride, runs.offset += runs.tensor_stride) {
        if (has_planes(tensor))
            move_planes(device, tensor, runs.host, runs.offset, runs.bytes, direction);
        else
            move(device, (char *)tensor->data + runs.offset, runs.host, runs.bytes, direction);
    }
}

void transfer(const struct ggml_tensor *tensor, gg_runs runs, enum gg_direction direction) {
    gg_device *device = buffer_of(tensor)->buft->context;
    if (runs.tensor_stride == runs.bytes && runs.host_stride == runs.bytes)
        runs = (gg_runs){runs.host, runs.offset, runs.count * runs.bytes, 1};
    for (size_t done = 0; runs.bytes && done < runs.count;) {
        gg_runs part = runs;
        part.host += done * runs.host_stride;
        part.offset += done * runs.tensor_stride;
        part.count = MIN(runs.count - done, MAX(STAGING_BYTES / runs.bytes, 1));
        if (!move_packed(device, tensor, part, direction))
            move_one_by_one(device, tensor, part, direction);
        done += part.count;
    }
}
