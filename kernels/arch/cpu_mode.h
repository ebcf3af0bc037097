/* Kernels run in IEEE's default mode, whatever rounding, flushing or traps the host's thread has chosen. */
#ifndef KD_ARCH_CPU_MODE_H
#define KD_ARCH_CPU_MODE_H

#ifdef __x86_64__
#include <xmmintrin.h>

/* fegetenv would save the x87 unit too, which takes longer than a small op. */
typedef unsigned kd_float_mode;

static inline kd_float_mode kd_float_mode_enter(void) {
    kd_float_mode hosts = _mm_getcsr();
    if ((hosts & ~_MM_EXCEPT_MASK) != _MM_MASK_MASK)
        _mm_setcsr(_MM_MASK_MASK);
    return hosts;
}

static inline void kd_float_mode_leave(kd_float_mode hosts) {
    if (_mm_getcsr() != hosts)
        _mm_setcsr(hosts);
}

static inline void kd_spin_pause(void) {
    _mm_pause();
}

#else
#include <fenv.h>

typedef fenv_t kd_float_mode;

static inline kd_float_mode kd_float_mode_enter(void) {
    kd_float_mode hosts;
    fegetenv(&hosts);
    fesetenv(FE_DFL_ENV);
    return hosts;
}

static inline void kd_float_mode_leave(kd_float_mode hosts) {
    fesetenv(&hosts);
}

static inline void kd_spin_pause(void) {}

#endif

#endif
