/* Name lookup, on a longer list than any op has yet. */
#include "config/spelling.h"

#include "error.h"
#include "support/suite.h"

enum { NAMES = 1000 };

static const char *name_at(const void *none, int index) {
    static char names[NAMES][24];
    (void)none;
    if (index == NAMES)
        return NULL;
    snprintf(names[index], sizeof names[index], "tile_%d", index);
    return names[index];
}

START_TEST(the_last_of_many_names_is_found_and_suggested) {
    kd_names names = {name_at};
    ck_assert_int_eq(kd_names_index(names, kd_word_of("TILE_999")), 999);
    ck_assert_int_eq(kd_names_index(names, kd_word_of("tiel_999")), -1);
    kd_set_error("unknown");
    kd_names_advise(names, kd_word_of("tiel_999"));
    ck_assert(strstr(kd_last_error(), "unknown; did you mean 'tile_999'? (valid: tile_0, tile_1, "));
    ck_assert_str_eq(strchr(kd_last_error(), '.'), "...)");
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite = suite_create("config-spelling");
    TCase *tests = tcase_create("config-spelling");
    tcase_add_test(tests, the_last_of_many_names_is_found_and_suggested);
    suite_add_tcase(suite, tests);
    return suite;
}
