/* How references reach elements. Some axes of a frame make a lane, such as one row of a softmax; the others
 * count the lanes. Both run in row-major order. A tensor has the frame's rank, and broadcasts to it. */
#ifndef KD_CONFORMANCE_LANES_H
#define KD_CONFORMANCE_LANES_H

#include "case.h"

typedef struct kd_lanes {
    kd_shape frame;
    uint32_t axes;
    int64_t count, length;
} kd_lanes;

kd_lanes kd_lanes_of(kd_shape frame, uint32_t axes);

/* Lanes along the last axis. */
static inline kd_lanes kd_rows_of(kd_shape frame) {
    return kd_lanes_of(frame, kd_axes_or_last(0, frame.rank));
}

/* Lanes of a tensor along the case's axes. */
static inline kd_lanes kd_lanes_along_axes(const kd_case *c, int slot) {
    return kd_lanes_of(c->tensor[slot]->shape, kd_axes_or_last(c->axes, c->tensor[slot]->shape.rank));
}

/* One lane, of everything. */
static inline kd_lanes kd_whole(kd_shape frame) {
    return kd_lanes_of(frame, KD_AXIS(frame.rank) - 1);
}

typedef struct kd_walk {
    int64_t index, offset; /* in the lane, and in the image */
    int rank;
    int64_t size[KD_MAX_RANK], stride[KD_MAX_RANK], at[KD_MAX_RANK]; /* fastest first */
} kd_walk;

kd_walk kd_walk_lane(const kd_buffer *buffer, const kd_lanes *lanes, int64_t lane);

static inline void kd_step(kd_walk *walk) {
    walk->index++;
    for (int i = 0; i < walk->rank; i++) {
        walk->offset += walk->stride[i];
        if (++walk->at[i] < walk->size[i])
            return;
        walk->offset -= walk->size[i] * walk->stride[i];
        walk->at[i] = 0;
    }
}

/* The element at an offset, as it is before the call. */
double kd_value_at(const kd_buffer *buffer, int64_t offset);

void kd_read(kd_case *c, int slot, const kd_lanes *lanes, int64_t lane, double *values);

/* An absent tensor reads as `fallback`. */
void kd_read_or(kd_case *c, int slot, const kd_lanes *lanes, int64_t lane, double *values, double fallback);

void kd_write(kd_case *c, int slot, const kd_lanes *lanes, int64_t lane, const double *values);

/* Fills a tensor in row-major order with `values`, again and again. */
void kd_set(kd_case *c, int slot, const double *values, int64_t count);

/* Which of `total` things a reference looks at: all, or a spread that has the first and the last. */
typedef struct kd_sample {
    int64_t total, count;
} kd_sample;

kd_sample kd_sample_of(const kd_case *c, int64_t total, int64_t enough);
kd_sample kd_sample_lanes(const kd_case *c, const kd_lanes *lanes);
int64_t kd_sample_at(kd_sample sample, int64_t i);

#endif
