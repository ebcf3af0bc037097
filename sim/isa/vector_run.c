// Runs a row of the vector tables: gathers its sources, and writes its results under the exec mask.
#include "isa/vector.h"
#include "machine/wave.h"

enum { HALF_WAVE = 32 };

#define FOUR_BITS(n) 1U << (n), 2U << (n), 4U << (n), 8U << (n)
static const uint32_t lane_bits[HALF_WAVE] = {FOUR_BITS(0),  FOUR_BITS(4),  FOUR_BITS(8),  FOUR_BITS(12),
                                              FOUR_BITS(16), FOUR_BITS(20), FOUR_BITS(24), FOUR_BITS(28)};

static void spread(uint32_t *row, uint32_t value) {
    for (size_t i = 0; i < SIM_LANES; i++)
        row[i] = value;
}

static void spread_mask(uint32_t *row, uint64_t mask, size_t lanes) {
    for (size_t first = 0; first < lanes; first += HALF_WAVE)
        for (size_t i = 0; i < HALF_WAVE; i++)
            row[first + i] = ((uint32_t)(mask >> first) & lane_bits[i]) != 0;
}

static uint64_t gather_mask(const uint32_t *row, size_t lanes) {
    uint64_t mask = 0;
    for (size_t first = 0; first < lanes; first += HALF_WAVE) {
        uint32_t half = 0;
#pragma GCC unroll 1
        for (size_t i = 0; i < HALF_WAVE; i++)
            half |= lane_bits[i] & -row[first + i];
        mask |= (uint64_t)half << first;
    }
    return mask;
}

static void blend(uint32_t *restrict to, const uint32_t *restrict from, uint64_t mask, size_t lanes) {
    for (size_t first = 0; first < lanes; first += HALF_WAVE) {
        for (size_t i = 0; i < HALF_WAVE; i++) {
            const uint32_t taken = -(uint32_t)(((uint32_t)(mask >> first) & lane_bits[i]) != 0);
            to[first + i] = (from[first + i] & taken) | (to[first + i] & ~taken);
        }
    }
}

static inline const uint32_t *operand_rows(sim_wave *wave, const sim_operand *operand, unsigned slot) {
    if (operand->kind <= SIM_VECTOR)
        return sim_row(wave, operand->reg);
    const uint64_t value = sim_read_scalar(wave, operand);
    uint32_t *rows = wave->sources[slot];
    if (operand->is_mask) {
        spread_mask(rows, value, wave->lanes);
        return rows;
    }
    spread(rows, (uint32_t)value);
    if (operand->dwords == 2)
        spread(rows + SIM_LANES, (uint32_t)(value >> 32));
    return rows;
}

const uint32_t *sim_operand_rows(sim_wave *wave, const sim_operand *operand, unsigned slot) {
    return operand_rows(wave, operand, slot);
}

void sim_write_active(sim_wave *wave, const sim_operand *dst, const uint32_t *rows) {
    for (size_t i = 0; i < dst->dwords; i++)
        blend(sim_row(wave, dst->reg + i), rows + (i * SIM_LANES), sim_exec(wave), wave->lanes);
}

static void run_any(sim_wave *wave, const sim_step *step) {
    const sim_operand *dst = &step->dst;
    const uint64_t exec = sim_exec(wave);
    const bool in_place = dst->kind == SIM_VECTOR && (exec == wave->all_lanes || dst->reg >= SIM_TEMP0);
    step->lanes(wave, in_place ? sim_row(wave, dst->reg) : wave->result, operand_rows(wave, &step->src[0], 0),
                operand_rows(wave, &step->src[1], 1), operand_rows(wave, &step->src[2], 2), step->k);
    if (dst->kind == SIM_SCALAR)
        sim_write_scalar(wave, dst,
                         dst->is_mask ? gather_mask(wave->result, wave->lanes) & exec : wave->result[0]);
    else if (!in_place)
        sim_write_active(wave, dst, wave->result);
    if (step->carry.kind != SIM_ABSENT)
        sim_write_scalar(wave, &step->carry, gather_mask(wave->carries, wave->lanes) & exec);
}

static void run_registers(sim_wave *wave, const sim_step *step) {
    if (sim_exec(wave) != wave->all_lanes) {
        run_any(wave, step);
        return;
    }
    step->lanes(wave, sim_row(wave, step->dst.reg), sim_row(wave, step->src[0].reg),
                sim_row(wave, step->src[1].reg), sim_row(wave, step->src[2].reg), step->k);
}

void sim_emit_lanes(sim_decoder *decoder, sim_step step) {
    if (step.carry.reg == SIM_SINK)
        step.carry = (sim_operand){0};
    bool only_registers = step.dst.kind == SIM_VECTOR && step.carry.kind == SIM_ABSENT;
    for (size_t i = 0; i < SIM_COUNT_OF(step.src); i++)
        only_registers &= step.src[i].kind <= SIM_VECTOR;
    step.run = only_registers ? run_registers : run_any;
    sim_emit(decoder, step);
}
