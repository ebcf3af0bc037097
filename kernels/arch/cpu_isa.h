/* The instruction sets that CPU kernels are compiled for, as kernel lists name them. */
#ifndef KD_ARCH_CPU_ISA_H
#define KD_ARCH_CPU_ISA_H

#include "kernel.h"

#define KD_ISA_TITLE_generic "plain C"
#define KD_ISA_TITLE_avx2 "AVX2"
#define KD_ISA_TITLE_avx512 "AVX-512"
#define KD_ISA_TITLE_avx512_vnni "AVX-512 VNNI"
#define KD_ISA_TITLE_amx "AMX"

#define KD_ISA_NEEDS_generic KD_ON_CPU
#define KD_ISA_NEEDS_avx2 (KD_ON_CPU | KD_ON_AVX2)
#define KD_ISA_NEEDS_avx512 (KD_ON_CPU | KD_ON_AVX512)
#define KD_ISA_NEEDS_avx512_vnni (KD_ON_CPU | KD_ON_AVX512 | KD_ON_VNNI)
#define KD_ISA_NEEDS_amx (KD_ISA_NEEDS_avx512_vnni | KD_ON_AMX)

/* On other processors the x86 kernels keep their names, so that one config serves all, but never run. */
#define KD_ISA_CODE_generic(name) (&name##_generic)
#ifdef __x86_64__
#define KD_ISA_CODE_avx2(name) (&name##_avx2)
#define KD_ISA_CODE_avx512(name) (&name##_avx512)
#define KD_ISA_CODE_avx512_vnni(name) (&name##_avx512_vnni)
#define KD_ISA_CODE_amx(name) (&name##_avx512_vnni) /* its own instructions are assembly */
#else
#define KD_ISA_CODE_avx2(name) NULL
#define KD_ISA_CODE_avx512(name) NULL
#define KD_ISA_CODE_avx512_vnni(name) NULL
#define KD_ISA_CODE_amx(name) NULL
#endif

#define KD_DECLARE_CPU_CODE(type, name) extern const type name##_generic, name##_avx2, name##_avx512

/* Entries of an op's kernel list: one that takes any call and has its instruction set's name, and all three.
 */
#define KD_CPU_KERNEL(isa, code, run_fn)          \
    {.name = #isa,                                \
     .summary = KD_ISA_TITLE_##isa " on threads", \
     .constraints = "any call",                   \
     .needs = KD_ISA_NEEDS_##isa,                 \
     .variant = KD_ISA_CODE_##isa(code),          \
     .run = (run_fn)}

#define KD_CPU_KERNELS(code, run_fn)                                         \
    KD_CPU_KERNEL(generic, code, run_fn), KD_CPU_KERNEL(avx2, code, run_fn), \
        KD_CPU_KERNEL(avx512, code, run_fn)

#endif
