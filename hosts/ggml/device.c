#include "device.h"

#include "formats.h"

#include <ggml-impl.h>

const kd_api *kd;

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;

bool device_ok(const gg_device *device, kd_status status) {
    if (status != KD_OK)
        GGML_LOG_ERROR("kerndial: %s: %s\n", device->name, kd->last_error());
    return status == KD_OK;
}

void device_require(const gg_device *device, kd_status status) {
    if (status != KD_OK)
        GGML_ABORT("kerndial: %s: %s", device->name, kd->last_error());
}

const char *device_buffer_type_name(ggml_backend_buffer_type_t type) {
    return ((gg_device *)type->context)->name;
}

/* llama.cpp hides ggml's information unless asked, and an operator must see which rules are in force. So the
 * device's name and news of a reload go out as warnings. */
static void forward_log(void *user, int32_t level, const char *message) {
    gg_device *device = user;
    pthread_mutex_lock(&log_lock);
    if (level == KD_LOG_ERROR)
        GGML_LOG_ERROR("kerndial: %s: %s\n", device->name, message);
    else if (!device->held_log)
        GGML_LOG_WARN("kerndial: %s: %s\n", device->name, message);
    else if (level == KD_LOG_WARNING)
        fprintf(device->held_log, "%s\n", message);
    else
        GGML_LOG_INFO("kerndial: %s: %s\n", device->name, message);
    pthread_mutex_unlock(&log_lock);
}

void device_announce(gg_device *device) {
    pthread_mutex_lock(&log_lock);
    if (device->held_log) {
        fclose(device->held_log);
        device->held_log = NULL;
        for (char *rest = device->held_text, *line; (line = strsep(&rest, "\n")) && *line;)
            GGML_LOG_WARN("kerndial: %s: %s\n", device->name, line);
        free(device->held_text);
        kd_config_info config = {.size = sizeof config};
        if (device->context && device_ok(device, kd->config_info(device->context, &config)))
            GGML_LOG_WARN("kerndial: %s is %s, architecture %s, config %s\n", device->name,
                          device->description, device->info.arch, config.path);
    }
    pthread_mutex_unlock(&log_lock);
}

static void destroy_context(gg_device *device) {
    for (int type = 0; type < GGML_TYPE_COUNT; type++)
        kd->release(device->context, device->codebooks[type]);
    kd->release(device->context, device->one);
    kd->release(device->context, device->staging);
    kd->host_release(device->context, device->pinned);
    kd->stream_destroy(device->context, device->transfers);
    for (int lane = 0; lane < LANES; lane++)
        kd->stream_destroy(device->context, device->lanes[lane]);
    kd->context_destroy(device->context);
    device->context = NULL;
}

static bool upload_constant(gg_device *device, void **memory, const void *constant, size_t bytes) {
    return device_ok(device, kd->allocate(device->context, bytes, memory)) &&
           device_ok(device, kd->copy(device->context, *memory, constant, bytes, device->transfers));
}

static bool equip(gg_device *device) {
    static const float one = 1;
    kd_context *context = device->context;
    bool equipped = device_ok(device, kd->stream_create(context, &device->transfers)) &&
                    device_ok(device, kd->allocate(context, STAGING_BYTES, &device->staging)) &&
                    upload_constant(device, &device->one, &one, sizeof one);
    for (int lane = 0; equipped && lane < LANES; lane++)
        equipped = device_ok(device, kd->stream_create(context, &device->lanes[lane]));
    if (device->info.kind == KD_DEVICE_CPU ||
        kd->host_allocate(context, STAGING_BYTES, &device->pinned) != KD_OK)
        device->pinned = NULL;
    for (enum ggml_type type = 0; equipped && type < GGML_TYPE_COUNT; type++) {
        const gg_format *format = format_of(type);
        if (format && format->codebook)
            equipped = upload_constant(device, &device->codebooks[type], format->codebook,
                                       format->info.codebook_bytes);
    }
    return equipped && device_ok(device, kd->stream_synchronize(context, device->transfers));
}

static void create_context(gg_device *device) {
    device->held_log = open_memstream(&device->held_text, &device->held_bytes);
    GGML_ASSERT(device->held_log && "out of host memory");
    /* When it is left to choose, the plugin says why it passed the GPUs over. */
    kd_context_options options = {.size = sizeof options,
                                  .device = device->is_last_resort ? NULL : device->info.id,
                                  .log = forward_log,
                                  .log_user = device};
    if (device_ok(device, kd->context_create(&options, &device->context)) && !equip(device))
        destroy_context(device);
    if (!device->context || device->is_last_resort)
        device_announce(device);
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
    if (device->users) /* the program is leaving without cleaning up, and may still be computing */
        kd->trace_stop(device->context);
    else if (device->context)
        destroy_context(device);
}
