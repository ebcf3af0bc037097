// Known answers, on points where emulators disagree. Each group names what settles it.
#include "rig.h"

#define PACKED "gfx90a gfx942 gfx950"

// The bits of 2^n.
#define POWER(n) ((uint32_t)(127 + (n)) << 23)

enum {
    ONE = POWER(0),
    TWO = POWER(1),
    TEN = 0x41200000,
    ELEVEN = 0x41300000,
    TWELVE = 0x41400000,
    TWENTY_ONE = 0x41a80000,
    TWENTY_TWO = 0x41b00000,
};

static const struct {
    const char *kernel;
    const char *targets; // NULL for all
    uint32_t in[2], out[2];
} answers[] = {
    // The manuals print a scale of 2^32. But v_div_scale scales by 2^64, up or down, so with that no quotient
    // this large or small would come out.
    {"div_fmas", NULL, {POWER(40), POWER(-40)}, {POWER(104), POWER(-104)}},
    {"divide", NULL, {POWER(100), POWER(-27)}, {POWER(127), 0x00400000}},
    // PyTorch's notes on numerical accuracy: on the MI200, V_DOT2 takes a subnormal f16 for zero.
    {"dot2", "gfx90a", {0x0001, 0x3c00}, {0, 0}},
    {"dot2", "gfx906 gfx942", {0x0001, 0x3c00}, {POWER(-24), 0}},
    // By hand: the largest and the smallest sum, and bytes that all differ.
    {"dot4", NULL, {0x80808080, 0x80808080}, {65536, 65536}},
    {"dot4", NULL, {0x80808080, 0x7f7f7f7f}, {-65024, -65024}},
    {"dot4", NULL, {0x04fd02ff, 0x0807fa05}, {-6, -6}},
    // LLVM's zeroesHigh16BitsOfDest: gfx10 keeps the other half. The manuals' SDWA tables: padding clears it.
    {"high_half", "gfx900 gfx906", {0x3c00, 0x12345678}, {0x4000, 0x40000000}},
    {"high_half", "gfx1010 gfx1030", {0x3c00, 0x12345678}, {0x12344000, 0x40000000}},
    // The functional examples of S_CLS_I32 and V_CLS_I32 in the RDNA4 manual: the sign bit counts.
    {"sign_bits", NULL, {0, 0}, {UINT32_MAX, UINT32_MAX}},
    {"sign_bits", NULL, {0x0000cccc, 0x40000000}, {16, 1}},
    {"sign_bits", NULL, {0xffff3333, 0x0fffffff}, {16, 4}},
    {"sign_bits", NULL, {0x7fffffff, 0xffff0000}, {1, 16}},
    {"sign_bits", NULL, {0x80000000, 0xfffffffe}, {1, 31}},
    {"sign_bits", NULL, {UINT32_MAX, UINT32_MAX}, {UINT32_MAX, UINT32_MAX}},
    // The manuals' table of scalar bit operations, and LLVM's definition: S_BREV_B32 does not write SCC.
    {"reverse", NULL, {1, 0}, {0x80000000, 0}},
    {"reverse", NULL, {0, 1}, {0, 1}},
    // "Packed Math" in the CDNA manuals: OPSEL and OPSEL_HI choose a dword of each source, scalar or not.
    {"add_pair", PACKED, {ONE, TWO}, {ELEVEN, TWENTY_TWO}},
    {"add_low", PACKED, {ONE, TWO}, {ELEVEN, TWENTY_ONE}},
    {"add_swapped", PACKED, {ONE, TWO}, {TWELVE, TWENTY_ONE}},
    // V_PK_MOV_B32 there: a dword from each source, both chosen by OPSEL.
    {"move_lows", PACKED, {ONE, TWO}, {ONE, TEN}},
    {"move_high_low", PACKED, {ONE, TWO}, {TWO, TEN}},
    {"move_pair", PACKED, {ONE, TWO}, {ONE, TWO}},
    // "Scalar Memory Addressing" in the RDNA4 manual: 8-bit loads use every bit of each term.
    {"load_bytes", "gfx1201", {0x84030201, 0x08870605}, {0x84, 0xffffff87}},
};

START_TEST(instructions_give_the_known_answers) {
    rig_use(amd_targets[_i]);
    for (int i = 0; i < COUNT(answers); i++) {
        if (answers[i].targets && !strstr(answers[i].targets, amd_targets[_i]))
            continue;
        uint32_t out[2];
        const probe_args args = {rig_buffer(NULL, PROBE_THREADS * sizeof out),
                                 rig_buffer(answers[i].in, sizeof out)};
        ck_assert_hip(rig_launch(rig_kernel("answers", answers[i].kernel), 1, args, NULL));
        rig_download(out, args.out, sizeof out);
        ck_assert_msg(memcmp(out, answers[i].out, sizeof out) == 0,
                      "%s of %#x and %#x gives %#x and %#x on %s", answers[i].kernel, answers[i].in[0],
                      answers[i].in[1], out[0], out[1], amd_targets[_i]);
    }
}

TCase *answers_case(void) {
    TCase *tests = tcase_create("answers");
    tcase_add_loop_test(tests, instructions_give_the_known_answers, 0, amd_target_count);
    return tests;
}
