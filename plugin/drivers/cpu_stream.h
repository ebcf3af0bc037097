/* The CPU device's streams and graphs. Work runs before its call returns, unless the stream is capturing. */
#ifndef KD_CPU_STREAM_H
#define KD_CPU_STREAM_H

#include "cpu_pool.h"
#include "driver.h"

typedef struct kd_cpu_device {
    kd_device base;
    kd_pool *pool;
} kd_cpu_device;

/* Refuses `what` on a capturing stream, as the GPU runtimes do. */
kd_status kd_cpu_require_idle(kd_stream stream, const char *what);

kd_status kd_cpu_copy(kd_device *device, void *to, const void *from, uint64_t bytes, kd_stream stream);
kd_status kd_cpu_fill(kd_device *device, void *to, uint8_t byte, uint64_t bytes, kd_stream stream);

kd_status kd_cpu_stream_create(kd_device *device, kd_stream *stream);
kd_status kd_cpu_stream_destroy(kd_device *device, kd_stream stream);

kd_status kd_cpu_capture_begin(kd_device *device, kd_stream stream);
kd_status kd_cpu_capture_end(kd_device *device, kd_stream stream, kd_graph **graph);
kd_status kd_cpu_graph_launch(kd_device *device, kd_graph *graph, kd_stream stream);
kd_status kd_cpu_graph_destroy(kd_device *device, kd_graph *graph);

#endif
