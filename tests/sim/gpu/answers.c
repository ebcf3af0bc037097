// Single instructions that emulators disagree on. Each takes the same two words in every lane, and gives two.
#include "../probe.h"

#include "arch/gpu.h"

#ifdef __GFX9__
#define SET_VCC "s_mov_b64 vcc, -1\n"
#else
#define SET_VCC "s_mov_b32 vcc_lo, -1\n"
#endif

#if defined(__GFX9__) || defined(__GFX10__)
#define S_CLS "s_flbit_i32"
#define V_CLS "v_ffbh_i32"
#else
#define S_CLS "s_cls_i32"
#define V_CLS "v_cls_i32"
#endif

#define ANSWER(name)                                                                     \
    KD_INLINE kd_i32x2 name##_of(kd_i32x2 in, const KD_GLOBAL uint32_t *memory);         \
    PROBE(name) {                                                                        \
        const kd_i32x2 out = name##_of(*(const KD_GLOBAL kd_i32x2 *)args->in, args->in); \
        ((KD_GLOBAL kd_i32x2 *)args->out)[kd_thread()] = out;                            \
    }                                                                                    \
    KD_INLINE kd_i32x2 name##_of(__attribute__((unused)) kd_i32x2 in,                    \
                                 __attribute__((unused)) const KD_GLOBAL uint32_t *memory)

// 0 x 0 + each word, with vcc set.
ANSWER(div_fmas) {
    int32_t x, y;
    __asm__(SET_VCC "v_div_fmas_f32 %0, 0, 0, %2\nv_div_fmas_f32 %1, 0, 0, %3"
            : "=&v"(x), "=&v"(y)
            : "v"(in.x), "v"(in.y)
            : "vcc");
    return (kd_i32x2){x, y};
}

// The compiler's sequence around it, and the quotient the other way.
ANSWER(divide) {
    const kd_f32x2 x = (kd_f32x2)in;
    return (kd_i32x2)(x / x.yx);
}

#if __has_builtin(__builtin_amdgcn_fdot2)
ANSWER(dot2) {
    typedef _Float16 f16x2 __attribute__((ext_vector_type(2)));
    const int32_t a = in.x, b = in.y;
    const float sum =
        __builtin_amdgcn_fdot2(__builtin_bit_cast(f16x2, a), __builtin_bit_cast(f16x2, b), 0, false);
    return (kd_i32x2){(int32_t)kd_bits_of(sum), 0};
}
#endif

// Where it is emulated, in both ways.
ANSWER(dot4) {
#ifdef KD_EMULATES_DOT4
    return (kd_i32x2){kd_dot4(in.x, in.y, 0), kd_dot4_biased(in.x, in.y, -KD_DOT4_BIAS)};
#else
    return kd_dot4(in.x, in.y, 0);
#endif
}

#if defined(__GFX9__) || defined(__GFX10__)
// The first word's low half plus 1, over the second word: plainly, and into the high half with SDWA.
ANSWER(high_half) {
    int32_t plain = in.y, padded = in.y;
    __asm__("v_add_f16 %0, 1.0, %2\nv_add_f16_sdwa %1, 1.0, %2 dst_sel:WORD_1 dst_unused:UNUSED_PAD"
            : "+&v"(plain), "+&v"(padded)
            : "v"(in.x));
    return (kd_i32x2){plain, padded};
}
#endif

ANSWER(sign_bits) {
    int32_t scalar, vector;
    __asm__(S_CLS " %0, %2\n" V_CLS " %1, %3" : "=&s"(scalar), "=v"(vector) : "s"(in.x), "s"(in.y));
    return (kd_i32x2){scalar, vector};
}

// The first word reversed, and SCC, which the second word set before.
ANSWER(reverse) {
    int32_t reversed, scc;
    __asm__("s_cmp_lg_u32 %3, 0\ns_brev_b32 %0, %2\ns_cselect_b32 %1, 1, 0"
            : "=&s"(reversed), "=s"(scc)
            : "s"(in.x), "s"(in.y)
            : "scc");
    return (kd_i32x2){reversed, scc};
}

#if defined(HAS_MFMA) && !defined(__gfx908__)
#define PACKED(name, instruction)                                                   \
    ANSWER(name) {                                                                  \
        kd_i32x2 out;                                                               \
        __asm__(instruction : "=&v"(out) : "s"(in), "v"((kd_f32x2){10.0f, 20.0f})); \
        return out;                                                                 \
    }
PACKED(add_pair, "v_pk_add_f32 %0, %1, %2")
PACKED(add_low, "v_pk_add_f32 %0, %1, %2 op_sel_hi:[0,1]")
PACKED(add_swapped, "v_pk_add_f32 %0, %1, %2 op_sel:[1,0] op_sel_hi:[0,1]")
PACKED(move_lows, "v_pk_mov_b32 %0, %1, %2")
PACKED(move_high_low, "v_pk_mov_b32 %0, %1, %2 op_sel:[1,0]")
PACKED(move_pair, "v_pk_mov_b32 %0, %1, %1 op_sel:[0,1]")
#endif

#ifdef __GFX12__
// Bytes 3 and 6, with no term of the addresses aligned.
ANSWER(load_bytes) {
    int32_t x, y;
    __asm__("s_load_u8 %0, %2, 2\ns_load_i8 %1, %2, %3 offset:2\ns_wait_kmcnt 0"
            : "=&s"(x), "=&s"(y)
            : "s"((const KD_GLOBAL char *)memory + 1), "s"(3));
    return (kd_i32x2){x, y};
}
#endif
