/* The cases of gemm_experts and gemm_glu. */
#include "ops/experts.h"

#include "ops/planes/formats.h"

enum { BLOCKS = -1 };

typedef struct layer {
    int64_t m, slots, experts, n, k; /* no experts for a dense layer */
    int32_t weight_type, a_type;     /* the former is BLOCKS for a block format */
    bool per_slot;                   /* a has a row for each */
    bool bias, mix, residual, q;
} layer;

static void declare_weights(kd_case *c, const layer *l) {
    const int64_t experts = kd_max(l->experts, 1);
    const kd_shape bias = is_glu(c) ? KD_SHAPE(2, experts, l->n) : KD_SHAPE(experts, l->n);
    kd_shape shape = bias;
    shape.size[shape.rank++] = l->k;
    if (l->weight_type == BLOCKS)
        kd_declare_weights(c, weights_of(c), shape, !c->adventurous || kd_one_in(c, 2));
    else
        kd_input(c, CODES, l->weight_type, shape);
    if (l->weight_type == KD_I8)
        kd_input(c, SCALES, KD_F32, kd_with_columns(shape, 1));
    if (l->bias)
        kd_input(c, BIAS, KD_F32, bias);
}

static void declare_layer(kd_case *c, layer l) {
    const int64_t a_slots = l.per_slot ? l.slots : 1;
    const kd_shape results = l.mix ? KD_SHAPE(l.m, l.n) : KD_SHAPE(l.m, l.slots, l.n);
    c->operations = (is_glu(c) ? 4 : 2) * l.m * l.slots * l.n * l.k;
    const bool quantized = l.weight_type == BLOCKS || l.weight_type == KD_I8;
    kd_input(c, A, quantized ? KD_I8 : l.a_type, KD_SHAPE(l.m, a_slots, l.k));
    if (quantized)
        kd_input(c, A_SCALE, KD_F32, KD_SHAPE(l.m, a_slots, l.weight_type == BLOCKS ? l.k / BLOCK : 1));
    kd_output(c, C, KD_F32, results);
    declare_weights(c, &l);
    if (l.experts)
        kd_input(c, IDS, KD_I32, KD_SHAPE(l.m, l.slots));
    if (l.mix)
        kd_input(c, MIX, KD_F32, KD_SHAPE(l.m, l.slots));
    if (l.residual)
        kd_draw_input_for(c, RESIDUAL, KD_F32, C);
    if (l.q) {
        kd_packed(c, Q, KD_I8, results, true);
        kd_packed(c, Q_SCALE, KD_F32, kd_with_columns(results, l.n / BLOCK), true);
    }
    for (int slot = A; !l.experts && slot <= Q_SCALE; slot++)
        if (c->tensor[slot] && slot != CODEBOOK)
            c->tensor[slot]->hidden_axes = KD_AXIS(1);
}

/* As a router that spreads the tokens evenly: a token's experts are distinct, if there are enough. */
static void fill_ids(kd_case *c, int64_t experts) {
    const kd_lanes tokens = kd_rows_of(c->tensor[IDS]->shape);
    double *order = KD_SCRATCH(c, double, experts + tokens.length);
    for (int64_t i = 0; i < experts + tokens.length; i++)
        order[i] = (double)(i % experts);
    for (int64_t token = 0; token < tokens.count; token++) {
        for (int64_t slot = 0; slot < kd_min(tokens.length, experts); slot++) {
            const int64_t other = slot + kd_below(c, experts - slot);
            const double id = order[other];
            order[other] = order[slot];
            order[slot] = id;
        }
        kd_write(c, IDS, &tokens, token, order);
    }
}

static int64_t expert_count(const kd_case *c) {
    return c->tensor[CODES]->shape.size[is_glu(c)];
}

/* Returns the size of a typical weight. */
static double fill_quantized_weights(kd_case *c) {
    if (has_blocks(c))
        return fmax(kd_fill_weights(c, weights_of(c), KD_USUAL_SCALES), 0x1p-10);
    kd_fill_uniform(c, CODES, INT8_MIN, INT8_MAX);
    kd_fill_uniform(c, SCALES, -0x1p-7, 0x1p-7);
    return 0x1p-2;
}

/* The products come to about `reach`. */
static void fill_to(kd_case *c, double reach) {
    const double root_k = sqrt((double)kd_columns(c->tensor[A]->shape) + 1);
    if (c->tensor[SCALES]) {
        const double a_scale = reach / (100 * fill_quantized_weights(c) * root_k);
        kd_fill_uniform(c, A, INT8_MIN, INT8_MAX);
        kd_fill_uniform(c, A_SCALE, a_scale / 4, a_scale * 2);
    } else {
        kd_fill_uniform(c, A, -reach, reach);
        kd_fill_uniform(c, CODES, -2 / root_k, 2 / root_k);
    }
    kd_fill_uniform(c, BIAS, -reach, reach);
    if (mixes(c)) {
        kd_fill_uniform(c, MIX, -1, 1);
        kd_fill_uniform(c, RESIDUAL, -reach, reach);
    }
    if (c->tensor[IDS])
        fill_ids(c, expert_count(c));
}

static void fill(kd_case *c) {
    fill_to(c, 2);
}

/* To be expected, with the ids of fill_ids. */
static int64_t idle_bytes(const kd_case *c, const layer *l) {
    if (l->slots >= l->experts)
        return 0;
    int64_t bytes = 0;
    for (int slot = CODES; slot <= SCALES; slot++)
        if (c->tensor[slot])
            bytes += kd_bytes(c->tensor[slot]->dtype, kd_element_count(c->tensor[slot]->shape));
    return (int64_t)((double)bytes * pow(1 - (double)l->slots / (double)l->experts, (double)l->m));
}

/* With mix it is a down projection, which has a row of a for each slot. */
static void declare(kd_case *c, const char *problem) {
    const layer l = {kd_problem_number(problem, "m"),
                     kd_problem_number(problem, "slots"),
                     kd_problem_number(problem, "experts"),
                     kd_problem_number(problem, "n"),
                     kd_problem_number(problem, "k"),
                     kd_problem_type(problem, "format"),
                     kd_problem_type(problem, "dtype"),
                     .per_slot = kd_problem_is(problem, "mix", "yes"),
                     .mix = kd_problem_is(problem, "mix", "yes"),
                     .q = kd_problem_is(problem, "q", "yes")};
    for (int32_t format = 0; format < KD_FORMATS; format++)
        if (kd_problem_is(problem, "format", kd_format_words[format]))
            *format_of(c) = format;
    if (is_glu(c))
        c->args.gemm_glu.limit = 7;
    declare_layer(c, l);
    c->idle_bytes = idle_bytes(c, &l);
}

/* Empty slots, ids out of range, and an expert that takes most of the tokens. */
static void spoil_ids(kd_case *c) {
    const kd_lanes all = kd_whole(c->tensor[IDS]->shape);
    const double experts = (double)expert_count(c), favourite = (double)kd_below(c, expert_count(c));
    double *ids = KD_SCRATCH(c, double, all.length);
    kd_read(c, IDS, &all, 0, ids);
    for (int64_t i = 0; i < all.length; i++)
        ids[i] = kd_one_in(c, 5)   ? KD_PICK(c, -1, -1, -1, -2, experts, experts + 1, INT32_MIN, INT32_MAX)
                 : kd_one_in(c, 3) ? ids[i]
                                   : favourite;
    kd_write(c, IDS, &all, 0, ids);
}

static void draw_glu(kd_case *c) {
    c->args.gemm_glu.glu = (int32_t)kd_below(c, KD_GLU_OAI + 1);
    c->args.gemm_glu.limit = (float)KD_PICK(c, 7, 1, 0.5);
    c->args.gemm_glu.up_first = kd_one_in(c, 2);
}

static void draw(kd_case *c) {
    layer l = {.slots = 1, .weight_type = BLOCKS};
    if (!is_glu(c) && kd_one_in(c, 4)) {
        l.weight_type = kd_draw_float_type(c);
        l.a_type = kd_draw_type_like(c, KD_F32);
    } else if (kd_one_in(c, 5)) {
        l.weight_type = KD_I8;
    } else {
        *format_of(c) = kd_draw_format(c);
        *precision_of(c) = kd_one_in(c, 4);
    }
    if (!is_glu(c) || !kd_one_in(c, 3)) {
        l.experts = (int64_t)KD_PICK(c, 1, 2, 3, 5, 9);
        l.slots = (int64_t)KD_PICK(c, 1, 2, 2, 3, 4, 9);
    }
    l.per_slot = kd_one_in(c, 2);
    l.bias = kd_one_in(c, 2);
    l.mix = !is_glu(c) && kd_one_in(c, 2);
    l.residual = l.mix && kd_one_in(c, 2);
    l.q = is_glu(c) && kd_one_in(c, 2);
    l.m = kd_draw_length(c, kd_one_in(c, 2) ? 4 : 70 / l.slots);
    l.n = kd_draw_length(c, l.m > 4 ? 70 : 140);
    l.n = kd_round_up(l.n, l.q ? BLOCK : kd_one_in(c, 4) ? 1 : 4);
    const int64_t step = l.weight_type == BLOCKS  ? kd_formats[*format_of(c)].length
                         : kd_one_in(c, 4)        ? 1
                         : l.weight_type == KD_I8 ? 16
                                                  : 8;
    l.k = kd_round_up(kd_draw_length(c, kd_max(8 * c->budget / (l.m * l.slots * l.n), 24)), step);
    if (kd_one_in(c, 60))
        l.k = 0;
    /* Only the generic kernel takes what is not aligned. */
    if (c->arrangement != KD_PADDED && !kd_one_in(c, 3))
        c->arrangement = KD_PACKED;
    declare_layer(c, l);
    if (is_glu(c))
        draw_glu(c);
    fill_to(c, KD_PICK(c, 1, 1, 4, 30));
    if (l.experts && kd_one_in(c, 3))
        spoil_ids(c);
}

/* Each format, and each floating type. No load may pass an end. */
static void formats(kd_case *c, int variant) {
    layer l = {2, 2, 3, 4, 72, variant - KD_FORMATS, KD_F32, .mix = !is_glu(c) && variant % 2};
    if (variant < KD_FORMATS) {
        *format_of(c) = variant;
        l.k = kd_formats[variant].length < 256 ? 3 * kd_formats[variant].length : 256;
        l.weight_type = BLOCKS;
    }
    declare_layer(c, l);
    for (int slot = A; slot <= IDS; slot++)
        if (c->tensor[slot])
            c->tensor[slot]->edge = KD_ENDS_MEMORY;
    fill(c);
}

/* An expert with several tiles of tokens, some with few and some with none, over several steps along K. */
static void uneven(kd_case *c, int variant) {
    *precision_of(c) = kd_digit(&variant, 2);
    *format_of(c) = variant ? KD_MXFP4 : KD_Q4_K;
    c->sampled = true;
    declare_layer(c, (layer){variant ? 45 : 140, 2, 7, 96, variant ? 608 : 256, BLOCKS, .per_slot = variant,
                             .bias = variant, .mix = !is_glu(c) && variant, .q = is_glu(c)});
    fill(c);
    kd_set(c, IDS, KD_VALUES(5, 0, 5, 1, 5, 1, 5, -1, 5, 6, 1, 5, 7, 5));
}

/* The same with i8 weights: several tiles of the tallest kernel, a short last step, and every epilogue. */
static void i8_rows(kd_case *c, int variant) {
    const bool first = variant == 0;
    c->sampled = true;
    declare_layer(c, (layer){first ? 170 : 3, 2, 7, first ? 36 : 264, first ? 144 : 656, KD_I8,
                             .per_slot = first, .bias = first, .mix = !is_glu(c) && first});
    if (is_glu(c) && first) {
        c->args.gemm_glu.glu = KD_GLU_OAI;
        c->args.gemm_glu.limit = 1;
    }
    fill(c);
    kd_set(c, IDS, KD_VALUES(5, 0, 5, 1, 5, 1, 5, -1, 5, 6, 1, 5, 7, 5));
}

/* Expert e is all e + 1, and every token takes the last. */
static void idle_experts(kd_case *c, int variant) {
    enum { EXPERTS = 4, N = 4, K = 32 };
    double weights[EXPERTS * N * K];
    for (int i = 0; i < KD_COUNT(weights); i++)
        weights[i] = floor((double)i / (N * K)) + 1;
    declare_layer(c, (layer){variant ? 70 : 1, 2, EXPERTS, N, K, KD_F16, KD_F32});
    kd_set(c, CODES, weights, KD_COUNT(weights));
    kd_set(c, A, KD_VALUES(1));
    kd_set(c, IDS, KD_VALUES(3));
    kd_pin(c, C, KD_VALUES(128));
}

/* More tokens than one launch takes. */
static void many_tokens(kd_case *c, int variant) {
    (void)variant;
    c->sampled = true;
    declare_layer(c, (layer){65540, 1, 3, 4, 32, BLOCKS, .mix = !is_glu(c)});
    fill(c);
}

/* More products to mix than the workspace holds. */
static void many_columns(kd_case *c, int variant) {
    c->sampled = true;
    declare_layer(c, (layer){1000, 16, 2, 1028, 32, variant ? KD_I8 : BLOCKS, .bias = true, .mix = true,
                             .residual = true});
    fill(c);
}

#define FUNCTIONS_OF_BOTH .draw = draw, .declare = declare, .fill = fill, .expect = kd_expect_experts

const kd_op_spec kd_spec_gemm_experts = {
    FUNCTIONS_OF_BOTH,
    .families =
        (const kd_family[]){
            {"formats", KD_FORMATS + 3, formats},
            {"uneven", 4, uneven},
            {"i8_rows", 2, i8_rows},
            {"idle_experts", 2, idle_experts},
            {"many_columns", 2, many_columns, .heavy = true, .huge = true},
            {"many_tokens", 1, many_tokens, .heavy = true, .huge = true},
            {0},
        },
    .model_problems =
        (const char *const[]){
            "gemm_experts m=1 n=2048 k=768 slots=8 experts=128 format=q6_k mix=yes",
            "gemm_experts m=4 n=768 k=2048 slots=8 experts=128 format=iq3_s",
            "gemm_experts m=512 n=2880 k=2880 slots=4 experts=32 format=mxfp4 mix=yes",
            "gemm_experts m=2048 n=2048 k=768 slots=8 experts=128 format=q4_k mix=yes precision=bf16",
            "gemm_experts m=2048 n=2048 k=768 slots=8 experts=128 format=i8 mix=yes",
            "gemm_experts m=128 n=768 k=2048 slots=8 experts=32 format=bf16 dtype=f32",
            NULL,
        },
};

const kd_op_spec kd_spec_gemm_glu = {
    FUNCTIONS_OF_BOTH,
    .families =
        (const kd_family[]){
            {"formats", KD_FORMATS, formats},
            {"uneven", 4, uneven},
            {"i8_rows", 2, i8_rows},
            {"many_tokens", 1, many_tokens, .heavy = true, .huge = true},
            {0},
        },
    .model_problems =
        (const char *const[]){
            "gemm_glu m=1 n=14336 k=4096 format=q4_k q=yes",
            "gemm_glu m=512 n=14336 k=4096 format=q4_0 q=yes",
            "gemm_glu m=1 n=2880 k=2880 slots=4 experts=32 format=mxfp4 q=yes",
            "gemm_glu m=512 n=768 k=2048 slots=8 experts=128 format=q4_k q=yes",
            "gemm_glu m=2048 n=768 k=2048 slots=8 experts=128 format=i8",
            NULL,
        },
};
