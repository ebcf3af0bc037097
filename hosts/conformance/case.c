#include "case.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { GUARD_BYTES = 256 };

/* Even, for i4, and twice a prime, so that no two rows of a model's tensor are alike. */
enum { PERIOD = 2 * 32749 };

typedef struct kd_block {
    struct kd_block *next;
    max_align_t data[];
} kd_block;

void kd_case_init(kd_case *c, const kd_op *op, const kd_op_spec *spec, uint64_t seed) {
    *c = (kd_case){op, spec, .alpha = 1, .error_cap = INFINITY, .random = seed, .poison = 0xff};
    kd_args_init(op, &c->args);
}

void kd_case_free(kd_case *c) {
    for (int slot = 0; slot < KD_SLOTS; slot++)
        free(c->storage[slot].expected);
    while (c->blocks) {
        kd_block *block = c->blocks;
        c->blocks = block->next;
        free(block);
    }
}

void *kd_or_exit(void *memory) {
    if (!memory) {
        fputs("the host has too little memory for a reference\n", stderr);
        exit(EXIT_FAILURE);
    }
    return memory;
}

void *kd_resize(void *memory, int64_t bytes) {
    return kd_or_exit(realloc(memory, (size_t)kd_max(bytes, 1)));
}

void *kd_scratch(kd_case *c, int64_t count, size_t size) {
    int64_t bytes = (int64_t)sizeof(kd_block) + count * (int64_t)size;
    kd_block *block = kd_or_exit(calloc(1, (size_t)bytes));
    block->next = c->blocks;
    c->blocks = block;
    return block->data;
}

const float *kd_factor(kd_case *c, double value) {
    float *factor = KD_SCRATCH(c, float, 1);
    *factor = (float)value;
    return *factor == 1 ? NULL : factor;
}

/* The case's options, with those that are kept apart. */
static kd_any_args options_of(const kd_case *c) {
    kd_any_args args = c->args;
    for (const kd_field *field = c->op->fields; field < c->op->fields + c->op->field_count; field++) {
        if (field->kind == KD_FIELD_AXES)
            KD_MEMBER(uint32_t, &args, field) = c->axes;
        else if (field->role & KD_BLEND && field->kind == KD_FIELD_REAL)
            KD_MEMBER(float, &args, field) = c->beta;
        else if (field->role & KD_BLEND && c->alpha != 1)
            KD_MEMBER(const float *, &args, field) = &c->alpha;
    }
    return args;
}

kd_status kd_case_call(const kd_api *api, kd_context *context, const kd_case *c,
                       const kd_tensor *const *views, const kd_call *call) {
    kd_any_args args = options_of(c);
    for (int slot = 0; slot < KD_SLOTS; slot++)
        if (views[slot])
            KD_MEMBER(const kd_tensor *, &args, &c->op->fields[slot]) = views[slot];
    return c->op->call(api, context, &args, call);
}

bool kd_owns(const kd_case *c, int slot) {
    for (int earlier = 0; earlier < slot; earlier++)
        if (c->tensor[earlier] == c->tensor[slot])
            return false;
    return c->tensor[slot] != NULL;
}

int64_t kd_element_count(kd_shape shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= shape.size[axis];
    return count;
}

kd_shape kd_collapsed(kd_shape shape, uint32_t axes) {
    for (int axis = 0; axis < shape.rank; axis++)
        if (axes & KD_AXIS(axis))
            shape.size[axis] = 1;
    return shape;
}

uint32_t kd_axes_or_last(uint32_t axes, int rank) {
    return axes || rank == 0 ? axes : KD_AXIS(rank - 1);
}

int64_t kd_span_bytes(const kd_buffer *buffer) {
    if (kd_element_count(buffer->shape) == 0)
        return 0;
    int64_t span = 1;
    for (int axis = 0; axis < buffer->shape.rank; axis++)
        span += (buffer->shape.size[axis] - 1) * buffer->stride[axis];
    return kd_bytes(buffer->dtype, span);
}

static void make_image(kd_case *c, kd_buffer *buffer) {
    int64_t period = buffer->unit ? buffer->unit * KD_PERIOD_UNITS : PERIOD;
    int64_t span = kd_span_bytes(buffer), period_bytes = kd_bytes(buffer->dtype, period);
    if (c->tiled) {
        /* i32 inputs are sums and indices, whose every value matters. */
        buffer->period = span > period_bytes && buffer->dtype != KD_I32 ? period : 0;
        buffer->image_bytes = buffer->period ? period_bytes : span;
    } else {
        buffer->lead_bytes = buffer->shift + (buffer->edge == KD_STARTS_MEMORY ? 0 : GUARD_BYTES);
        buffer->image_bytes = buffer->lead_bytes + span + (buffer->edge == KD_ENDS_MEMORY ? 0 : GUARD_BYTES);
    }
    buffer->image = KD_SCRATCH(c, uint8_t, buffer->image_bytes);
    memset(buffer->image, c->poison, (size_t)buffer->image_bytes);
}

void *kd_elements(kd_case *c, kd_buffer *buffer) {
    if (!buffer->image)
        make_image(c, buffer);
    return buffer->image + buffer->lead_bytes;
}

void kd_set_view(kd_buffer *buffer, void *data) {
    kd_tensor *view = &buffer->view;
    *view = (kd_tensor){.data = data, .dtype = buffer->dtype};
    for (int axis = 0; axis < buffer->shape.rank; axis++) {
        if (buffer->hidden_axes & KD_AXIS(axis))
            continue;
        bool far = buffer->far_stride && axis == buffer->far_axis;
        view->shape[view->rank] = buffer->shape.size[axis];
        view->strides[view->rank++] = far ? buffer->far_stride : buffer->stride[axis];
    }
}

static void describe_list(FILE *to, const char *label, const int64_t *values, int count) {
    fprintf(to, "%s [", label);
    for (int i = 0; i < count; i++)
        fprintf(to, "%s%" PRId64, i ? "," : "", values[i]);
    fputc(']', to);
}

static void describe_tensor(const kd_case *c, int slot, FILE *to) {
    static const char *const edges[] = {"", ", ends with its memory", ", starts with its memory"};
    const kd_tensor *view = &c->tensor[slot]->view;
    fprintf(to, "  %s: ", c->op->fields[slot].name);
    describe_list(to, kd_dtype_words[view->dtype], view->shape, view->rank);
    describe_list(to, " strides", view->strides, view->rank);
    fprintf(to, " at %p%s%s\n", view->data, edges[c->tensor[slot]->edge],
            kd_owns(c, slot) ? "" : ", in place");
}

static void describe_option(const kd_field *field, const kd_any_args *args, FILE *to) {
    const char *name = field->name;
    switch (field->kind) {
    case KD_FIELD_WORD: fprintf(to, " %s=%s", name, field->words[KD_MEMBER(int32_t, args, field)]); break;
    case KD_FIELD_INTEGER: fprintf(to, " %s=%d", name, KD_MEMBER(int32_t, args, field)); break;
    case KD_FIELD_REAL: fprintf(to, " %s=%.9g", name, KD_MEMBER(float, args, field)); break;
    case KD_FIELD_FACTOR:
        fprintf(to, " %s=%.9g", name, kd_factor_value(KD_MEMBER(const float *, args, field)));
        break;
    case KD_FIELD_AXES:
        for (uint32_t axes = KD_MEMBER(uint32_t, args, field), left = axes; left; left &= left - 1)
            fprintf(to, "%s%d", left == axes ? " axes=" : ",", __builtin_ctz(left));
        break;
    default: break;
    }
}

void kd_case_describe(const kd_case *c, FILE *to) {
    for (int slot = 0; slot < KD_SLOTS; slot++)
        if (c->tensor[slot])
            describe_tensor(c, slot, to);
    kd_any_args args = options_of(c);
    fputc(' ', to);
    for (int i = 0; i < c->op->field_count; i++)
        describe_option(&c->op->fields[i], &args, to);
}
