#include "transfer.h"

#include "formats.h"
#include "views.h"

#include <ggml-impl.h>

enum { STAGED_BLOCKS = 1 << 16 };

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

static void move_blocks(gg_device *device, gg_planes planes, uint8_t *blocks, size_t count,
                        enum gg_direction direction) {
    size_t code_bytes = count * planes.format->code_bytes, scale_bytes = count * SCALE_BYTES;
    char *memory = allocate_on_host(code_bytes + scale_bytes);
    gg_planes staged = {planes.format, memory, memory + code_bytes};
    if (direction == TO_DEVICE)
        planes_split(staged, blocks, count);
    move(device, planes.codes, staged.codes, code_bytes, direction);
    move(device, planes.scales, staged.scales, scale_bytes, direction);
    if (direction == TO_HOST)
        planes_join(staged, blocks, count);
    free(memory);
}

static void move_part_of_block(gg_device *device, gg_planes planes, char *host, size_t skipped, size_t bytes,
                               enum gg_direction direction) {
    uint8_t *block = allocate_on_host(planes.format->code_bytes + SCALE_BYTES);
    move_blocks(device, planes, block, 1, TO_HOST);
    if (direction == TO_DEVICE) {
        memcpy(block + skipped, host, bytes);
        move_blocks(device, planes, block, 1, TO_DEVICE);
    } else {
        memcpy(host, block + skipped, bytes);
    }
    free(block);
}

static void move_planes(gg_device *device, const struct ggml_tensor *tensor, char *host, size_t offset,
                        size_t bytes, enum gg_direction direction) {
    size_t block_bytes = ggml_type_size(tensor->type);
    if (direction == TO_DEVICE)
        memory_of(tensor)->layout = LAYOUT_PLANES;
    for (size_t moved; bytes; host += moved, offset += moved, bytes -= moved) {
        gg_planes planes = planes_of(tensor, offset / block_bytes);
        size_t skipped = offset % block_bytes, whole = skipped ? 0 : MIN(bytes / block_bytes, STAGED_BLOCKS);
        moved = whole ? whole * block_bytes : MIN(bytes, block_bytes - skipped);
        if (whole)
            move_blocks(device, planes, (uint8_t *)host, whole, direction);
        else
            move_part_of_block(device, planes, host, skipped, moved, direction);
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
