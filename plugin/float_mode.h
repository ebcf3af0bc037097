/* The plugin computes, parses and prints in IEEE's default mode, whatever rounding, flushing or traps the
 * host's thread has chosen, and leaves the thread's mode and exception flags as they were. */
#ifndef KD_FLOAT_MODE_H
#define KD_FLOAT_MODE_H

#include "arch/cpu_mode.h"

#include <fenv.h>
#include <stdbool.h>

/* Until the end of the enclosing block. */
#define KD_IN_DEFAULT_FLOAT_MODE                     \
    __attribute__((cleanup(fesetenv))) fenv_t hosts; \
    fegetenv(&hosts);                                \
    fesetenv(FE_DFL_ENV)

/* That takes longer than an op call, for which kd_float_mode_enter is enough unless this holds: libc takes
 * its rounding mode from the x87 unit, which has traps of its own too. */
#ifdef __x86_64__
#include <fpu_control.h>

static inline bool kd_x87_mode_differs(void) {
    fpu_control_t control;
    _FPU_GETCW(control);
    return (control ^ _FPU_DEFAULT) & (_FPU_RC_ZERO | FE_ALL_EXCEPT);
}
#else
static inline bool kd_x87_mode_differs(void) {
    return false;
}
#endif

#endif
