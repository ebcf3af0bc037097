/* The parser of the problem notation. */
#include "notation/notation.h"
#include "support/suite.h"

#include <stdio.h>

static const struct {
    const char *line, *items;
} lines[] = {
    {"gemm_i8 m=1 n=4096", "[gemm_i8][m|1][n|4096]"},
    {"\t gelu  count = 7 \r\n", "[gelu][count|7]"},
    {"gelu count=7# count=9", "[gelu][count|7]"},
    {"gemm_i8 m= n=4 k=", "[gemm_i8][m|][n|4][k|]"},
    {"gemm_i8 m=1,16 gelu =3", "[gemm_i8][m|1,16][gelu|3]"},
    {"a=b=c", "[a|b][|c]"},
    {"  # only a comment", ""},
    {"", ""},
};

START_TEST(a_line_is_cut_into_items) {
    char items[256] = "";
    FILE *file = fmemopen(items, sizeof items, "w");
    const char *cursor = lines[_i].line;
    for (kd_item item; kd_notation_next(&cursor, &item);)
        fprintf(file, item.value.at ? "[%.*s|%.*s]" : "[%.*s]", KD_SHOWN(item.name), KD_SHOWN(item.value));
    fclose(file);
    ck_assert_str_eq(items, lines[_i].items);
}
END_TEST

START_TEST(a_value_is_found_by_its_whole_key) {
    const char *line = "softmax ROWS=2 arrows=3 cols = 5 # count=7";
    ck_assert(kd_word_is(kd_notation_value(line, "rows"), "2"));
    ck_assert(kd_word_is(kd_notation_value(line, "cols"), "5"));
    ck_assert_ptr_null(kd_notation_value(line, "col").at);
    ck_assert_ptr_null(kd_notation_value(line, "softmax").at);
    ck_assert_ptr_null(kd_notation_value(line, "count").at);
    ck_assert(kd_word_is(kd_notation_value(kd_notation_comment(line), "count"), "7"));
}
END_TEST

START_TEST(an_argument_keeps_its_whole_value) {
    kd_item item = kd_notation_argument("x=my #1=best.npy");
    ck_assert(kd_word_is(item.name, "x") && kd_word_is(item.value, "my #1=best.npy"));
    ck_assert(kd_word_is(kd_item_text(item), "x=my #1=best.npy"));
    ck_assert_ptr_null(kd_notation_argument("x").value.at);
}
END_TEST

START_TEST(whole_numbers_are_read_as_people_write_them) {
    static const char *const good[] = {"4096", "+4_096", "4096.0", "0x1000"};
    static const char *const bad[] = {"", "-", "4,096", "4.096", "4k", "_1", "9223372036854775808"};
    int64_t number;
    for (int i = 0; i < COUNT(good); i++)
        ck_assert(!kd_word_integer(kd_word_of(good[i]), &number) && number == 4096);
    for (int i = 0; i < COUNT(bad); i++)
        ck_assert_ptr_nonnull(kd_word_integer(kd_word_of(bad[i]), &number));
    ck_assert(!kd_word_integer(kd_word_of("-3"), &number) && number == -3);
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite = suite_create("notation");
    TCase *tests = tcase_create("parser");
    tcase_add_loop_test(tests, a_line_is_cut_into_items, 0, COUNT(lines));
    tcase_add_test(tests, a_value_is_found_by_its_whole_key);
    tcase_add_test(tests, an_argument_keeps_its_whole_value);
    tcase_add_test(tests, whole_numbers_are_read_as_people_write_them);
    suite_add_tcase(suite, tests);
    return suite;
}
