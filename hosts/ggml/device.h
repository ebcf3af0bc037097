/* A kerndial device with its context, which is made on first use. */
#ifndef KD_GGML_DEVICE_H
#define KD_GGML_DEVICE_H

#include <ggml-backend-impl.h>
#include <kerndial/kerndial.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { STAGING_BYTES = 8 << 20 };
enum { LANES = 4 }; /* threads that load weights, each with a stream and a part of the staging memory */

/* The plugin's table, set before any device exists. */
extern const kd_api *kd;

typedef struct gg_device {
    struct ggml_backend_device handle;
    struct ggml_backend_buffer_type buffer_type;
    kd_device_info info;
    char name[16];
    char
        description[sizeof(kd_device_info){0}.id + sizeof(kd_device_info){0}.name + sizeof " (), integrated"];
    char id[sizeof(kd_device_info){0}.pci_bus_id +
            sizeof "-v2147483647"]; /* ggml's device_id; empty for none */
    bool is_last_resort;            /* the CPU, which nobody asked for */

    kd_context *context; /* NULL until device_open succeeds */
    kd_stream transfers; /* for the copies that ggml waits for */
    kd_stream lanes[LANES];
    void *one;                        /* 1.0f in device memory */
    void *codebooks[GGML_TYPE_COUNT]; /* likewise, for the types that have one */
    void *staging;                    /* STAGING_BYTES of device memory, for whoever holds staging_lock */
    void *pinned;                     /* the same on the host; NULL on the CPU, or if it was refused */
    pthread_mutex_t staging_lock;
    bool tried;
    _Atomic int users; /* buffers, backends and events */

    FILE *held_log; /* warnings that wait for device_announce */
    char *held_text;
    size_t held_bytes;
} gg_device;

/* The context of one of our buffers. */
typedef struct gg_memory {
    void *base;
    /* How it keeps quantized tensors; see formats.h. */
    _Atomic enum { LAYOUT_UNDECIDED, LAYOUT_PLANES, LAYOUT_BLOCKS } layout;
} gg_memory;

/* Makes the context on first use, so that a card that the program leaves alone costs nothing. */
bool device_open(gg_device *device);

/* Logs, once, what the device is and the plugin's warnings so far. llama.cpp first opens a device while it
 * sizes a model with its log muted, so they wait until the device is really used. */
void device_announce(gg_device *device);

/* At exit. Writes the trace, if one is being taken. */
void device_close(gg_device *device);

/* Logs the plugin's message if `status` is a failure. */
bool device_ok(const gg_device *device, kd_status status);

/* For ggml's slots that have no way to fail, where going on would compute with the wrong bytes. */
void device_require(const gg_device *device, kd_status status);

/* The slot of our buffer types, by which they are also recognised. */
const char *device_buffer_type_name(ggml_backend_buffer_type_t type);

static inline bool is_set(const char *variable) {
    const char *value = getenv(variable);
    return value && *value;
}

/* NULL until the tensor has memory. */
static inline ggml_backend_buffer_t buffer_of(const struct ggml_tensor *tensor) {
    return tensor->view_src ? tensor->view_src->buffer : tensor->buffer;
}

static inline bool device_holds(const gg_device *device, const struct ggml_tensor *tensor) {
    return buffer_of(tensor) && buffer_of(tensor)->buft == &device->buffer_type;
}

/* NULL unless one of our devices holds the tensor. */
static inline gg_memory *memory_of(const struct ggml_tensor *tensor) {
    ggml_backend_buffer_t buffer = buffer_of(tensor);
    return buffer && buffer->buft->iface.get_name == device_buffer_type_name ? buffer->context : NULL;
}

#endif
