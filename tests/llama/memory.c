/* Copies to and from the device keep every byte, whatever layout it holds them in. */
#include "llama/suite.h"

#include "formats.h"

static unsigned short seed[3] = {1, 2, 3};
static _Atomic int copies;

static kd_status count_copy(kd_context *context, void *to, const void *from, uint64_t bytes,
                            kd_stream stream) {
    copies++;
    return kd_test_api()->copy(context, to, from, bytes, stream);
}

static size_t draw(size_t limit) {
    return (size_t)nrand48(seed) % limit;
}

static uint8_t *random_bytes(size_t bytes, uint8_t mask) {
    uint8_t *data = malloc(bytes);
    for (size_t i = 0; i < bytes; i++)
        data[i] = draw(256) & mask;
    return data;
}

static void expect_bytes(const struct ggml_tensor *tensor, size_t offset, const uint8_t *expected,
                         size_t bytes) {
    uint8_t *found = malloc(bytes);
    ggml_backend_tensor_get(tensor, found, offset, bytes);
    ck_assert(!memcmp(found, expected, bytes));
    free(found);
}

START_TEST(quantized_tensors_take_any_range_of_bytes) {
    static const enum ggml_type types[] = {GGML_TYPE_Q8_0, GGML_TYPE_Q6_K, GGML_TYPE_MXFP4};
    bool is_cache = _i / COUNT(types);
    struct ggml_tensor *tensor = ggml_new_tensor_2d(fixture.context, types[_i % COUNT(types)], 768, 11);
    size_t size = ggml_nbytes(tensor), row = tensor->nb[1], block = tensor->nb[0];
    struct ggml_tensor *view = ggml_view_2d(fixture.context, tensor, 768, 5, row, 3 * row);
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(fixture.context, fixture.backend);
    ck_assert_uint_lt(ggml_backend_buffer_get_size(buffer), size + 256);
    if (is_cache)
        ggml_backend_buffer_clear(buffer, 0);

    uint8_t *expected = random_bytes(size, 0xff);
    ggml_backend_tensor_set(tensor, expected, 0, size);
    ck_assert_int_eq(has_planes(tensor), !is_cache);
    size_t lengths[] = {1, 2, block, block + 1, 1000, size - 5};
    for (int i = 0; i < 3 * COUNT(lengths); i++) {
        size_t length = lengths[i % COUNT(lengths)], offset = draw(size - length + 1);
        uint8_t *data = random_bytes(length, 0xff);
        ggml_backend_tensor_set(tensor, data, offset, length);
        memcpy(expected + offset, data, length);
        free(data);
        offset = draw(size - length + 1);
        expect_bytes(tensor, offset, expected + offset, length);
    }
    ggml_backend_tensor_memset(view, 7, 3, 100);
    memset(expected + 3 * row + 3, 7, 100);
    expect_bytes(view, 0, expected + 3 * row, 5 * row);
    expect_bytes(tensor, 0, expected, size);
    free(expected);
}
END_TEST

/* The second write begins and ends within a block, and so does the last read. */
START_TEST(weights_may_exceed_the_staging_memory) {
    const enum ggml_type type = _i ? GGML_TYPE_F16 : GGML_TYPE_Q8_0;
    struct ggml_tensor *tensor = ggml_new_tensor_2d(fixture.context, type, 4096,
                                                    (int64_t)(STAGING_BYTES / ggml_row_size(type, 4096)) + 9);
    ggml_backend_buffer_set_usage(ggml_backend_alloc_ctx_tensors(fixture.context, fixture.backend),
                                  GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    size_t size = ggml_nbytes(tensor);
    uint8_t *data = random_bytes(size, 0xff);
    fixture.api.copy = count_copy;
    ggml_backend_tensor_set(tensor, data, 0, size);
    ck_assert_int_eq(copies, LANES + 1);
    expect_bytes(tensor, 0, data, size);

    for (size_t i = 101; i < size - 101; i++)
        data[i] = ~data[i];
    ggml_backend_tensor_set(tensor, data + 101, 101, size - 202);
    expect_bytes(tensor, 7, data + 7, size - 14);
    free(data);
}
END_TEST

/* As llama.cpp saves a sequence from transposed V caches: the same ranges of cells in every row. */
START_TEST(a_sequence_moves_in_a_few_copies) {
    enum { LAYERS = 2, ROWS = 128, CELLS = 64, RANGES = 2, PIECES = LAYERS * ROWS * RANGES };
    static const enum ggml_type types[] = {GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_F32};
    static const size_t first_cell[RANGES] = {3, 20}, cells[RANGES] = {7, 33};
    bool has_nans = _i / COUNT(types);
    struct ggml_tensor *layers[LAYERS], *tensors[PIECES];
    for (int i = 0; i < LAYERS; i++)
        layers[i] = ggml_new_tensor_2d(fixture.context, types[_i % COUNT(types)], CELLS, ROWS);
    ggml_backend_buffer_clear(ggml_backend_alloc_ctx_tensors(fixture.context, fixture.backend), 0);

    size_t offsets[PIECES], sizes[PIECES], host_offsets[PIECES], bytes = 0, width = layers[0]->nb[0];
    for (int i = 0; i < PIECES; bytes += sizes[i++]) {
        tensors[i] = layers[i / (ROWS * RANGES)];
        offsets[i] = ((size_t)(i / RANGES % ROWS) * CELLS + first_cell[i % RANGES]) * width;
        sizes[i] = cells[i % RANGES] * width;
        host_offsets[i] = bytes;
    }
    /* The mask keeps every exponent below that of a NaN, and leaves subnormals and both signs. */
    uint8_t *state = random_bytes(bytes, has_nans ? 0xff : 0xbf), *saved = calloc(1, bytes);
    fixture.api.copy = count_copy;
    ggml_backend_tensor_set_n(tensors, state, offsets, sizes, host_offsets, PIECES);
    ggml_backend_tensor_get_n((const struct ggml_tensor *const *)tensors, saved, offsets, sizes, host_offsets,
                              PIECES);
    ck_assert(has_nans || copies == 2 * LAYERS * RANGES);
    ck_assert(!memcmp(saved, state, bytes));

    uint8_t expected[LAYERS][ROWS * CELLS * sizeof(float)] = {0};
    for (int i = 0; i < PIECES; i++)
        memcpy(expected[i / (ROWS * RANGES)] + offsets[i], state + host_offsets[i], sizes[i]);
    for (int i = 0; i < LAYERS; i++)
        expect_bytes(layers[i], 0, expected[i], ggml_nbytes(layers[i]));
    free(state);
    free(saved);
}
END_TEST

START_TEST(a_2d_copy_may_exceed_the_staging_memory) {
    enum { ROWS = 5, BYTES = STAGING_BYTES / 4, STRIDE = BYTES + 64 };
    struct ggml_tensor *tensor =
        ggml_new_tensor_2d(fixture.context, GGML_TYPE_F32, STRIDE / sizeof(float), ROWS);
    ck_assert(ggml_backend_alloc_ctx_tensors(fixture.context, fixture.backend));
    uint8_t *data = random_bytes((size_t)ROWS * BYTES, 0xbf);
    fixture.api.copy = count_copy;
    ggml_backend_tensor_set_2d(tensor, data, 16, BYTES, ROWS, STRIDE, BYTES);
    ck_assert_int_eq(copies, 2);
    for (size_t row = 0; row < ROWS; row++)
        expect_bytes(tensor, row * STRIDE + 16, data + row * BYTES, BYTES);
    free(data);
}
END_TEST

TCase *memory_tests(void) {
    TCase *tests = fixture_case("memory");
    tcase_add_loop_test(tests, quantized_tensors_take_any_range_of_bytes, 0, 4);
    tcase_add_loop_test(tests, weights_may_exceed_the_staging_memory, 0, 2);
    tcase_add_loop_test(tests, a_sequence_moves_in_a_few_copies, 0, 6);
    tcase_add_test(tests, a_2d_copy_may_exceed_the_staging_memory);
    return tests;
}
