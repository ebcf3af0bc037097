#include "lanes.h"

#include "random.h"

kd_lanes kd_lanes_of(kd_shape frame, uint32_t axes) {
    return (kd_lanes){frame, axes, kd_element_count(kd_collapsed(frame, axes)),
                      kd_element_count(kd_collapsed(frame, ~axes))};
}

kd_walk kd_walk_lane(const kd_buffer *buffer, const kd_lanes *lanes, int64_t lane) {
    kd_walk walk = {0};
    for (int axis = lanes->frame.rank - 1; axis >= 0; axis--) {
        int64_t size = lanes->frame.size[axis];
        int64_t stride = buffer->shape.size[axis] == 1 ? 0 : buffer->stride[axis];
        if (size <= 1)
            continue;
        if (lanes->axes & KD_AXIS(axis)) {
            walk.size[walk.rank] = size;
            walk.stride[walk.rank++] = stride;
        } else {
            walk.offset += lane % size * stride;
            lane /= size;
        }
    }
    return walk;
}

double kd_value_at(const kd_buffer *buffer, int64_t offset) {
    return kd_decode(buffer->dtype, buffer->image + buffer->lead_bytes,
                     buffer->period ? offset % buffer->period : offset);
}

void kd_read(kd_case *c, int slot, const kd_lanes *lanes, int64_t lane, double *values) {
    kd_buffer *buffer = c->tensor[slot];
    kd_elements(c, buffer);
    for (kd_walk walk = kd_walk_lane(buffer, lanes, lane); walk.index < lanes->length; kd_step(&walk))
        values[walk.index] = kd_value_at(buffer, walk.offset);
}

void kd_read_or(kd_case *c, int slot, const kd_lanes *lanes, int64_t lane, double *values, double fallback) {
    if (c->tensor[slot])
        kd_read(c, slot, lanes, lane, values);
    else
        for (int64_t i = 0; i < lanes->length; i++)
            values[i] = fallback;
}

void kd_write(kd_case *c, int slot, const kd_lanes *lanes, int64_t lane, const double *values) {
    kd_buffer *buffer = c->tensor[slot];
    void *elements = kd_elements(c, buffer);
    buffer->has_values = true;
    for (kd_walk walk = kd_walk_lane(buffer, lanes, lane); walk.index < lanes->length; kd_step(&walk))
        kd_encode(buffer->dtype, elements, walk.offset, values[walk.index]);
}

void kd_set(kd_case *c, int slot, const double *values, int64_t count) {
    kd_buffer *buffer = c->tensor[slot];
    void *elements = kd_elements(c, buffer);
    buffer->has_values = true;
    kd_lanes all = kd_whole(buffer->shape);
    int64_t next = 0;
    for (kd_walk walk = kd_walk_lane(buffer, &all, 0); walk.index < all.length; kd_step(&walk)) {
        kd_encode(buffer->dtype, elements, walk.offset, values[next]);
        next = next + 1 < count ? next + 1 : 0;
    }
}

kd_sample kd_sample_of(const kd_case *c, int64_t total, int64_t enough) {
    return (kd_sample){total, c->sampled ? kd_min(total, enough) : total};
}

kd_sample kd_sample_lanes(const kd_case *c, const kd_lanes *lanes) {
    return kd_sample_of(c, lanes->count, kd_max(3, kd_min(256, (1 << 17) / kd_max(lanes->length, 1))));
}

int64_t kd_sample_at(kd_sample sample, int64_t i) {
    if (i == 0 || sample.count == sample.total)
        return i;
    if (i == sample.count - 1)
        return sample.total - 1;
    /* Jitter reaches every position within a kernel's tile. */
    uint64_t seed = (uint64_t)i, gap = (uint64_t)(sample.total / sample.count);
    return i * sample.total / sample.count + (int64_t)(kd_next_random(&seed) % gap);
}
