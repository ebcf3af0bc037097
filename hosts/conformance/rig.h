/* One thread's hold on the device under test, and the memory that a case has there. */
#ifndef KD_CONFORMANCE_RIG_H
#define KD_CONFORMANCE_RIG_H

#include "case.h"
#include "error.h"

typedef struct kd_rig {
    const kd_api *api;
    kd_context *context;
    kd_device_info device;
    kd_stream stream;
    uint8_t *workspace; /* device.workspace_bytes, and then a guard */
} kd_rig;

kd_status kd_rig_open(kd_rig *rig, const kd_api *api, kd_context *context);
void kd_rig_close(kd_rig *rig);

typedef struct kd_region {
    void *memory;
    size_t mapped_bytes; /* on the CPU */
    uint8_t *start;      /* of the image */
} kd_region;

/* Finds room for a buffer's image and sets its view. On the CPU the room lies between unmapped pages, and
 * on a GPU it is an allocation of the exact size, which the simulator and compute-sanitizer police. */
kd_status kd_place(const kd_rig *rig, kd_buffer *buffer, kd_region *region);
void kd_unplace(const kd_rig *rig, kd_region *region);

/* Both are queued on the rig's stream. */
kd_status kd_upload(const kd_rig *rig, const kd_buffer *buffer, const kd_region *region);
kd_status kd_download(const kd_rig *rig, const kd_buffer *buffer, const kd_region *region, uint8_t *image);

enum { KD_WORKSPACE_GUARD = 1024 };

/* Calls a function of the table on the context of `owner`, and keeps the message of a failure. */
#define KD_ASK(owner, function, ...) \
    kd_relay((owner)->api, (owner)->api->function((owner)->context, __VA_ARGS__))

#endif
