#include "device.h"

#include "backend.h"
#include "buffer.h"
#include "nodes.h"

#include <ggml-impl.h>
#include <pthread.h>
#include <stdio.h>

bool device_ok(const gg_device *device, kd_status status) {
    if (status != KD_OK)
        GGML_LOG_ERROR("kerndial: %s: %s\n", device->name, kd->last_error());
    return status == KD_OK;
}

/* llama-server hides ggml's information unless asked, and an operator must see which rules are in force. So
 * that news goes out as a warning. */
static void forward_log(void *user, int32_t level, const char *message) {
    const gg_device *device = user;
    ggml_log_internal(level == KD_LOG_ERROR ? GGML_LOG_LEVEL_ERROR : GGML_LOG_LEVEL_WARN,
                      "kerndial: %s: %s\n", device->name, message);
}

static void create_context(gg_device *device) {
    kd_context_options options = {
        .size = sizeof options, .device = device->info.id, .log = forward_log, .log_user = device};
    kd_config_info config = {.size = sizeof config};
    kd_context *context = NULL;
    if (!device_ok(device, kd->context_create(&options, &context)))
        return;
    if (!device_ok(device, kd->config_info(context, &config)) ||
        !device_ok(device, kd->stream_create(context, &device->transfers))) {
        kd->context_destroy(context);
        return;
    }
    device->context = context;
    GGML_LOG_WARN("kerndial: %s is %s, architecture %s, config %s\n", device->name, device->description,
                  device->info.arch, config.path);
}

bool device_open(gg_device *device) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!device->tried)
        create_context(device);
    device->tried = true;
    pthread_mutex_unlock(&lock);
    return device->context;
}

void device_close(gg_device *device) {
    if (!device->context)
        return;
    if (device->users) { /* the program is leaving without cleaning up, and may still be computing */
        kd->trace_stop(device->context);
        return;
    }
    kd->stream_destroy(device->context, device->transfers);
    kd->context_destroy(device->context);
    device->context = NULL;
}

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

/* The CPU too: llama.cpp gives whole layers, with their KV cache, only to a GPU. */
static enum ggml_backend_dev_type get_type(ggml_backend_dev_t handle) {
    (void)handle;
    return GGML_BACKEND_DEVICE_TYPE_GPU;
}

static void get_props(ggml_backend_dev_t handle, struct ggml_backend_dev_props *props) {
    *props = (struct ggml_backend_dev_props){
        .name = get_name(handle), .description = get_description(handle), .type = get_type(handle)};
#if KD_GGML_HAS_MMAP_SUPPORT
    props->caps.mmap_support = true;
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

static bool supports_op(ggml_backend_dev_t handle, const struct ggml_tensor *node) {
    (void)handle;
    return node_is_supported(node);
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
        .supports_op = supports_op,
        .supports_buft = supports_buft,
    };
    device->handle = (struct ggml_backend_device){.iface = slots, .reg = registry, .context = device};
    device->buffer_type = buffer_type_of(device);
    device->info = *info;
    snprintf(device->name, sizeof device->name, "KD%d", index);
    snprintf(device->description, sizeof device->description, "%s (%s)", info->id, info->name);
}
