// Branches, waits, barriers, and instructions that change nothing that is simulated.
#include "isa/decode.h"
#include "machine/wave.h"

// Hazard padding, scheduling hints, and the cache control that does not acquire.
static const char *const hints[] = {
    "s_nop",
    "v_nop",
    "s_sleep",
    "s_setprio",
    "s_clause",
    "s_delay_alu",
    "s_waitcnt_depctr",
    "s_wait_alu",
    "s_inst_prefetch",
    "s_set_inst_prefetch_distance",
    "s_wait_expcnt",
    "s_wait_samplecnt",
    "s_wait_bvhcnt",
    "s_dcache_inv",
    "s_dcache_wb",
    "buffer_wbl2",
    "buffer_invl2",
    "global_wb",
};

enum { NO_WAIT = 0xff, STORES_SHIFT = 8 * SIM_COUNTERS };

#define BRANCH(name, taken)                                        \
    static void name(sim_wave *wave, const sim_step *step) {       \
        if (taken)                                                 \
            wave->pc += 4 * (uint32_t)(int16_t)step->src[0].value; \
    }
BRANCH(branch, true)
BRANCH(branch_scc0, !wave->s[SIM_SCC])
BRANCH(branch_scc1, wave->s[SIM_SCC])
BRANCH(branch_vccz, !sim_read_mask(wave, SIM_VCC))
BRANCH(branch_vccnz, sim_read_mask(wave, SIM_VCC))
BRANCH(branch_execz, !sim_exec(wave))
BRANCH(branch_execnz, sim_exec(wave))

static void get_pc(sim_wave *wave, const sim_step *step) {
    sim_write_scalar(wave, &step->src[0], sim_segment_address(SIM_IMAGE_SEGMENT) + wave->pc);
}

static void jump(sim_wave *wave, const sim_step *step, uint64_t address) {
    const uint64_t pc = address - sim_segment_address(SIM_IMAGE_SEGMENT);
    if (pc > UINT32_MAX || pc % 4)
        sim_fault(wave, step->instruction, SIM_NO_LANE, "jump outside the code");
    wave->pc = (uint32_t)pc;
}

static void set_pc(sim_wave *wave, const sim_step *step) {
    jump(wave, step, sim_read_scalar(wave, &step->src[0]));
}

static void swap_pc(sim_wave *wave, const sim_step *step) {
    const uint64_t address = sim_read_scalar(wave, &step->src[1]);
    get_pc(wave, step);
    jump(wave, step, address);
}

static void end_program(sim_wave *wave, const sim_step *step) {
    (void)step;
    wave->state = SIM_ENDED;
}

static void trap(sim_wave *wave, const sim_step *step) {
    sim_fault(wave, step->instruction, SIM_NO_LANE, "trap");
}

static void barrier_signal(sim_wave *wave, const sim_step *step) {
    (void)step;
    wave->lds_unfenced = wave->scoreboard.queues[SIM_LDS_COUNTER].retired;
}

static void barrier_wait(sim_wave *wave, const sim_step *step) {
    (void)step;
    wave->state = SIM_AT_BARRIER;
}

static void barrier(sim_wave *wave, const sim_step *step) {
    barrier_signal(wave, step);
    barrier_wait(wave, step);
}

static void invalidate(sim_wave *wave, const sim_step *step) {
    (void)step;
    sim_note_invalidation(wave);
}

static const struct {
    const char *name;
    sim_step_fn run;
} flows[] = {
    {"s_branch", branch},
    {"s_cbranch_scc0", branch_scc0},
    {"s_cbranch_scc1", branch_scc1},
    {"s_cbranch_vccz", branch_vccz},
    {"s_cbranch_vccnz", branch_vccnz},
    {"s_cbranch_execz", branch_execz},
    {"s_cbranch_execnz", branch_execnz},
    {"s_getpc_b64", get_pc},
    {"s_setpc_b64", set_pc},
    {"s_swappc_b64", swap_pc},
    {"s_endpgm", end_program},
    {"s_trap", trap},
    {"s_code_end", trap},
    {"s_barrier", barrier},
    {"s_barrier_signal", barrier_signal},
    {"s_barrier_wait", barrier_wait},
    {"buffer_wbinvl1", invalidate},
    {"buffer_wbinvl1_vol", invalidate},
    {"buffer_inv", invalidate},
    {"buffer_gl0_inv", invalidate},
    {"buffer_gl1_inv", invalidate},
    {"global_inv", invalidate},
    {"global_wbinv", invalidate},
};

// k holds a byte for each counter, and one for RDNA's stores. Scalar loads return in any order, so only a
// wait for all proves one done.
static void wait(sim_wave *wave, const sim_step *step) {
    for (sim_counter counter = 0; counter < SIM_COUNTERS; counter++) {
        const uint32_t outstanding = step->k >> (8 * counter) & NO_WAIT;
        if (outstanding != NO_WAIT && (counter != SIM_SCALAR_COUNTER || outstanding == 0))
            sim_wait(wave, counter, outstanding);
    }
    if (step->k >> STORES_SHIFT == 0)
        wave->has_uncounted_stores = false;
}

static bool decode_wait(sim_decoder *decoder, sim_syntax *syntax) {
    const uint32_t immediate = (uint32_t)syntax->terms[0].operand.value;
    uint32_t global = NO_WAIT;
    uint32_t lds = NO_WAIT;
    uint32_t scalar = NO_WAIT;
    uint32_t stores = NO_WAIT;
    if (strcmp(syntax->name, "s_waitcnt") == 0) {
        global = (uint32_t)sim_take_number(syntax, "vmcnt", NO_WAIT);
        lds = scalar = (uint32_t)sim_take_number(syntax, "lgkmcnt", NO_WAIT);
        sim_take(syntax, "expcnt");
    } else if (strcmp(syntax->name, "s_wait_loadcnt") == 0) {
        global = immediate & 63;
    } else if (strcmp(syntax->name, "s_wait_kmcnt") == 0) {
        scalar = immediate & 31;
    } else if (strcmp(syntax->name, "s_wait_dscnt") == 0) {
        lds = immediate & 63;
    } else if (strcmp(syntax->name, "s_waitcnt_vscnt") == 0) {
        stores = (uint32_t)syntax->terms[1].operand.value & 63;
    } else if (strcmp(syntax->name, "s_wait_storecnt") == 0) {
        stores = immediate & 63;
    } else if (strcmp(syntax->name, "s_wait_storecnt_dscnt") == 0) {
        stores = immediate >> 8 & 63;
        lds = immediate & 63;
    } else if (strcmp(syntax->name, "s_wait_loadcnt_dscnt") == 0) {
        global = immediate >> 8 & 63;
        lds = immediate & 63;
    } else {
        return false;
    }
    sim_emit(decoder,
             (sim_step){.run = wait, .k = global | lds << 8 | scalar << 16 | stores << STORES_SHIFT});
    return true;
}

static bool decode_flow(sim_decoder *decoder, sim_syntax *syntax) {
    for (size_t i = 0; i < SIM_COUNT_OF(flows); i++) {
        if (strcmp(syntax->name, flows[i].name) != 0)
            continue;
        sim_step step = {.run = flows[i].run, .src = {syntax->terms[0].operand, syntax->terms[1].operand}};
        if (strstr(syntax->name, "_vcc"))
            step.src[2] = sim_mask_register(SIM_VCC, decoder->target->wave_size);
        if (step.run == invalidate)
            memset((void *)syntax->modifiers, 0, sizeof syntax->modifiers);
        sim_emit(decoder, step);
        return true;
    }
    return false;
}

static bool is_hint(sim_syntax *syntax) {
    for (size_t i = 0; i < SIM_COUNT_OF(hints); i++)
        if (strcmp(syntax->name, hints[i]) == 0)
            return true;
    const char *message = sim_take(syntax, "sendmsg");
    return message && strcmp(message, "MSG_DEALLOC_VGPRS)") == 0;
}

bool sim_decode_control(sim_decoder *decoder, sim_syntax *syntax) {
    if (is_hint(syntax))
        memset((void *)syntax->modifiers, 0, sizeof syntax->modifiers);
    else if (decode_wait(decoder, syntax) || decode_flow(decoder, syntax))
        decoder->instruction->ends_block = true;
    else
        return false;
    decoder->instruction->class = KDSIM_CONTROL;
    return true;
}
