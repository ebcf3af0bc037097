/* What attention costs under the shipped configs, in the simulator's counts. */
#include "amd/suite.h"

#include <stdlib.h>

enum { ALL_WORKGROUPS = 0, WORKSPACE_BYTES = 64 << 20, SMALL_FLOATS = 0x3c, MINUS_INFINITY_F16 = 0xfc00 };
enum { QUERY, KEY, VALUE, Y, MASK, WORKSPACE, TENSORS };

/* One KV head. */
typedef struct attention_shape {
    int64_t m, n, size, group;
    int32_t format, causal;
    int64_t first_open, open; /* a mask hides all other keys; there is none if `open` is 0 */
} attention_shape;

static int64_t key_bytes(attention_shape shape) {
    const int64_t block_bytes[] = {[KD_CACHE_FLOAT] = 64, [KD_CACHE_Q8_0] = 34, [KD_CACHE_Q4_0] = 18};
    return shape.size / 32 * block_bytes[shape.format];
}

/* Garbage would send every row to the plain path. */
static kd_tensor filled(kd_context *context, int32_t dtype, int64_t rows, int64_t cols) {
    kd_tensor matrix = new_matrix(context, dtype, rows, cols);
    ck_assert_ok(kd_test_api()->fill(context, matrix.data, SMALL_FLOATS, matrix_bytes(&matrix), NULL));
    return matrix;
}

static kd_tensor new_cache(kd_context *context, attention_shape shape) {
    return shape.format == KD_CACHE_FLOAT ? filled(context, KD_F16, shape.n, shape.size)
                                          : filled(context, KD_U8, shape.n, key_bytes(shape));
}

static kd_tensor new_mask(kd_context *context, attention_shape shape) {
    kd_tensor mask = new_matrix(context, KD_F16, 1, shape.n);
    uint16_t *entries = calloc(shape.n, sizeof *entries);
    ck_assert_ptr_nonnull(entries);
    for (int64_t key = 0; key < shape.n; key++)
        if (key < shape.first_open || key >= shape.first_open + shape.open)
            entries[key] = MINUS_INFINITY_F16;
    ck_assert_ok(kd_test_api()->copy(context, mask.data, entries, matrix_bytes(&mask), NULL));
    ck_assert_ok(kd_test_api()->stream_synchronize(context, NULL));
    free(entries);
    return mask;
}

static kd_tensor in_heads(kd_tensor matrix, int64_t heads) {
    return kd_dense(matrix.data, matrix.dtype, 3,
                    (int64_t[]){heads, matrix.shape[0] / heads, matrix.shape[1]});
}

/* `weights` in the result is the traffic of `watched`. */
static gemm_counts count(const char *arch, attention_shape shape, int watched) {
    kd_context *context = open_simulated(arch);
    kd_tensor tensors[TENSORS] = {[QUERY] = filled(context, KD_F32, shape.group * shape.m, shape.size),
                                  [KEY] = new_cache(context, shape),
                                  [VALUE] = new_cache(context, shape),
                                  [Y] = new_matrix(context, KD_F32, shape.group * shape.m, shape.size),
                                  [MASK] = new_mask(context, shape),
                                  [WORKSPACE] = new_matrix(context, KD_U8, 1, WORKSPACE_BYTES)};
    kd_tensor query = in_heads(tensors[QUERY], shape.group), y = in_heads(tensors[Y], shape.group);
    kd_tensor key = in_heads(tensors[KEY], 1), value = in_heads(tensors[VALUE], 1);
    kd_attention_args args = {sizeof args,
                              &query,
                              &key,
                              &value,
                              &y,
                              .mask = shape.open ? &tensors[MASK] : NULL,
                              .causal = shape.causal,
                              .key_format = shape.format,
                              .value_format = shape.format};
    gemm_counts counts = {.choice = {sizeof counts.choice}};
    /* With one KV head, a workspace would split prefill as no real model is. */
    kd_call call = {.size = sizeof call,
                    .workspace = tensors[WORKSPACE].data,
                    .workspace_bytes = shape.m > 1 ? 0 : WORKSPACE_BYTES,
                    .choice = &counts.choice};

    start_counts(ALL_WORKGROUPS, &tensors[watched]);
    ck_assert_ok(kd_test_api()->attention(context, &args, &call));
    finish_counts(context, arch, tensors, TENSORS, &counts);
    return counts;
}

START_TEST(decode_reads_the_cache_once_at_any_head_ratio) {
    static const int64_t groups[] = {1, 3, 6, 16, 40};
    for (int i = 0; i < COUNT(groups); i++) {
        attention_shape shape = {.m = 1, .n = 256, .size = 128, .group = groups[i]};
        gemm_counts counts = count(amd_targets[_i], shape, i % 2 ? KEY : VALUE);
        ck_assert_count(counts, counts.weights.bytes_read, ==, shape.n * key_bytes(shape));
    }
}
END_TEST

/* The open keys begin and end within tiles of 64, which lie in two windows. */
START_TEST(masked_tiles_are_not_read) {
    attention_shape shape = {.m = 32, .n = 4096, .size = 128, .group = 2, .first_open = 2000, .open = 100};
    gemm_counts counts = count(amd_targets[_i], shape, KEY);
    ck_assert_count(counts, counts.weights.bytes_read, ==, (2112 - 1984) * key_bytes(shape));

    shape = (attention_shape){.m = 32, .n = 4096, .size = 128, .group = 2, .causal = KD_CAUSAL_TOP_LEFT};
    counts = count(amd_targets[_i], shape, VALUE);
    ck_assert_count(counts, counts.weights.bytes_read, ==, 64 * key_bytes(shape));
}
END_TEST

static const attention_shape prefills[] = {{32, 2048, 128, 4},
                                           {32, 2048, 128, 4, KD_CACHE_Q8_0},
                                           {32, 2048, 128, 4, KD_CACHE_Q4_0},
                                           {32, 2048, 64, 2},
                                           {24, 2048, 256, 2}};

START_TEST(prefill_on_gfx906_is_mostly_dot_products) {
    attention_shape shape = prefills[_i];
    shape.open = shape.n - 10;
    gemm_counts counts = count("gfx906", shape, KEY);
    const uint64_t *instructions = counts.gemm.total.instructions;
    ck_assert_count(counts, instructions[KDSIM_DOT] * 64, ==, shape.m * shape.group * shape.n * shape.size);
    ck_assert_count(counts,
                    (double)instructions[KDSIM_DOT] / (instructions[KDSIM_DOT] + instructions[KDSIM_VALU]),
                    >=, 0.76);
}
END_TEST

/* Its MFMA over 32 halves takes 4 cycles of a compute unit. */
START_TEST(prefill_on_gfx950_takes_its_deeper_instruction) {
    const attention_shape shape = {32, 256, 128, 4};
    gemm_counts counts = count("gfx950", shape, KEY);
    const int64_t products = 2 * shape.m * shape.group * shape.n * shape.size;
    ck_assert_count(counts, counts.gemm.total.matrix_cycles, ==, (double)products / (16 * 16 * 32) * 4);
}
END_TEST

void add_attention_tests(Suite *suite) {
    TCase *tests = tcase_create("attention");
    tcase_add_loop_test(tests, decode_reads_the_cache_once_at_any_head_ratio, 0, amd_target_count);
    tcase_add_loop_test(tests, masked_tiles_are_not_read, 0, amd_target_count);
    if (kd_is_built("gfx906"))
        tcase_add_loop_test(tests, prefill_on_gfx906_is_mostly_dot_products, 0, COUNT(prefills));
    if (kd_is_built("gfx950"))
        tcase_add_test(tests, prefill_on_gfx950_takes_its_deeper_instruction);
    suite_add_tcase(suite, tests);
}
