#include "arch/cpu/vectors.h"

/* A dense run ends with a whole vector that overlaps the one before, which spares masks. */
KD_INLINE int vector_start(int at, int count) {
    return at + KD_LANES <= count ? at : count - KD_LANES;
}

KD_INLINE bool holds_vectors(const kd_run *run) {
    return run->stride == 1 && run->count >= KD_LANES;
}

static float load_element(kd_view view, int64_t at) {
    return view.dtype == KD_I8 ? ((const int8_t *)view.data)[at] : kd_load(view, at);
}

KD_INLINE void gather_dense(const char *from, int count, int32_t dtype, float *to) {
    const int64_t bytes = dtype == KD_F32 ? 4 : 2, last = count - KD_LANES;
    kd_floats values;
    for (int64_t at = 0; at < last; at += KD_LANES) {
        kd_load_vectors(&values, 1, from + at * bytes, dtype);
        kd_store_floats(to + at, values);
    }
    kd_load_vectors(&values, 1, from + last * bytes, dtype);
    kd_store_floats(to + last, values);
}

void kd_gather(const kd_run *source, float *to) {
    const kd_run run = *source;
    if (holds_vectors(&run) && run.view.dtype == KD_F32) {
        gather_dense(run.view.data, run.count, KD_F32, to);
    } else if (holds_vectors(&run) && run.view.dtype == KD_F16) {
        gather_dense(run.view.data, run.count, KD_F16, to);
    } else if (holds_vectors(&run) && run.view.dtype == KD_BF16) {
        gather_dense(run.view.data, run.count, KD_BF16, to);
    } else if (run.stride == 0 && run.count >= KD_LANES) {
        kd_floats value = kd_floats_of(load_element(run.view, 0));
        for (int at = 0; at < run.count; at += KD_LANES)
            kd_store_floats(to + vector_start(at, run.count), value);
    } else {
        for (int i = 0; i < run.count; i++)
            to[i] = load_element(run.view, i * run.stride);
    }
}

void kd_scatter(const kd_run *target, const float *from) {
    const kd_run run = *target;
    if (holds_vectors(&run)) {
        for (int at = 0; at < run.count; at += KD_LANES) {
            int start = vector_start(at, run.count);
            kd_floats values = kd_load_floats(from + start);
            char *to = run.view.data + start * run.view.element_bytes;
            if (run.view.dtype == KD_I8)
                kd_store_i8(to, values);
            else
                kd_store_vectors(&values, 1, to, run.view.dtype, false);
        }
    } else if (run.view.dtype == KD_I8) {
        for (int i = 0; i < run.count; i++)
            ((int8_t *)run.view.data)[i * run.stride] = kd_to_i8(from[i]);
    } else {
        for (int i = 0; i < run.count; i++)
            kd_store(run.view, i * run.stride, from[i]);
    }
}
