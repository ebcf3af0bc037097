#include "ops/gemm_i8.h"

#include "draw.h"
#include "lanes.h"
#include "problem.h"

enum { LONGEST_K = 65793 / BLOCK * BLOCK };

static uint32_t last_axis(const kd_case *c) {
    return KD_AXIS(c->tensor[C]->shape.rank - 1);
}

/* One scale or zero point for each row of `matrix`, or for each of its blocks. */
static kd_buffer *declare_factor(kd_case *c, int slot, int32_t dtype, int matrix, bool per_block) {
    kd_shape shape = c->tensor[matrix]->shape;
    return kd_input(c, slot, dtype, kd_with_columns(shape, per_block ? kd_columns(shape) / BLOCK : 1));
}

static void declare_sums(kd_case *c) {
    kd_buffer *sums;
    do
        sums = declare_factor(c, B_SUM, KD_I32, B, false);
    while (sums->repeats);
    sums->hidden_axes = last_axis(c);
}

/* `shared` are further axes along which it has one value. */
static void declare_bias(kd_case *c, int32_t dtype, uint32_t shared) {
    shared |= last_axis(c) >> 1;
    kd_input(c, BIAS, dtype, kd_collapsed(c->tensor[C]->shape, shared))->hidden_axes = shared;
}

/* Scales that bring the products to about `reach`. */
static void fill_to(kd_case *c, double reach) {
    const kd_buffer *a = c->tensor[A], *b = c->tensor[B];
    double spread = 40 * kd_largest(b->dtype) * sqrt((double)kd_columns(a->shape) + 1);
    double a_scale = 0.05, b_scale = reach / spread / (c->tensor[A_SCALE] ? a_scale : 1);
    kd_fill_uniform(c, A_SCALE, a_scale / 4, a_scale * 2);
    kd_fill_uniform(c, B_SCALE, b->dtype == KD_I4 ? -b_scale : b_scale / 4, b_scale * 2);
    kd_fill_uniform(c, A_ZERO, kd_lowest(a->dtype), kd_largest(a->dtype));
    kd_fill_uniform(c, BIAS, -reach, reach);
    kd_fill_uniform(c, RESIDUAL, -reach, reach);
    kd_gemm_sum_weights(c);
}

void kd_gemm_fill(kd_case *c) {
    for (int slot = A; slot <= B; slot++)
        kd_fill_uniform(c, slot, kd_lowest(c->tensor[slot]->dtype), kd_largest(c->tensor[slot]->dtype));
    fill_to(c, c->tensor[C]->dtype == KD_I8 ? 50 : 2);
}

static void declare(kd_case *c, const char *problem) {
    int64_t m = kd_problem_number(problem, "m"), n = kd_problem_number(problem, "n");
    int64_t k = kd_problem_number(problem, "k"), batch = kd_problem_number(problem, "batch");
    bool blocked = kd_problem_is(problem, "scales", "32");
    c->operations = 2 * batch * m * n * k;
    kd_input(c, A, kd_problem_type(problem, "dtype"), KD_SHAPE(batch, m, k));
    kd_input(c, B, kd_problem_type(problem, "weights"), KD_SHAPE(batch, n, k));
    c->arrangement = KD_PACKED;
    kd_output(c, C, kd_problem_type(problem, "out"), KD_SHAPE(batch, m, n));
    if (!kd_problem_is(problem, "a_zero", "no"))
        declare_factor(c, A_ZERO, KD_I32, A, kd_problem_is(problem, "a_zero", "32"));
    if (kd_problem_is(problem, "a_zero", "summed"))
        declare_sums(c);
    if (c->tensor[C]->dtype != KD_I32) {
        declare_factor(c, A_SCALE, KD_F32, A, blocked);
        declare_factor(c, B_SCALE, blocked ? KD_F16 : KD_F32, B, blocked);
        declare_bias(c, KD_F32, ~last_axis(c));
    }
}

kd_shape kd_gemm_draw_sizes(kd_case *c, int64_t step, int64_t *k) {
    kd_shape shape = {.rank = (int)KD_PICK(c, 2, 2, 2, 2, 2, 2, 2, 2, 3, 3, 4, 8)};
    int64_t batch = 1;
    for (int axis = 0; axis < shape.rank - 2; axis++)
        batch *= shape.size[axis] = 1 + kd_below(c, batch < 4 ? 3 : 1);
    int64_t budget = c->budget / batch, products = 128 * budget;
    int64_t m =
        kd_one_in(c, 5) ? 1 : kd_draw_length(c, kd_one_in(c, 3) ? 17 : (int64_t)(2 * sqrt((double)budget)));
    int64_t n = kd_draw_length(c, kd_min(2 * budget / m, budget / 8));
    int64_t longest = kd_min(kd_min(products / (m * n), 24 * budget / (m + n)), LONGEST_K);
    *k = step * kd_draw_length(c, longest / step);
    shape.size[shape.rank - 2] = m;
    shape.size[shape.rank - 1] = n;
    if (kd_one_in(c, 80))
        shape.size[kd_below(c, shape.rank)] = 0;
    return shape;
}

uint32_t kd_gemm_draw_shared(kd_case *c, int rank) {
    uint32_t batch_axes = KD_AXIS(rank - 2) - 1;
    return kd_one_in(c, 2) ? 0 : batch_axes & (kd_one_in(c, 2) ? UINT32_MAX : (uint32_t)kd_below(c, 64));
}

void kd_gemm_draw_matrix(kd_case *c, int slot, int32_t dtype, kd_shape shape) {
    uint32_t shared = kd_gemm_draw_shared(c, shape.rank);
    kd_buffer *matrix = kd_input(c, slot, dtype, kd_collapsed(shape, shared));
    if (kd_one_in(c, 2))
        matrix->hidden_axes = shared & ~(shared + 1);
    /* Sums of extreme values show an intermediate that saturates or is too narrow. */
    double low = kd_lowest(dtype), high = kd_largest(dtype);
    if (kd_one_in(c, 8))
        low = high = KD_PICK(c, low ? low : high, high);
    kd_fill_uniform(c, slot, low, high);
}

/* In each of the forms that the ABI allows. */
static void draw_factor(kd_case *c, int slot, int32_t dtype, int matrix, bool per_block) {
    kd_shape shape = c->tensor[matrix]->shape;
    uint32_t last = last_axis(c), batch_axes = (last >> 1) - 1;
    switch (per_block ? -1 : kd_below(c, 6)) {
    case 0:
        kd_input(c, slot, dtype, kd_collapsed(shape, UINT32_MAX))->hidden_axes =
            kd_one_in(c, 2) ? ~last : UINT32_MAX;
        break;
    case 1:
        kd_input(c, slot, dtype, kd_collapsed(shape, batch_axes | last))->hidden_axes = batch_axes | last;
        break;
    default:
        declare_factor(c, slot, dtype, matrix, per_block);
        c->tensor[slot]->hidden_axes =
            c->tensor[matrix]->hidden_axes | (!per_block && kd_one_in(c, 2) ? last : 0);
    }
}

static void draw_scales(kd_case *c, bool blocked) {
    /* Models have both scales per block, which is what fast kernels take. */
    int per_row = blocked && kd_one_in(c, 4) ? (int)KD_PICK(c, A_SCALE, B_SCALE) : -1;
    for (int slot = A_SCALE; slot <= B_SCALE; slot++) {
        int32_t dtype = kd_one_in(c, 3)              ? kd_draw_float_type(c)
                        : blocked && slot == B_SCALE ? KD_F16
                                                     : KD_F32;
        if ((blocked && slot != per_row) || !kd_one_in(c, 8))
            draw_factor(c, slot, dtype, slot == A_SCALE ? A : B, blocked && slot != per_row);
    }
}

int32_t kd_gemm_draw_epilogue(kd_case *c) {
    if (!kd_one_in(c, 3)) {
        uint32_t shared = (uint32_t)KD_PICK(c, ~last_axis(c), ~last_axis(c), ~last_axis(c), 0, UINT32_MAX);
        declare_bias(c, kd_draw_float_type(c), shared);
    }
    if (kd_one_in(c, 8))
        kd_draw_input_for(c, RESIDUAL, kd_is_floating(c->tensor[C]->dtype) ? c->tensor[C]->dtype : KD_F32, C);
    else if (kd_one_in(c, 6))
        kd_draw_broadcast(c, RESIDUAL, kd_draw_float_type(c), c->tensor[C]->shape);
    return kd_one_in(c, 2) ? KD_ACT_NONE : (int32_t)kd_below(c, KD_ACT_GELU_TANH + 1);
}

void kd_gemm_plant_special(kd_case *c, int slot) {
    kd_buffer *buffer = c->tensor[slot];
    if (!buffer || kd_element_count(buffer->shape) == 0)
        return;
    kd_lanes elements = kd_lanes_of(buffer->shape, 0);
    double special = slot == BIAS || slot == RESIDUAL ? KD_PICK(c, NAN, INFINITY, -INFINITY) : NAN;
    kd_write(c, slot, &elements, kd_below(c, elements.count), &special);
}

/* Any int32 is a zero point. Kernels take another path for such a row, so rows of both kinds are mixed. */
static void widen_zero_points(kd_case *c) {
    kd_lanes elements = kd_lanes_of(c->tensor[A_ZERO]->shape, 0);
    int odds = (int)KD_PICK(c, 1, 3, 20);
    for (int64_t i = 0; i < elements.count; i++) {
        double reach = KD_PICK(c, 300, 20000, 0x1p24, INT32_MAX);
        double zero = kd_one_in(c, 4) ? KD_PICK(c, INT32_MIN, INT32_MAX, -129, 128, -1, 256)
                                      : rint(kd_uniform(c, -reach, reach));
        if (kd_one_in(c, odds))
            kd_write(c, A_ZERO, &elements, i, &zero);
    }
}

static void draw(kd_case *c) {
    int32_t out = (int32_t)KD_PICK(c, KD_F32, KD_F32, KD_F32, KD_F32, KD_F16, KD_BF16, KD_I8, KD_I32);
    bool blocked = out != KD_I32 && kd_one_in(c, 3);
    int64_t k, step = (int64_t)KD_PICK(c, 1, 1, 1, 16, 16, 32, 64, 128);
    kd_shape shape = kd_gemm_draw_sizes(c, blocked ? kd_max(step, BLOCK) : step, &k);
    if (!blocked && kd_one_in(c, 60))
        k = 0;
    kd_output(c, C, out, shape);
    kd_gemm_draw_matrix(c, A, kd_one_in(c, blocked ? 8 : 4) ? KD_U8 : KD_I8, kd_with_columns(shape, k));
    shape.size[shape.rank - 2] = kd_columns(shape);
    kd_gemm_draw_matrix(c, B, kd_one_in(c, blocked ? 2 : 8) ? KD_I4 : KD_I8, kd_with_columns(shape, k));
    if (c->arrangement == KD_PADDED && !kd_one_in(c, 3))
        c->arrangement = KD_PACKED;
    if (kd_one_in(c, blocked ? 8 : 4))
        draw_factor(c, A_ZERO, KD_I32, A, blocked && kd_one_in(c, 2));
    if (c->tensor[A_ZERO] && kd_one_in(c, 2)) {
        declare_sums(c);
        c->tensor[B_SUM]->hidden_axes |= c->tensor[B]->hidden_axes;
    }
    if (out != KD_I32) {
        draw_scales(c, blocked);
        c->args.gemm_i8.act = kd_gemm_draw_epilogue(c);
    }
    fill_to(c, out == KD_I8 ? 80 : KD_PICK(c, 1, 1, 4, 30));
    if (c->tensor[A_ZERO] && kd_one_in(c, 2))
        widen_zero_points(c);
    if (kd_one_in(c, 10))
        kd_gemm_plant_special(c, (int)KD_PICK(c, A_SCALE, B_SCALE, BIAS, RESIDUAL));
    if (out != KD_I32)
        kd_draw_blend(c, C);
}

const kd_op_spec kd_spec_gemm_i8 = {
    .draw = draw,
    .declare = declare,
    .fill = kd_gemm_fill,
    .expect = kd_gemm_expect,
    .families = kd_gemm_families,
    .model_problems =
        (const char *const[]){
            "gemm_i8 m=1 n=4096 k=14336",
            "gemm_i8 m=1 n=14336 k=4096 scales=32",
            "gemm_i8 m=1 n=4096 k=14336 scales=32 weights=i4",
            "gemm_i8 m=1 n=128256 k=4096",
            "gemm_i8 m=4 n=3584 k=18944 out=f16",
            "gemm_i8 m=16 n=4096 k=4096 dtype=u8 a_zero=summed",
            "gemm_i8 m=16 n=4096 k=4096 scales=32",
            "gemm_i8 m=128 n=4096 k=4096 act=gelu_tanh out=bf16",
            "gemm_i8 m=512 n=1024 k=4096",
            "gemm_i8 m=512 n=1024 k=4096 scales=32",
            "gemm_i8 m=512 n=4096 k=14336 scales=32 weights=i4",
            "gemm_i8 m=4096 n=14336 k=4096 out=f16",
            NULL,
        },
};
