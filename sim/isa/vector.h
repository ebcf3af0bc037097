// The vector ALU's rows, and the steps that run them.
#ifndef SIM_VECTOR_H
#define SIM_VECTOR_H

#include "isa/decode.h"

typedef struct sim_vector_row {
    const char *name;
    sim_lanes_fn lanes;
    sim_type dst;
    sim_type src[3];
    bool has_carry;
} sim_vector_row;

// Each ends with a row without a name.
extern const sim_vector_row sim_integer_rows[];
extern const sim_vector_row sim_float_rows[];

// Emits a step that runs step.lanes. It writes a register's active lanes, and all of a temporary's.
// A scalar destination that is no mask gets lane 0.
void sim_emit_lanes(sim_decoder *decoder, sim_step step);

// An operand's rows. A scalar is spread over the wave's spare rows number `slot`.
const uint32_t *sim_operand_rows(sim_wave *wave, const sim_operand *operand, unsigned slot);
// Copies the active lanes of `rows` to a vector register.
void sim_write_active(sim_wave *wave, const sim_operand *dst, const uint32_t *rows);

// Lanes are independent even where a result replaces a source, and come in multiples of 32.
#ifdef __clang__
#define SIM_INDEPENDENT _Pragma("clang loop vectorize(assume_safety) interleave(disable)")
#else
#define SIM_INDEPENDENT _Pragma("GCC ivdep")
#endif
#define SIM_EVERY_LANE(i, wave)                             \
    const size_t i##_end = (wave)->lanes / 32 * (size_t)32; \
    SIM_INDEPENDENT for (size_t i = 0; (i) < i##_end; (i)++)

#endif
