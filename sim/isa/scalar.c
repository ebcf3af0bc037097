#include "isa/decode.h"
#include "isa/numbers.h"
#include "machine/wave.h"

#include <stdlib.h>

#define C_NONE uint32_t
#define C_U16 uint16_t
#define C_I16 int16_t
#define C_U32 uint32_t
#define C_I32 int32_t
#define C_U64 uint64_t
#define C_I64 int64_t

#define OP(name, D, A, B, result, new_scc)                           \
    static void name(sim_wave *wave, const sim_step *step) {         \
        const C_##A a = (C_##A)sim_read_scalar(wave, &step->src[0]); \
        const C_##B b = (C_##B)sim_read_scalar(wave, &step->src[1]); \
        const uint32_t scc = wave->s[SIM_SCC];                       \
        const uint32_t k = step->k;                                  \
        const C_##D d = (C_##D)(result);                             \
        (void)b, (void)scc, (void)k;                                 \
        if (SIM_##D != SIM_NONE)                                     \
            sim_write_scalar(wave, &step->dst, (uint64_t)d);         \
        wave->s[SIM_SCC] = (uint32_t)(new_scc);                      \
    }
#include "isa/scalar.def"
#undef OP

typedef struct scalar_row {
    const char *name;
    sim_step_fn run;
    sim_type dst;
    sim_type src[2];
} scalar_row;

static const scalar_row rows[] = {
#define OP(name, D, A, B, result, new_scc) {#name, name, SIM_##D, {SIM_##A, SIM_##B}},
#include "isa/scalar.def"
#undef OP
};

// s_and_saveexec is s_and with exec as its second source and its result. The old exec is saved.
static void emit_saveexec(sim_decoder *decoder, sim_step step) {
    const sim_operand saved = step.dst;
    const sim_operand exec = {.kind = SIM_SCALAR, .dwords = saved.dwords, .reg = SIM_EXEC};
    const sim_operand spare = {.kind = SIM_SCALAR, .dwords = saved.dwords, .reg = SIM_SINK};
    sim_emit(decoder, (sim_step){.run = s_mov_b64, .dst = spare, .src = {exec}});
    step.dst = step.src[1] = exec;
    sim_emit(decoder, step);
    sim_emit(decoder, (sim_step){.run = s_mov_b64, .dst = saved, .src = {spare}});
}

bool sim_decode_scalar(sim_decoder *decoder, sim_syntax *syntax) {
    const bool saves_exec = sim_rename(syntax, "_saveexec", "");
    const uint32_t outcomes = sim_take_condition(syntax);
    const scalar_row *row = rows;
    while (strcmp(row->name, syntax->name) != 0)
        if (++row == rows + SIM_COUNT_OF(rows))
            return false;

    sim_step step = {.run = row->run, .k = outcomes};
    unsigned next = 0;
    if (row->dst != SIM_NONE)
        step.dst = sim_destination(decoder, &syntax->terms[next++], row->dst);
    for (size_t i = 0; i < 2 && row->src[i] != SIM_NONE; i++)
        step.src[i] =
            next < syntax->count ? sim_source(decoder, &syntax->terms[next++], row->src[i]) : step.dst;
    if (saves_exec)
        emit_saveexec(decoder, step);
    else
        sim_emit(decoder, step);
    decoder->instruction->class = KDSIM_SALU;
    return true;
}
