/* For the suites that link the simulator, and so can call HIP and kdsim_get_api() themselves. */
#ifndef KD_TEST_SIMULATOR_H
#define KD_TEST_SIMULATOR_H

#include "support/suite.h"

#include <hip_api.h>
#include <kdsim.h>

/* The AMD targets that this build has kernels for. */
extern const char *const amd_targets[];
extern const int amd_target_count;

/* What the names of a target's kernels for the matrix cores open with, "mfma_" or "wmma_"; NULL if it has
 * none. */
const char *matrix_prefix_of(const char *target);

/* The others emulate it, so their launches count no dot products. */
bool has_dot4(const char *target);

kd_context *open_simulated(const char *target);

/* Makes the target's device HIP's current one, and returns its number. */
int use_target(const char *target);

/* The caller frees it. */
void *read_code_object(const char *path);

/* Loads a code object on the current device, and leaves it loaded. */
hipFunction_t load_kernel(const char *path, const char *name);

void expect_no_live_objects(void);

#define ck_assert_hip(call) ck_assert_int_eq(call, hipSuccess)

/* `counts` has a `label`, which says what was counted. */
#define ck_assert_count(counts, left, compare, right)                                                   \
    ck_assert_msg((double)(left)compare(double)(right), "%s: wanted %s %s %s, but these are %g and %g", \
                  (counts).label, #left, #compare, #right, (double)(left), (double)(right))

#endif
