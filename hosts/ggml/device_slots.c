#include "device_slots.h"

#include "backend.h"
#include "buffer.h"
#include "events.h"
#include "graph/support.h"
#include "host_buffer.h"
#include "releases.h"

static const char *get_name(ggml_backend_dev_t handle) {
    return ((gg_device *)handle->context)->name;
}

static const char *get_description(ggml_backend_dev_t handle) {
    return ((gg_device *)handle->context)->description;
}

static void get_memory(ggml_backend_dev_t handle, size_t *free_bytes, size_t *total_bytes) {
    gg_device *device = handle->context;
    uint64_t bytes = device->info.memory_bytes;
    if (device_open(device))
        device_ok(device, kd->memory_free(device->context, &bytes));
    *free_bytes = bytes;
    *total_bytes = device->info.memory_bytes;
}

/* The CPU too: llama.cpp gives whole layers, with their KV cache, only to a GPU. It takes an integrated one
 * only if there is no other. */
static enum ggml_backend_dev_type get_type(ggml_backend_dev_t handle) {
    const gg_device *device = handle->context;
    return device->info.integrated ? GGML_BACKEND_DEVICE_TYPE_IGPU : GGML_BACKEND_DEVICE_TYPE_GPU;
}

static void get_props(ggml_backend_dev_t handle, struct ggml_backend_dev_props *props) {
    gg_device *device = handle->context;
    *props = (struct ggml_backend_dev_props){
        .name = get_name(handle),
        .description = get_description(handle),
        .type = get_type(handle),
        .device_id = *device->id ? device->id : NULL,
        .caps = {.async = true, .host_buffer = device->info.kind != KD_DEVICE_CPU, .events = true}};
#if GGML_IS_AT_LEAST(0, 27)
    props->caps.mmap_support = !device->info.integrated; /* a mapped file would compete for its memory */
#endif
    get_memory(handle, &props->memory_free, &props->memory_total);
}

static ggml_backend_t init_backend(ggml_backend_dev_t handle, const char *params) {
    (void)params;
    return backend_create(handle->context);
}

static ggml_backend_buffer_type_t get_buffer_type(ggml_backend_dev_t handle) {
    return &((gg_device *)handle->context)->buffer_type;
}

static ggml_backend_buffer_type_t get_host_buffer_type(ggml_backend_dev_t handle) {
    return host_buffer_type_of(handle->context);
}

/* No op here reads weights from the host. So those stay unpinned, and ggml's CPU code may repack them. */
static bool supports_op(ggml_backend_dev_t handle, const struct ggml_tensor *node) {
    return !would_pin_weights(node) && device_open(handle->context) && device_supports(handle->context, node);
}

static bool supports_buft(ggml_backend_dev_t handle, ggml_backend_buffer_type_t type) {
    return type == get_buffer_type(handle);
}

void device_init(gg_device *device, ggml_backend_reg_t registry, int index, const kd_device_info *info) {
    static const struct ggml_backend_device_i slots = {
        .get_name = get_name,
        .get_description = get_description,
        .get_memory = get_memory,
        .get_type = get_type,
        .get_props = get_props,
        .init_backend = init_backend,
        .get_buffer_type = get_buffer_type,
        .get_host_buffer_type = get_host_buffer_type,
        .supports_op = supports_op,
        .supports_buft = supports_buft,
        .event_new = event_new,
        .event_free = event_free,
        .event_synchronize = event_synchronize,
    };
    device->handle = (struct ggml_backend_device){.iface = slots, .reg = registry, .context = device};
    device->buffer_type = buffer_type_of(device);
    device->info = *info;
    pthread_mutex_init(&device->staging_lock, NULL);
    snprintf(device->name, sizeof device->name, "KD%d", index);
    snprintf(device->description, sizeof device->description, "%s (%s)%s", info->id, info->name,
             info->integrated ? ", integrated" : "");
}
