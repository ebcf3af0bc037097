/* Every architecture, op, key, value, kernel and parameter that was released stays valid in configs: it is
 * present, or for a kernel, migrated by plugin/config/retired.c.
 * A line of released.txt is an op, a rule, and after # the architectures that take it. */
#include "support.h"

START_TEST(each_released_rule_is_still_accepted) {
    FILE *file = fopen(KD_SOURCE_DIR "/tests/config/released.txt", "r");
    ck_assert_ptr_nonnull(file);
    char op[64], rule[512], archs[512];
    int rules = 0;
    while (fscanf(file, "%63s %511[^#]#%511[^\n]", op, rule, archs) == 3) {
        for (const char *arch = strtok(archs, " "); arch; arch = strtok(NULL, " "), rules++) {
            write_text("kept.yaml", "{schema: 1, arch: %s, ops: {%s: [%s]}}", arch, op, rule);
            ck_assert_msg(api->config_check("kept.yaml", NULL, NULL) == KD_OK, "%s no longer takes %s %s: %s",
                          arch, op, rule, api->last_error());
            remove("kept.yaml"); /* writing over it would wait for the disk */
        }
    }
    ck_assert(feof(file) && rules > 0);
    fclose(file);
}
END_TEST

Suite *kd_suite(void) {
    Suite *suite;
    tcase_add_test(new_suite("config-released", &suite), each_released_rule_is_still_accepted);
    return suite;
}
