#include "buffer.h"

#include "formats.h"
#include "releases.h"
#include "transfer.h"

#include <ggml-impl.h>

enum { ALIGNMENT = 256 };

static gg_device *device_of(ggml_backend_buffer_t buffer) {
    return buffer->buft->context;
}

static void *get_base(ggml_backend_buffer_t buffer) {
    return ((gg_memory *)buffer->context)->base;
}

static void set_tensor_2d(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, const void *data,
                          size_t offset, size_t bytes, size_t count, size_t tensor_stride,
                          size_t host_stride) {
    (void)buffer;
    transfer(tensor, (gg_runs){(char *)data, offset, bytes, count, tensor_stride, host_stride}, TO_DEVICE);
}

static void get_tensor_2d(ggml_backend_buffer_t buffer, const struct ggml_tensor *tensor, void *data,
                          size_t offset, size_t bytes, size_t count, size_t tensor_stride,
                          size_t host_stride) {
    (void)buffer;
    transfer(tensor, (gg_runs){data, offset, bytes, count, tensor_stride, host_stride}, TO_HOST);
}

static void set_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, const void *data,
                       size_t offset, size_t bytes) {
    set_tensor_2d(buffer, tensor, data, offset, bytes, 1, 0, 0);
}

static void get_tensor(ggml_backend_buffer_t buffer, const struct ggml_tensor *tensor, void *data,
                       size_t offset, size_t bytes) {
    get_tensor_2d(buffer, tensor, data, offset, bytes, 1, 0, 0);
}

/* ---- Lists of copies. llama.cpp saves a sequence as one: for a transposed V cache, the sequence's ranges of
 * cells in the first row, the same ranges in the second row, and so on. Each range is one 2D copy. ---- */

#if GGML_IS_AT_LEAST(1, 0)
typedef struct copy_list {
    const struct ggml_tensor *const *tensors;
    char *const *hosts;
    const size_t *offsets, *sizes;
} copy_list;

static bool strides_after(copy_list list, size_t first, size_t period, gg_runs *runs) {
    uintptr_t host = (uintptr_t)list.hosts[first], next_host = (uintptr_t)list.hosts[first + period];
    runs->tensor_stride = list.offsets[first + period] - list.offsets[first];
    runs->host_stride = next_host - host;
    return list.offsets[first + period] > list.offsets[first] && next_host > host &&
           list.sizes[first + period] == list.sizes[first];
}

static bool repeats(copy_list list, size_t begin, size_t end, size_t period, gg_runs *runs) {
    if ((end - begin) % period || !strides_after(list, begin, period, runs))
        return false;
    for (size_t i = begin + 1; i + period < end; i++) {
        gg_runs next;
        if (!strides_after(list, i, period, &next) || next.tensor_stride != runs->tensor_stride ||
            next.host_stride != runs->host_stride)
            return false;
    }
    return true;
}

static void transfer_list(copy_list list, size_t count, enum gg_direction direction) {
    for (size_t begin = 0, end = 0; begin < count; begin = end) {
        while (end < count && list.tensors[end] == list.tensors[begin])
            end++;
        gg_runs runs = {0};
        size_t period = 1;
        while (period < end - begin && !repeats(list, begin, end, period, &runs))
            period++;
        for (size_t i = begin; i < begin + period; i++) {
            runs.host = list.hosts[i];
            runs.offset = list.offsets[i];
            runs.bytes = list.sizes[i];
            runs.count = (end - begin) / period;
            transfer(list.tensors[i], runs, direction);
        }
    }
}

static void set_tensor_n(ggml_backend_buffer_t buffer, struct ggml_tensor *const *tensors,
                         const void *const *data, const size_t *offsets, const size_t *sizes, size_t count) {
    (void)buffer;
    copy_list list = {(const struct ggml_tensor *const *)tensors, (char *const *)data, offsets, sizes};
    transfer_list(list, count, TO_DEVICE);
}

static void get_tensor_n(ggml_backend_buffer_t buffer, const struct ggml_tensor *const *tensors,
                         void *const *data, const size_t *offsets, const size_t *sizes, size_t count) {
    (void)buffer;
    transfer_list((copy_list){tensors, (char *const *)data, offsets, sizes}, count, TO_HOST);
}
#endif

/* ---- On the device ---- */

static void fill(gg_device *device, void *to, uint8_t value, size_t bytes) {
    device_require(device, kd->fill(device->context, to, value, bytes, device->transfers));
    device_require(device, kd->stream_synchronize(device->context, device->transfers));
}

static void memset_tensor(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, uint8_t value,
                          size_t offset, size_t bytes) {
    if (!has_planes(tensor)) {
        fill(device_of(buffer), (char *)tensor->data + offset, value, bytes);
        return;
    }
    uint8_t filled[1 << 14];
    memset(filled, value, sizeof filled);
    for (size_t done = 0; done < bytes; done += sizeof filled)
        set_tensor(buffer, tensor, filled, offset + done, MIN(sizeof filled, bytes - done));
}

/* When this declines, ggml copies through the host. */
static bool cpy_tensor(ggml_backend_buffer_t buffer, const struct ggml_tensor *from, struct ggml_tensor *to) {
    if (!device_holds(device_of(buffer), from) || has_planes(from) || has_planes(to))
        return false;
    transfer_bytes(device_of(buffer), to->data, from->data, ggml_nbytes(from));
    return true;
}

static void clear(ggml_backend_buffer_t buffer, uint8_t value) {
    gg_memory *memory = buffer->context;
    if (memory->layout == LAYOUT_UNDECIDED)
        memory->layout = LAYOUT_BLOCKS;
    fill(device_of(buffer), memory->base, value, buffer->size);
}

static void free_buffer(ggml_backend_buffer_t buffer) {
    gg_device *device = device_of(buffer);
    device_ok(device, kd->release(device->context, get_base(buffer)));
    free(buffer->context);
    device->users--;
}

static ggml_backend_buffer_t alloc_buffer(ggml_backend_buffer_type_t type, size_t bytes) {
    static const struct ggml_backend_buffer_i slots = {
        .free_buffer = free_buffer,
        .get_base = get_base,
        .memset_tensor = memset_tensor,
        .set_tensor = set_tensor,
        .get_tensor = get_tensor,
        .set_tensor_2d = set_tensor_2d,
        .get_tensor_2d = get_tensor_2d,
#if GGML_IS_AT_LEAST(1, 0)
        .set_tensor_n = set_tensor_n,
        .get_tensor_n = get_tensor_n,
#endif
        .cpy_tensor = cpy_tensor,
        .clear = clear,
    };
    gg_device *device = type->context;
    if (!device_open(device))
        return NULL;
    device_announce(device);
    gg_memory *memory = calloc(1, sizeof *memory);
    if (!memory || !device_ok(device, kd->allocate(device->context, bytes, &memory->base))) {
        free(memory);
        return NULL;
    }
    device->users++;
    return ggml_backend_buffer_init(type, slots, memory, bytes);
}

static size_t get_alignment(ggml_backend_buffer_type_t type) {
    (void)type;
    return ALIGNMENT;
}

struct ggml_backend_buffer_type buffer_type_of(gg_device *device) {
    return (struct ggml_backend_buffer_type){
        .iface = {.get_name = device_buffer_type_name,
                  .alloc_buffer = alloc_buffer,
                  .get_alignment = get_alignment},
        .device = &device->handle,
        .context = device,
    };
}
