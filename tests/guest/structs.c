/* Structs of hosts that were built against older and newer headers. */
#include "config/support.h"

#include <math.h>
#include <stddef.h>

START_TEST(only_known_versions_get_the_table) {
    kd_get_api_fn *get_api = (kd_get_api_fn *)dlsym(dlopen(KD_PLUGIN_PATH, RTLD_NOW), "kd_get_api");
    ck_assert_ptr_eq(get_api(1), api);
    ck_assert_uint_eq(api->size, sizeof *api);
    ck_assert(!get_api(0) && !get_api(KD_ABI_VERSION + 1));
}
END_TEST

START_TEST(a_short_struct_is_read_no_further_than_its_size) {
    kd_context *context;
    kd_context_options options = {offsetof(kd_context_options, arch), "cpu", .arch = "unread", .threads = -1};
    ck_assert_ok(api->context_create(&options, &context));
    float row[] = {0, 0};
    kd_tensor x = kd_dense(row, KD_F32, 1, (int64_t[]){2});
    kd_softmax_args args = {offsetof(kd_softmax_args, mask), &x, &x, .beta = NAN, .algo = KD_SOFTMAX_LOG};
    ck_assert_ok(api->softmax(context, &args, &(kd_call){sizeof(uint64_t), .flags = KD_CALL_DRY_RUN}));
    ck_assert_float_eq(row[1], 0.5f);
    args.size = offsetof(kd_softmax_args, y);
    ck_assert_fails(api->softmax(context, &args, NULL), KD_INVALID_ARGUMENT, "y is NULL");
    api->context_destroy(context);
}
END_TEST

START_TEST(a_long_struct_is_accepted_while_its_new_fields_are_zero) {
    kd_context *context = kd_test_context("cpu", NULL);
    float row[] = {0, 0};
    kd_tensor x = kd_dense(row, KD_F32, 1, (int64_t[]){2});
    struct {
        kd_softmax_args known;
        uint64_t added;
    } args = {{sizeof args, &x, &x}, 1};
    struct {
        kd_call known;
        uint64_t added;
    } call = {{sizeof call}, UINT64_C(1) << 63};
    ck_assert_fails(api->softmax(context, &args.known, NULL), KD_UNSUPPORTED, "args sets a field");
    args.added = 0;
    ck_assert_fails(api->softmax(context, &args.known, &call.known), KD_UNSUPPORTED, "call sets a field");
    ck_assert_float_eq(row[1], 0);
    call.added = 0;
    ck_assert_ok(api->softmax(context, &args.known, &call.known));
    ck_assert_float_eq(row[1], 0.5f);
    api->context_destroy(context);
}
END_TEST

START_TEST(a_result_is_filled_as_far_as_its_size) {
    kd_context *context = kd_test_context("cpu", NULL);
    kd_device_info shorter = {offsetof(kd_device_info, arch), .arch = "untouched"};
    struct {
        kd_device_info known;
        uint64_t added;
    } longer = {{sizeof longer}, 1};
    kd_choice choice = {offsetof(kd_choice, params), .rule = -1};
    ck_assert_ok(api->context_device(context, &shorter));
    ck_assert_ok(api->context_device(context, &longer.known));
    ck_assert_ok(api->explain(context, &(kd_explain_args){sizeof(kd_explain_args), "gelu rows=1 cols=1",
                                                          "generic", .choice = &choice}));
    ck_assert(!strcmp(shorter.id, "cpu") && !strcmp(shorter.arch, "untouched"));
    ck_assert(!strcmp(longer.known.arch, "cpu") && longer.added == 0 && longer.known.size == sizeof longer);
    ck_assert(!strcmp(choice.kernel, "generic") && choice.rule == -1);
    api->context_destroy(context);
}
END_TEST

START_TEST(a_size_that_was_never_set_is_refused) {
    static const uint64_t sizes[] = {0, 4, sizeof(kd_op_info) - 1, 0xcdcdcdcdcdcdcdc8};
    for (int i = 0; i < COUNT(sizes); i++) {
        kd_context *context;
        ck_assert_fails(api->op_info(0, &(kd_op_info){sizes[i]}), KD_INVALID_ARGUMENT, "info.size");
        ck_assert_fails(api->context_create(&(kd_context_options){sizes[i]}, &context), KD_INVALID_ARGUMENT,
                        "options.size");
    }
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite;
    TCase *tests = new_suite("guest-structs", &suite);
    tcase_add_test(tests, only_known_versions_get_the_table);
    tcase_add_test(tests, a_short_struct_is_read_no_further_than_its_size);
    tcase_add_test(tests, a_long_struct_is_accepted_while_its_new_fields_are_zero);
    tcase_add_test(tests, a_result_is_filled_as_far_as_its_size);
    tcase_add_test(tests, a_size_that_was_never_set_is_refused);
    return suite;
}
