#include "case.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GUARD_BYTES = 256 };

/* Even, for i4, and twice a prime, so that no two rows of a model's tensor are alike. */
enum { PERIOD = 2 * 32749 };

#define KD_OP(name) extern const kd_op_spec kd_spec_##name;
#include "ops/ops.def"
#undef KD_OP

const kd_op_spec *const kd_op_specs[] = {
#define KD_OP(name) &kd_spec_##name,
#include "ops/ops.def"
#undef KD_OP
    NULL};

const kd_op_spec *kd_find_op_spec(const char *name, size_t length) {
    const kd_op_spec *const *op = kd_op_specs;
    while (*op && !(strlen((*op)->name) == length && memcmp((*op)->name, name, length) == 0))
        op++;
    return *op;
}

typedef struct kd_block {
    struct kd_block *next;
    max_align_t data[];
} kd_block;

void kd_case_init(kd_case *c, const kd_op_spec *op, uint64_t seed) {
    *c = (kd_case){.op = op, .alpha = 1, .error_cap = INFINITY, .random = seed, .poison = 0xff};
    for (int i = 0; i < KD_OPTIONS; i++)
        c->real[i] = 1;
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

static void *or_exit(void *memory, int64_t bytes) {
    if (!memory) {
        fprintf(stderr, "the host cannot allocate %" PRId64 " bytes for a reference\n", bytes);
        exit(EXIT_FAILURE);
    }
    return memory;
}

void *kd_resize(void *memory, int64_t bytes) {
    return or_exit(realloc(memory, (size_t)kd_max(bytes, 1)), bytes);
}

void *kd_scratch(kd_case *c, int64_t count, size_t size) {
    int64_t bytes = (int64_t)sizeof(kd_block) + count * (int64_t)size;
    kd_block *block = or_exit(calloc(1, (size_t)bytes), bytes);
    block->next = c->blocks;
    c->blocks = block;
    return block->data;
}

static kd_operand *declare(kd_case *c, int slot, kd_operand operand) {
    c->storage[slot] = operand;
    c->tensor[slot] = &c->storage[slot];
    kd_arrange(c, c->tensor[slot]);
    return c->tensor[slot];
}

kd_operand *kd_input(kd_case *c, int slot, int32_t dtype, kd_shape shape) {
    return declare(c, slot, (kd_operand){.dtype = dtype, .shape = shape});
}

kd_operand *kd_output(kd_case *c, int slot, int32_t dtype, kd_shape shape) {
    return declare(c, slot, (kd_operand){.dtype = dtype, .shape = shape, .output = true});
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

int64_t kd_span_bytes(const kd_operand *operand) {
    if (kd_element_count(operand->shape) == 0)
        return 0;
    int64_t span = 1;
    for (int axis = 0; axis < operand->shape.rank; axis++)
        span += (operand->shape.size[axis] - 1) * operand->stride[axis];
    return kd_bytes(operand->dtype, span);
}

static void make_image(kd_case *c, kd_operand *operand) {
    int64_t span = kd_span_bytes(operand), period_bytes = kd_bytes(operand->dtype, PERIOD);
    if (c->tiled) {
        /* i32 inputs are sums and indices, whose every value matters. */
        operand->period = span > period_bytes && operand->dtype != KD_I32 ? PERIOD : 0;
        operand->image_bytes = operand->period ? period_bytes : span;
    } else {
        operand->lead_bytes = operand->shift + (operand->edge == KD_STARTS_MEMORY ? 0 : GUARD_BYTES);
        operand->image_bytes =
            operand->lead_bytes + span + (operand->edge == KD_ENDS_MEMORY ? 0 : GUARD_BYTES);
    }
    operand->image = KD_SCRATCH(c, uint8_t, operand->image_bytes);
    memset(operand->image, c->poison, (size_t)operand->image_bytes);
}

void *kd_elements(kd_case *c, kd_operand *operand) {
    if (!operand->image)
        make_image(c, operand);
    return operand->image + operand->lead_bytes;
}

void kd_set_view(kd_operand *operand, void *data) {
    kd_tensor *view = &operand->view;
    *view = (kd_tensor){.data = data, .dtype = operand->dtype};
    for (int axis = 0; axis < operand->shape.rank; axis++) {
        if (operand->hidden_axes & KD_AXIS(axis))
            continue;
        bool far = operand->far_stride && axis == operand->far_axis;
        view->shape[view->rank] = operand->shape.size[axis];
        view->strides[view->rank++] = far ? operand->far_stride : operand->stride[axis];
    }
}

static void describe_list(kd_note *note, const int64_t *values, int count) {
    kd_note_add(note, "[");
    for (int i = 0; i < count; i++)
        kd_note_add(note, "%s%" PRId64, i ? "," : "", values[i]);
    kd_note_add(note, "]");
}

static void describe_tensor(const kd_case *c, int slot, kd_note *note) {
    static const char *const edges[] = {"", ", ends with its memory", ", starts with its memory"};
    const kd_operand *operand = c->tensor[slot];
    const kd_tensor *view = &operand->view;
    kd_note_add(note, "  %s: %s ", c->op->tensors[slot], kd_dtype_names[view->dtype]);
    describe_list(note, view->shape, view->rank);
    kd_note_add(note, " strides ");
    describe_list(note, view->strides, view->rank);
    kd_note_add(note, " at %p%s%s\n", view->data, edges[operand->edge], kd_owns(c, slot) ? "" : ", in place");
}

void kd_case_describe(const kd_case *c, kd_note *note) {
    for (int slot = 0; slot < KD_SLOTS; slot++)
        if (c->tensor[slot])
            describe_tensor(c, slot, note);
    kd_note_add(note, "  alpha=%.9g beta=%.9g", c->alpha, c->beta);
    for (int axis = 0; axis < KD_MAX_RANK; axis++)
        if (c->axes & KD_AXIS(axis))
            kd_note_add(note, "%s%d", c->axes & (KD_AXIS(axis) - 1) ? "," : " axes=", axis);
    for (int i = 0; i < KD_OPTIONS; i++) {
        const kd_option_spec *option = &c->op->options[i];
        if (option->words)
            kd_note_add(note, " %s=%s", option->name, option->words[c->option[i]]);
        else if (option->name)
            kd_note_add(note, " %s=%d", option->name, c->option[i]);
        if (c->op->reals[i])
            kd_note_add(note, " %s=%.9g", c->op->reals[i], c->real[i]);
    }
}
