/* A kerndial device as a ggml device. */
#ifndef KD_GGML_DEVICE_H
#define KD_GGML_DEVICE_H

#include <ggml-backend-impl.h>
#include <kerndial/kerndial.h>

/* The plugin's table, set before any device exists. */
extern const kd_api *kd;

typedef struct gg_device {
    struct ggml_backend_device handle;
    struct ggml_backend_buffer_type buffer_type;
    kd_device_info info;
    char name[16];
    char description[192];

    kd_context *context; /* NULL until device_open succeeds */
    kd_stream transfers; /* for the copies that ggml waits for */
    bool tried;
    _Atomic int users; /* buffers and backends */
} gg_device;

void device_init(gg_device *device, ggml_backend_reg_t registry, int index, const kd_device_info *info);

/* Makes the context on first use, so that a card that the program leaves alone costs nothing. */
bool device_open(gg_device *device);

/* At exit. Writes the trace, if one is being taken. */
void device_close(gg_device *device);

/* Logs the plugin's message if `status` is a failure. */
bool device_ok(const gg_device *device, kd_status status);

#endif
