// The matrix instructions multiply in AMD's lane layouts, and a kernel that assumes another gets wrong sums.
#include "rig.h"

static int wrong_products(bool wrong_layout) {
    int8_t operands[2][16][16];
    for (int i = 0; i < 2 * 16 * 16; i++)
        operands[i / 256][i / 16 % 16][i % 16] = (int8_t)rig_random();
    int32_t products[16][16];
    probe_args args = {rig_buffer(NULL, sizeof products), rig_buffer(operands, sizeof operands),
                       wrong_layout};
    ck_assert_hip(rig_launch(rig_kernel("matrix", "multiply_tile"), 1, args, NULL));
    rig_download(products, args.out, sizeof products);
    int wrong = 0;
    for (int m = 0; m < 16; m++) {
        for (int n = 0; n < 16; n++) {
            int32_t sum = 0;
            for (int k = 0; k < 16; k++)
                sum += operands[0][m][k] * operands[1][n][k];
            wrong += products[m][n] != sum;
        }
    }
    return wrong;
}

START_TEST(wrong_matrix_layout_shows) {
    rig_use(amd_targets[_i]);
    ck_assert_int_eq(wrong_products(false), 0);
    ck_assert_int_gt(wrong_products(true), 128);
}

// Small whole numbers make every sum exact, in bf16 and i8 too.
static int wrong_products_of(const char *kernel, int size, bool wrong_layout) {
    float operands[2][MATRIX_ROWS][MATRIX_DEPTH], products[MATRIX_ROWS][MATRIX_ROWS];
    for (int operand = 0; operand < 2; operand++)
        for (int i = 0; i < MATRIX_ROWS * MATRIX_DEPTH; i++)
            operands[operand][i / MATRIX_DEPTH][i % MATRIX_DEPTH] = (float)(rig_random() % 255) - 127;
    probe_args args = {rig_buffer(NULL, sizeof products), rig_buffer(operands, sizeof operands),
                       wrong_layout};
    ck_assert_hip(rig_launch(rig_kernel("matrix", kernel), 1, args, NULL));
    rig_download(products, args.out, sizeof products);
    int wrong = 0;
    for (int m = 0; m < size; m++) {
        for (int n = 0; n < size; n++) {
            float sum = 1;
            for (int k = 0; k < MATRIX_DEPTH; k++)
                sum += operands[0][m][k] * operands[1][n][k];
            wrong += products[m][n] != sum;
        }
    }
    return wrong;
}

START_TEST(wrong_layout_of_each_shape_shows) {
    static const struct {
        const char *kernel;
        int size;
        const char *targets; // a prefix of their names
    } shapes[] = {
        {"f16_16", 16, "gfx"},         {"bf16_16", 16, "gfx"},         {"f32_16", 16, "gfx9"},
        {"f16_32", 32, "gfx9"},        {"bf16_32", 32, "gfx9"},        {"deep_f16_16", 16, "gfx950"},
        {"deep_f16_32", 32, "gfx950"}, {"deep_bf16_16", 16, "gfx950"}, {"deep_bf16_32", 32, "gfx950"},
        {"f32_blocks", 32, "gfx9"},    {"i8_16", 16, "gfx942"},        {"i8_16", 16, "gfx950"},
        {"deep_i8_16", 16, "gfx950"},  {"deep_i8_32", 32, "gfx950"},
    };
    rig_use(amd_targets[_i]);
    for (int i = 0; i < COUNT(shapes); i++) {
        if (!rig_is(shapes[i].targets))
            continue;
        const int size = shapes[i].size;
        ck_assert_msg(wrong_products_of(shapes[i].kernel, size, false) == 0, "%s", shapes[i].kernel);
        ck_assert_int_gt(wrong_products_of(shapes[i].kernel, size, true), size * size / 2);
    }
}

START_TEST(only_gfx90a_flushes_subnormal_operands) {
    rig_use(amd_targets[_i]);
    float operands[2][MATRIX_ROWS][MATRIX_DEPTH] = {{{0x1p-20f}}, {{0x1p15f}}}, product;
    probe_args args = {rig_buffer(NULL, sizeof operands), rig_buffer(operands, sizeof operands)};
    ck_assert_hip(rig_launch(rig_kernel("matrix", "f16_16"), 1, args, NULL));
    rig_download(&product, args.out, sizeof product);
    ck_assert_float_eq(product, rig_is("gfx90a") ? 1 : 1 + 0x1p-5f);
}

START_TEST(matrix_instructions_need_the_whole_wave) {
    rig_use(amd_targets[_i]);
    const probe_args args = {rig_buffer(NULL, 1024), rig_buffer(NULL, 1024)};
    ck_assert_int_eq(rig_launch(rig_kernel("matrix", "multiply_in_some_lanes"), 1, args, NULL),
                     hipErrorLaunchFailure);
    rig_expect_finding("needs every lane active");
    rig_expect_finding("lane 3");
    const bool must_repeat = rig_is("gfx11");
    ck_assert_int_eq(rig_launch(rig_kernel("matrix", "multiply_unrepeated"), 1, args, NULL),
                     must_repeat ? hipErrorLaunchFailure : hipSuccess);
    if (must_repeat)
        rig_expect_finding("does not repeat lane 5");
}

TCase *matrix_case(void) {
    TCase *tests = tcase_create("matrix");
    rig_add_matrix_test(tests, wrong_matrix_layout_shows);
    rig_add_matrix_test(tests, wrong_layout_of_each_shape_shows);
    rig_add_matrix_test(tests, only_gfx90a_flushes_subnormal_operands);
    rig_add_matrix_test(tests, matrix_instructions_need_the_whole_wave);
    return tests;
}
