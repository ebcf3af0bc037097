/* Where a tensor's elements lie. */
#include "draw.h"

enum { MOST_FAR_ROWS = 300, FAR_GUARD = 256 };

typedef struct layout {
    int order[KD_MAX_RANK]; /* of the axes, innermost first */
    int64_t step;           /* the innermost stride */
    int64_t row_multiple;   /* of the next stride */
    bool gaps;
} layout;

static int64_t elements_in(int32_t dtype, int64_t bytes) {
    return dtype == KD_I4 ? 2 * bytes : kd_max(bytes / kd_max(kd_bytes(dtype, 1), 1), 1);
}

static void set_strides(kd_case *c, kd_operand *operand, const layout *plan) {
    int64_t stride = plan->step;
    for (int i = 0; i < operand->shape.rank; i++) {
        int axis = plan->order[i];
        operand->stride[axis] = stride;
        stride *= kd_max(operand->shape.size[axis], 1);
        if (plan->gaps && kd_one_in(c, 1 + operand->shape.rank / 2))
            stride += plan->row_multiple * (1 + kd_below(c, 3));
        stride = kd_round_up(stride, plan->row_multiple);
    }
}

/* The rows of i4 start on a byte, so its last axis stays innermost: `fixed` is 1. */
static void shuffle_axes(layout *plan, int rank, int fixed, uint64_t seed) {
    for (int i = fixed + 1; i < rank; i++) {
        for (int at = i; at > fixed && kd_next_random(&seed) % 3; at--) {
            int axis = plan->order[at];
            plan->order[at] = plan->order[at - 1];
            plan->order[at - 1] = axis;
        }
    }
}

static void scatter(kd_case *c, kd_operand *operand, layout *plan) {
    bool nibbles = operand->dtype == KD_I4;
    if (c->order_seed % 3 || kd_one_in(c, 3))
        shuffle_axes(plan, operand->shape.rank, nibbles,
                     c->order_seed % 3 == 1 ? c->order_seed : kd_next_random(&c->random));
    plan->step = (int64_t)KD_PICK(c, 1, 1, 1, 2, 3);
    plan->gaps = kd_one_in(c, 2);
    if (kd_one_in(c, 2))
        operand->shift = (int)kd_bytes(operand->dtype, kd_below(c, 9));
}

/* An axis of length 1 may have any stride, and an input may repeat or overlap its rows. */
static void bend_strides(kd_case *c, kd_operand *operand, bool scattered) {
    int64_t whole_byte = elements_in(operand->dtype, 1);
    for (int axis = 0; axis < operand->shape.rank - (operand->dtype == KD_I4); axis++) {
        if (operand->shape.size[axis] == 1 && kd_one_in(c, 4)) {
            operand->stride[axis] = (int64_t)KD_PICK(c, 0, 1, 7, 1 << 20) * whole_byte;
        } else if (!operand->output && kd_one_in(c, scattered ? 8 : 60)) {
            operand->stride[axis] = kd_one_in(c, 4) ? whole_byte : 0;
            operand->repeats = true;
        }
    }
}

/* The longest stride among axes that have several elements, or -1. */
static int outermost_axis(const kd_operand *operand) {
    int outermost = -1;
    for (int axis = 0; axis < operand->shape.rank; axis++)
        if (operand->shape.size[axis] > 1 &&
            (outermost < 0 || operand->stride[axis] > operand->stride[outermost]))
            outermost = axis;
    return outermost;
}

void kd_reach_far(kd_operand *operand, int axis, int64_t stride) {
    operand->stride[axis] = 0;
    operand->stride[axis] = elements_in(operand->dtype, kd_round_up(kd_span_bytes(operand) + FAR_GUARD, 16));
    operand->far_axis = axis;
    operand->far_stride = stride;
}

static void maybe_reach_far(kd_case *c, kd_operand *operand) {
    int axis = outermost_axis(operand), bits = kd_dtype_bits(operand->dtype);
    if (axis < 0 || operand->shape.size[axis] > MOST_FAR_ROWS || bits > 32 || !kd_span_bytes(operand) ||
        (bits == 4 && axis == operand->shape.rank - 1) || !kd_one_in(c, 2))
        return;
    int64_t reach = INT64_C(1) << (bits < 32 && kd_one_in(c, 2) ? 32 : 31);
    kd_reach_far(operand, axis, kd_round_up(reach / (operand->shape.size[axis] - 1) + 1, 64));
    c->may_reach_far = false;
}

void kd_arrange(kd_case *c, kd_operand *operand) {
    kd_arrangement arrangement = c->arrangement;
    if (c->adventurous && kd_one_in(c, 16))
        arrangement = (kd_arrangement)kd_below(c, KD_SCATTERED + 1);

    layout plan = {.step = 1, .row_multiple = elements_in(operand->dtype, arrangement == KD_PADDED ? 16 : 1)};
    for (int i = 0; i < operand->shape.rank; i++)
        plan.order[i] = operand->shape.rank - 1 - i;
    if (arrangement == KD_SHIFTED)
        operand->shift = (int)kd_bytes(operand->dtype, 1);
    else if (arrangement == KD_SPACED)
        plan.step = 2;
    else if (arrangement == KD_SCATTERED)
        scatter(c, operand, &plan);
    else if (c->adventurous && kd_one_in(c, 3))
        operand->shift = 16 * (int)kd_below(c, 8);
    if (c->adventurous && (arrangement == KD_PADDED || arrangement == KD_SHIFTED))
        plan.gaps = kd_one_in(c, 3);
    set_strides(c, operand, &plan);

    if (c->adventurous) {
        operand->edge = (kd_edge)KD_PICK(c, KD_FENCED, KD_ENDS_MEMORY, KD_ENDS_MEMORY, KD_STARTS_MEMORY);
        bend_strides(c, operand, arrangement == KD_SCATTERED);
    }
    if (c->may_reach_far)
        maybe_reach_far(c, operand);
}
