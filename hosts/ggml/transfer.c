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

static gg_device *device_of(const struct ggml_tensor *tensor) {
    return buffer_of(tensor)->buft->context;
}

static void enqueue_copy(gg_device *device, void *on_device, void *on_host, size_t bytes, kd_stream stream,
                         enum gg_direction direction) {
    if (direction == TO_DEVICE)
        device_require(device, kd->copy(device->context, on_device, on_host, bytes, stream));
    else
        device_require(device, kd->copy(device->context, on_host, on_device, bytes, stream));
}

/* ---- Planes ---- */

static kd_tensor bytes_at(void *data, size_t count) {
    return kd_dense(data, KD_U8, 1, &(int64_t){(int64_t)count});
}

/* Whole blocks of a tensor, and their place in staging memory. */
typedef struct block_range {
    size_t first, count;
    char *staged;
} block_range;

static void enqueue_repack(const struct ggml_tensor *tensor, block_range range, kd_stream stream,
                           int32_t to) {
    const gg_format *format = format_of(tensor->type);
    kd_tensor blocks = bytes_at(range.staged, range.count * format->info.block_bytes), planes[KD_PLANES];
    for (enum kd_plane plane = 0; plane < KD_PLANES; plane++)
        planes[plane] =
            bytes_at(plane_at(tensor, plane, range.first), range.count * format->info.plane_bytes[plane]);
    kd_repack_args args = {.size = sizeof args,
                           .blocks = &blocks,
                           .codes = &planes[KD_PLANE_CODES],
                           .extra = format->info.plane_bytes[KD_PLANE_EXTRA] ? &planes[KD_PLANE_EXTRA] : NULL,
                           .scales = &planes[KD_PLANE_SCALES],
                           .format = format->number,
                           .to = to};
    kd_call call = {.size = sizeof call, .stream = stream};
    device_require(device_of(tensor), kd->repack(device_of(tensor)->context, &args, &call));
}

/* Takes from the run as much as the staging memory holds. A run may begin and end within a block, whose other
 * bytes an upload first brings back from the planes. */
static void enqueue_blocks(const struct ggml_tensor *tensor, gg_runs *run, gg_queue queue,
                           enum gg_direction direction) {
    size_t block_bytes = ggml_type_size(tensor->type), skipped = run->offset % block_bytes;
    size_t end = MIN(skipped + run->bytes, queue.staging_bytes / block_bytes * block_bytes),
           bytes = end - skipped;
    block_range range = {run->offset / block_bytes, (end + block_bytes - 1) / block_bytes, queue.staging};
    block_range head = {range.first, 1, range.staged};
    block_range tail = {range.first + range.count - 1, 1, range.staged + (range.count - 1) * block_bytes};
    if (direction == TO_HOST) {
        enqueue_repack(tensor, range, queue.stream, KD_TO_BLOCKS);
        enqueue_copy(device_of(tensor), range.staged + skipped, run->host, bytes, queue.stream, TO_HOST);
    } else {
        memory_of(tensor)->layout = LAYOUT_PLANES;
        if (skipped)
            enqueue_repack(tensor, head, queue.stream, KD_TO_BLOCKS);
        if (end % block_bytes)
            enqueue_repack(tensor, tail, queue.stream, KD_TO_BLOCKS);
        enqueue_copy(device_of(tensor), range.staged + skipped, run->host, bytes, queue.stream, TO_DEVICE);
        enqueue_repack(tensor, range, queue.stream, KD_TO_PLANES);
    }
    *run = (gg_runs){run->host + bytes, run->offset + bytes, run->bytes - bytes, 1};
}

/* ---- One run ---- */

void transfer_async(const struct ggml_tensor *tensor, gg_runs run, gg_queue queue,
                    enum gg_direction direction) {
    if (!has_planes(tensor)) {
        enqueue_copy(device_of(tensor), (char *)tensor->data + run.offset, run.host, run.bytes, queue.stream,
                     direction);
        return;
    }
    while (run.bytes)
        enqueue_blocks(tensor, &run, queue, direction);
}

/* ---- Weights. A runtime brings a mapped file to pinned memory on one thread, at a fraction of the bus's
 * speed. So several threads do that here, and each sends its own pieces on. ---- */

enum { LANE_BYTES = STAGING_BYTES / LANES };

typedef struct lane {
    const struct ggml_tensor *tensor;
    gg_runs run;
    enum gg_direction direction;
    size_t number;
} lane;

/* Pieces lie between multiples of this, so that no two lanes share a block. */
static size_t piece_bytes(const struct ggml_tensor *tensor) {
    return LANE_BYTES / ggml_type_size(tensor->type) * ggml_type_size(tensor->type);
}

static size_t piece_start(const lane *own, size_t piece) {
    const size_t unit = piece_bytes(own->tensor), start = (own->run.offset / unit + piece) * unit;
    return MIN(MAX(start, own->run.offset), own->run.offset + own->run.bytes);
}

static gg_runs piece_of(const lane *own, size_t piece) {
    const size_t start = piece_start(own, piece);
    return (gg_runs){own->run.host + (start - own->run.offset), start, piece_start(own, piece + 1) - start,
                     1};
}

static void *move_pieces(void *untyped) {
    const lane *own = untyped;
    gg_device *device = device_of(own->tensor);
    const size_t part = own->number * LANE_BYTES;
    const gg_queue queue = {device->lanes[own->number], (char *)device->staging + part, LANE_BYTES};
    for (size_t number = own->number; piece_of(own, number).bytes; number += LANES) {
        gg_runs piece = piece_of(own, number);
        if (device->pinned && own->direction == TO_DEVICE)
            piece.host = memcpy((char *)device->pinned + part, piece.host, piece.bytes);
        transfer_async(own->tensor, piece, queue, own->direction);
        device_require(device, kd->stream_synchronize(device->context, queue.stream));
    }
    return NULL;
}

static void move_weights(const struct ggml_tensor *tensor, gg_runs run, enum gg_direction direction) {
    lane lanes[LANES];
    pthread_t threads[LANES];
    size_t started = 0;
    pthread_mutex_lock(&device_of(tensor)->staging_lock);
    for (size_t i = LANES; i--;) {
        lanes[i] = (lane){tensor, run, direction, i};
        if (i && piece_of(&lanes[i], i).bytes &&
            !pthread_create(&threads[started], NULL, move_pieces, &lanes[i]))
            started++;
        else
            move_pieces(&lanes[i]);
    }
    while (started)
        pthread_join(threads[--started], NULL);
    pthread_mutex_unlock(&device_of(tensor)->staging_lock);
}

static void move_run(const struct ggml_tensor *tensor, gg_runs run, enum gg_direction direction) {
    if (has_planes(tensor) || buffer_of(tensor)->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS)
        move_weights(tensor, run, direction);
    else if (direction == TO_DEVICE)
        transfer_bytes(device_of(tensor), (char *)tensor->data + run.offset, run.host, run.bytes);
    else
        transfer_bytes(device_of(tensor), run.host, (char *)tensor->data + run.offset, run.bytes);
}

/* ---- A card's slice of each row, as a tensor split loads it: the host lays the runs out as the device has
 * them, and one copy moves that image ---- */

static bool move_image(const struct ggml_tensor *tensor, gg_runs runs, enum gg_direction direction) {
    bool has_gaps = runs.tensor_stride != runs.bytes;
    /* The gaps are written back as they were, which is safe in weights, where no kernel writes. */
    if (runs.count == 1 || (has_gaps && !has_planes(tensor)))
        return false;
    gg_runs image = {NULL, runs.offset, (runs.count - 1) * runs.tensor_stride + runs.bytes, 1};
    image.host = allocate_on_host(image.bytes);
    if (has_gaps || direction == TO_HOST)
        move_run(tensor, image, TO_HOST);
    for (size_t i = 0; i < runs.count; i++) {
        char *in_image = image.host + i * runs.tensor_stride, *on_host = runs.host + i * runs.host_stride;
        if (direction == TO_DEVICE)
            memcpy(in_image, on_host, runs.bytes);
        else
            memcpy(on_host, in_image, runs.bytes);
    }
    if (direction == TO_DEVICE)
        move_run(tensor, image, TO_DEVICE);
    free(image.host);
    return true;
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

static void move_one_by_one(const struct ggml_tensor *tensor, gg_runs runs, enum gg_direction direction) {
    for (; runs.count--; runs.host += runs.host_stride, runs.offset += runs.tensor_stride)
        move_run(tensor, runs, direction);
}

void transfer(const struct ggml_tensor *tensor, gg_runs runs, enum gg_direction direction) {
    size_t staged_per_run = has_planes(tensor) ? MAX(runs.tensor_stride, runs.bytes) : runs.bytes;
    if (runs.tensor_stride == runs.bytes && runs.host_stride == runs.bytes)
        runs = (gg_runs){runs.host, runs.offset, runs.count * runs.bytes, 1};
    for (size_t done = 0; runs.bytes && done < runs.count;) {
        gg_runs part = runs;
        part.host += done * runs.host_stride;
        part.offset += done * runs.tensor_stride;
        part.count = MIN(runs.count - done, MAX(STAGING_BYTES / staged_per_run, 1));
        if (!move_image(tensor, part, direction) && !move_packed(device_of(tensor), tensor, part, direction))
            move_one_by_one(tensor, part, direction);
        done += part.count;
    }
}
