#include "rows/suite.h"

Suite *kd_suite(void) {
    if (!amd_target_count)
        kd_skip_suite("the build has no AMD target");
    Suite *suite = suite_create("rows");
    add_level_tests(suite);
    add_traffic_tests(suite);
    return suite;
}
