// The state of a running workgroup and its waves.
#ifndef SIM_WAVE_H
#define SIM_WAVE_H

#include "machine/dispatch.h"
#include "machine/instruction.h"
#include "machine/memory.h"

#include <setjmp.h>
#include <string.h>

enum {
    SIM_MAX_WAVES = 32,
    SIM_MAX_LDS = 163840,
    SIM_MAX_SCRATCH = 4096,
    SIM_QUEUE_DEPTH = 64,
    SIM_NO_LANE = -1
};

// Memory instructions take effect at once, but their results stay off limits until a wait retires them.
typedef enum sim_counter {
    SIM_GLOBAL_COUNTER,
    SIM_LDS_COUNTER,
    SIM_SCALAR_COUNTER,
    SIM_COUNTERS
} sim_counter;

typedef struct sim_queue {
    uint32_t issued;
    uint32_t retired;
    uint32_t loads; // outstanding entries that have a destination
    const sim_step *entries[SIM_QUEUE_DEPTH];
} sim_queue;

typedef struct sim_scoreboard {
    sim_register_set forbidden; // awaiting memory, or beyond the kernel's allocation
    uint8_t writes[SIM_REGISTER_BITS];
    uint8_t counter[SIM_REGISTER_BITS];
    sim_queue queues[SIM_COUNTERS];
} sim_scoreboard;

typedef struct sim_lds_request {
    uint64_t lanes;
    uint32_t bases[SIM_LANES];
} sim_lds_request;

typedef enum sim_wave_state { SIM_RUNNING, SIM_AT_BARRIER, SIM_ENDED } sim_wave_state;

struct sim_wave {
    _Alignas(64) uint32_t rows[SIM_ROWS * SIM_LANES];
    uint32_t sources[3][2 * SIM_LANES]; // scalar operands, spread over the lanes
    uint32_t result[2 * SIM_LANES];
    uint32_t carries[SIM_LANES];
    uint32_t s[SIM_SGPRS];
    uint32_t pc;
    uint32_t lanes;
    uint32_t generation;
    uint32_t index;
    uint64_t all_lanes;
    sim_wave_state state;
    sim_workgroup *group;
    sim_tally *tally; // NULL unless counting
    uint32_t last_site;
    sim_scoreboard scoreboard;
    bool has_uncounted_stores; // in flight on RDNA, which counts stores apart from the queues
    uint32_t lds_unfenced; // the first LDS request that was incomplete when the wave signalled its barrier
    sim_lds_request lds_requests[SIM_QUEUE_DEPTH];                   // in step with the LDS queue
    _Alignas(uint32_t) uint8_t scratch[SIM_LANES * SIM_MAX_SCRATCH]; // lane after lane
};

struct sim_workgroup {
    sim_wave waves[SIM_MAX_WAVES];
    _Alignas(64) uint8_t lds[SIM_MAX_LDS];
    // Since the last barrier, the rank of the first wave to access each byte, and any byte, in each way.
    uint8_t lds_marks[SIM_ACCESS_KINDS][SIM_MAX_LDS];
    uint8_t lds_first_mark[SIM_ACCESS_KINDS];
    uint32_t lds_bytes;
    sim_history history;
    uint32_t id[3];
    uint64_t steps_run;
    sim_run *run;
    jmp_buf escape;
};

static inline const sim_target *sim_target_of(const sim_wave *wave) {
    return wave->group->run->target;
}

static inline uint32_t *sim_row(sim_wave *wave, size_t reg) {
    return wave->rows + (reg * SIM_LANES);
}

static inline uint64_t sim_read_scalar(const sim_wave *wave, const sim_operand *operand) {
    if (operand->kind != SIM_SCALAR)
        return operand->value;
    if (operand->dwords == 1)
        return wave->s[operand->reg];
    uint64_t pair;
    memcpy(&pair, &wave->s[operand->reg], sizeof pair);
    return pair;
}

static inline void sim_write_scalar(sim_wave *wave, const sim_operand *operand, uint64_t value) {
    if (operand->dwords == 1)
        wave->s[operand->reg] = (uint32_t)value;
    else
        memcpy(&wave->s[operand->reg], &value, sizeof value);
}

static inline sim_operand sim_mask_register(unsigned reg, unsigned lanes) {
    return (sim_operand){
        .kind = SIM_SCALAR, .dwords = (uint8_t)(lanes / 32), .is_mask = true, .reg = (uint16_t)reg};
}

static inline uint64_t sim_read_mask(const sim_wave *wave, unsigned reg) {
    const sim_operand mask = sim_mask_register(reg, wave->lanes);
    return sim_read_scalar(wave, &mask);
}

static inline uint64_t sim_exec(const sim_wave *wave) {
    return sim_read_mask(wave, SIM_EXEC);
}

static inline unsigned sim_lowest_lane(uint64_t lanes) {
    return (unsigned)__builtin_ctzll(lanes);
}

#define SIM_FOR_LANES(lane, mask)                                                             \
    for (uint64_t lane = 0, rest_ = (mask); rest_ && ((lane) = sim_lowest_lane(rest_), true); \
         rest_ &= rest_ - 1)

// Runs until the wave ends or reaches a barrier.
void sim_wave_run(sim_wave *wave);

// Records a finding and abandons the launch. With SIM_NO_LANE, the first active lane is named.
__attribute__((format(printf, 4, 5))) _Noreturn void
sim_fault(sim_wave *wave, const sim_instruction *instruction, int lane, const char *format, ...);

static inline void sim_require_whole_wave(sim_wave *wave, const sim_step *step) {
    if (sim_exec(wave) != wave->all_lanes)
        sim_fault(wave, step->instruction, (int)sim_lowest_lane(~sim_exec(wave)),
                  "it needs every lane active");
}

// Enters a memory instruction in its counter's queue.
void sim_issue(sim_wave *wave, sim_counter counter, const sim_step *step);
void sim_wait(sim_wave *wave, sim_counter counter, uint32_t outstanding);
// Faults at the first of these instructions that touches a forbidden register.
void sim_check_registers(sim_wave *wave, const sim_instruction *instructions);

// Faults if an active lane of the wave's latest LDS request, which is yet to take effect, races with another
// wave, and marks its bytes.
void sim_lds_claim(sim_wave *wave);
// Claims again the requests that a wave leaving a barrier had not completed when it arrived.
void sim_lds_reclaim(sim_wave *wave);
void sim_lds_forget(sim_workgroup *group);

#endif
