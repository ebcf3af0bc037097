/* Device memory as ggml's buffers. */
#ifndef KD_GGML_BUFFER_H
#define KD_GGML_BUFFER_H

#include "device.h"

struct ggml_backend_buffer_type buffer_type_of(gg_device *device);

#endif
