/* The table gives the same bits in any floating-point mode of the host, and leaves mode and flags alone. */
#include "support/suite.h"

#include <fenv.h>
#include <xmmintrin.h>

enum { COLS = 64, FLUSH_AND_DAZ = 0x8040 };

static void round_down(void) {
    fesetround(FE_DOWNWARD);
}

static void round_up(void) {
    fesetround(FE_UPWARD);
}

static void trap_everything(void) {
    feenableexcept(FE_ALL_EXCEPT);
}

static void flush_subnormals(void) {
    _mm_setcsr(_mm_getcsr() | FLUSH_AND_DAZ);
}

static void raise_flags(void) {
    feraiseexcept(FE_OVERFLOW | FE_DIVBYZERO);
}

static void change_nothing(void) {}

static void (*const modes[])(void) = {round_down,       round_up,    trap_everything,
                                      flush_subnormals, raise_flags, change_nothing};

typedef struct outcome {
    kd_status status[16];
    float turned[COLS], normed[COLS], scaled[COLS];
    kd_choice choice;
    bool mode_kept;
} outcome;

static bool same_mode(const fenv_t *a, const fenv_t *b) {
    return a->__control_word == b->__control_word && a->__mxcsr == b->__mxcsr &&
           !((a->__status_word ^ b->__status_word) & FE_ALL_EXCEPT);
}

/* Nothing here computes with floats between the change of mode and the return to the default. */
static void visit(void (*change_mode)(void), outcome *got) {
    static const float third = 1.0f / 3, tiny = 1e-40f;
    const kd_api *api = kd_test_api();
    float row[COLS], dust[COLS];
    for (int i = 0; i < COLS; i++)
        row[i] = 0.1f * (float)(i + 1), dust[i] = 1e-22f * row[i];
    int64_t position = 100003;
    const int64_t shape[] = {1, COLS};
    kd_tensor x = kd_dense(row, KD_F32, 2, shape), small = kd_dense(dust, KD_F32, 2, shape),
              at = kd_dense(&position, KD_I64, 1, shape), turned = kd_dense(got->turned, KD_F32, 2, shape),
              normed = kd_dense(got->normed, KD_F32, 2, shape),
              scaled = kd_dense(got->scaled, KD_F32, 2, shape);
    kd_rope_args rope = {sizeof rope, &x, &turned, &at, .scale = &third, .base = 5e5f, 0.7f, 1.5f, 20.3f};
    kd_norm_args norm = {sizeof norm, &small, &normed, .eps = tiny};
    kd_elementwise_args copy = {sizeof copy, &x, .y = &scaled, .alpha = &tiny};
    kd_explain_args explain = {sizeof explain, "gemm_i8 m=77 n=4096 k=14336", .choice = &got->choice};
    kd_context *context = NULL;
    kd_event *event = NULL;
    kd_status *status = got->status;
    double seconds;
    got->choice.size = sizeof got->choice;

    fenv_t before, after;
    fesetenv(FE_DFL_ENV);
    change_mode();
    fegetenv(&before);
    *status++ = api->device_info(0, &(kd_device_info){.size = sizeof(kd_device_info)});
    *status++ = api->config_check(KD_SOURCE_DIR "/configs/cpu.yaml", NULL, NULL);
    *status++ = api->context_create(&(kd_context_options){sizeof(kd_context_options), "cpu"}, &context);
    *status++ = api->config_reload(context, NULL);
    *status++ = api->event_create(context, &event);
    *status++ = api->event_record(context, event, NULL);
    *status++ = api->rope(context, &rope, NULL);
    *status++ = api->norm(context, &norm, NULL);
    *status++ = api->elementwise(context, &copy, NULL);
    *status++ = api->explain(context, &explain);
    *status++ = api->event_elapsed(context, event, event, &seconds);
    *status = api->event_destroy(context, event);
    api->context_destroy(context);
    fegetenv(&after);
    fesetenv(FE_DFL_ENV);
    got->mode_kept = same_mode(&before, &after);
}

START_TEST(every_mode_gives_the_default_modes_bits) {
    static outcome usual, got;
    visit(change_nothing, &usual);
    visit(modes[_i], &got);
    for (int i = 0; i < COUNT(got.status); i++)
        ck_assert_int_eq(got.status[i], KD_OK);
    ck_assert(got.mode_kept);
    ck_assert(got.scaled[COLS - 1] > 6e-40f);
    ck_assert_mem_eq(got.turned, usual.turned, sizeof got.turned);
    ck_assert_mem_eq(got.normed, usual.normed, sizeof got.normed);
    ck_assert_mem_eq(got.scaled, usual.scaled, sizeof got.scaled);
    ck_assert_mem_eq(&got.choice, &usual.choice, sizeof got.choice);
}
END_TEST

Suite *kd_suite(void) {
    setenv("KERNDIAL_DEVICES", "cpu", 1);
    Suite *suite = suite_create("float mode");
    TCase *tests = tcase_create("modes");
    tcase_add_loop_test(tests, every_mode_gives_the_default_modes_bits, 0, COUNT(modes));
    suite_add_tcase(suite, tests);
    return suite;
}
