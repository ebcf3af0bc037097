#include "isa/hazards.h"

#include <stdlib.h>
#include <string.h>

enum {
    VALU = 1 << 0, // but not a matrix instruction
    MATRIX = 1 << 1,
    GLOBAL = 1 << 2,
    LDS = 1 << 3,
    DOT = 1 << 4,
    TRANSCENDENTAL = 1 << 5,
    DPP = 1 << 6,
    MOVES_RESULT = 1 << 7, // to other bits than the lowest
    READS_LANE = 1 << 8,
    SELECTS_LANE = 1 << 9,
    SWAPS_LANES = 1 << 10,
    DIVIDES = 1 << 11,
    WIDE_STORE = 1 << 12,
    BRANCHES = 1 << 13,
    NEVER_CONTINUES = 1 << 14,
};

enum { A, B, C, DATA = 2 };
enum { CDNA1 = 1, CDNA2, CDNA3, CDNA4 };
enum { LONGEST_WAIT = 20 };

static uint32_t traits_in_text(const char *text) {
    static const struct {
        const char *prefix;
        uint32_t traits;
    } marks[] = {
        {"v_dot", DOT},
        {"v_exp_", TRANSCENDENTAL},
        {"v_log_", TRANSCENDENTAL},
        {"v_rcp_", TRANSCENDENTAL},
        {"v_rsq_", TRANSCENDENTAL},
        {"v_sqrt_", TRANSCENDENTAL},
        {"v_sin_", TRANSCENDENTAL},
        {"v_cos_", TRANSCENDENTAL},
        {"v_readlane_", READS_LANE | SELECTS_LANE},
        {"v_readfirstlane_", READS_LANE},
        {"v_writelane_", SELECTS_LANE},
        {"v_permlane", SWAPS_LANES},
        {"v_div_fmas_", DIVIDES},
        {"s_cbranch_", BRANCHES},
        {"s_branch ", BRANCHES | NEVER_CONTINUES},
        {"s_setpc_", NEVER_CONTINUES},
        {"s_swappc_", NEVER_CONTINUES},
        {"s_endpgm", NEVER_CONTINUES},
    };
    uint32_t traits = strstr(text, "_dpp ") ? DPP : 0;
    if (strstr(text, "dst_sel:") && !strstr(text, "dst_sel:DWORD"))
        traits |= MOVES_RESULT;
    for (size_t i = 0; i < SIM_COUNT_OF(marks); i++)
        traits |= sim_starts_with(text, marks[i].prefix) ? marks[i].traits : 0;
    return traits;
}

static bool has_carry_out(const char *name) {
    return strstr(name, "_co_") || strstr(name, "v_div_scale_") || strstr(name, "v_mad_u64_") ||
           strstr(name, "v_mad_i64_");
}

// A carry-in or a selecting mask is forwarded, and so no source here. An omitted accumulator is the result.
static void bind_alu(const sim_syntax *syntax, sim_usage *usage) {
    const unsigned results = has_carry_out(syntax->name) ? 2 : 1;
    const bool has_mask = strstr(syntax->name, "v_cndmask_") || strstr(syntax->name, "_co_");
    const unsigned most_sources = has_mask ? 2 : 3;
    for (unsigned i = 0; i < results; i++)
        usage->results[i] = syntax->terms[i].operand;
    for (unsigned i = 0; i < most_sources && results + i < syntax->count; i++)
        usage->sources[i] = syntax->terms[results + i].operand;
    if (syntax->count == 3 && (usage->traits & DOT || strstr(syntax->name, "v_fma_")))
        usage->sources[C] = usage->results[0];
}

static void bind_memory(const sim_step *step, sim_usage *usage) {
    usage->results[0] = step->dst;
    memcpy(usage->sources, step->src, sizeof step->src);
    usage->sources[SIM_COUNT_OF(step->src)] = step->carry;
    if (usage->traits & GLOBAL && step->src[DATA].dwords > 2 && step->carry.kind != SIM_SCALAR)
        usage->traits |= WIDE_STORE;
}

sim_usage sim_usage_of(const sim_instruction *instruction, const sim_step *steps) {
    static const uint32_t units[KDSIM_CLASSES] = {[KDSIM_VALU] = VALU,
                                                  [KDSIM_MATRIX] = MATRIX,
                                                  [KDSIM_GLOBAL_LOAD] = GLOBAL,
                                                  [KDSIM_GLOBAL_STORE] = GLOBAL,
                                                  [KDSIM_LDS] = LDS};
    sim_usage usage = {.pc = instruction->pc, .wait_states = 1, .passes = instruction->cycles / 4};
    if (instruction->problem[0])
        return usage;
    char text[sizeof instruction->text];
    sim_syntax syntax;
    sim_parse(&syntax, memcpy(text, instruction->text, sizeof text));
    memcpy(usage.name, syntax.name, sizeof usage.name);
    usage.traits = units[instruction->class] | traits_in_text(instruction->text);
    const uint64_t immediate = syntax.terms[0].operand.value;
    if (usage.traits & (VALU | MATRIX))
        bind_alu(&syntax, &usage);
    else if (usage.traits & (GLOBAL | LDS))
        bind_memory(steps, &usage);
    else if (usage.traits & BRANCHES)
        usage.branch_target = usage.pc + instruction->bytes + (4 * (uint32_t)(int16_t)immediate);
    else if (strcmp(usage.name, "s_nop") == 0)
        usage.wait_states += immediate % 16;
    return usage;
}

static bool overlap(const sim_operand *a, const sim_operand *b) {
    return a->kind == b->kind && (a->kind == SIM_VECTOR || a->kind == SIM_SCALAR) &&
           a->reg < b->reg + b->dwords && b->reg < a->reg + a->dwords;
}

static bool writes(const sim_usage *usage, const sim_operand *operand) {
    return overlap(&usage->results[0], operand) || overlap(&usage->results[1], operand);
}

static bool writes_scalar(const sim_usage *usage, uint16_t reg) {
    return writes(usage, &(sim_operand){.kind = SIM_SCALAR, .dwords = 2, .reg = reg});
}

// Whether `second` reads a result of `first` that is in this kind of register.
static bool feeds(const sim_usage *first, const sim_usage *second, sim_operand_kind kind) {
    for (size_t i = 0; i < SIM_COUNT_OF(second->sources); i++)
        if (second->sources[i].kind == kind && writes(first, &second->sources[i]))
            return true;
    return false;
}

static bool feeds_factor(const sim_usage *first, const sim_usage *second) {
    return writes(first, &second->sources[A]) || writes(first, &second->sources[B]);
}

// The rule that asks most of a pair of instructions.
typedef struct verdict {
    const char *rule;
    unsigned wait_states;
} verdict;

static void demand(verdict *strictest, bool applies, unsigned wait_states, const char *rule) {
    if (applies && wait_states > strictest->wait_states)
        *strictest = (verdict){rule, wait_states};
}

static void judge_after_valu(unsigned cdna, const sim_usage *first, const sim_usage *second, verdict *v) {
    const uint32_t next = second->traits;
    const bool feeds_vector = feeds(first, second, SIM_VECTOR);
    const bool feeds_scalar = feeds(first, second, SIM_SCALAR);
    const bool writes_exec = writes_scalar(first, SIM_EXEC);
    demand(v, next & GLOBAL && feeds_scalar, 5, "a scalar result in an address");
    demand(v, next & SELECTS_LANE && writes(first, &second->sources[B]), 4,
           "a scalar result that selects a lane");
    demand(v, next & DIVIDES && writes_scalar(first, SIM_VCC), 4, "vcc before v_div_fmas");
    demand(v, next & DPP && feeds_vector, 2, "a result read with DPP");
    demand(v, next & DPP && writes_exec, 5, "exec before DPP");

    const bool is_ordinary = !(first->traits & DOT) && (cdna >= CDNA2 || first->results[0].reg < SIM_AGPR0);
    demand(v, next & MATRIX && feeds_vector && is_ordinary, 2, "a result in a matrix operand");
    demand(v, next & MATRIX && writes_exec, 4, "exec before a matrix instruction");

    if (cdna >= CDNA2 && first->traits & DOT && next & (VALU | GLOBAL | LDS)) {
        const bool is_same = strcmp(first->name, second->name) == 0;
        demand(v, is_same ? feeds_factor(first, second) : feeds_vector, 3, "a dot product's result read");
        demand(v, !is_same && writes(second, &first->results[0]), 3, "a dot product's result overwritten");
    }
    if (cdna >= CDNA3 && next & VALU) {
        demand(v, feeds_scalar, 2, "a scalar result in vector arithmetic");
        demand(v, next & (READS_LANE | SELECTS_LANE) && writes_exec, 4, "exec before one lane's access");
        demand(v, next & READS_LANE && feeds_vector, 1, "a result read from one lane");
        demand(v, first->traits & MOVES_RESULT && feeds_vector, 1, "a result in part of a register");
        demand(v, first->traits & ~next & TRANSCENDENTAL && feeds_vector, 1, "a transcendental's result");
        demand(v, next & SWAPS_LANES && (feeds_vector || writes(first, &second->results[0])), 2,
               "a result swapped between lanes");
    }
}

static void judge_after_mfma(unsigned cdna, const sim_usage *first, const sim_usage *second, verdict *v) {
    const unsigned passes = first->passes;
    // From CDNA3 on, f32 products run in another unit than the rest.
    const bool is_plain =
        cdna >= CDNA3 && (strstr(first->name, "x4_f32") || strstr(first->name, "x1_4b_f32"));
    const unsigned latency = cdna == CDNA1 || is_plain ? passes + 2 : passes + 3 + (cdna == CDNA4);
    const sim_operand *result = &first->results[0];
    if (second->traits & MATRIX) {
        const sim_operand *c = &second->sources[C];
        demand(v, feeds_factor(first, second), cdna == CDNA1 ? 4 : latency, "a matrix result in a factor");
        demand(v, overlap(result, c) && (c->reg != result->reg || c->dwords != result->dwords) && !is_plain,
               cdna == CDNA1 ? 2 : passes + cdna - CDNA2, "a matrix result in part of an accumulator");
    } else if (second->traits & (VALU | GLOBAL | LDS)) {
        demand(v, feeds(first, second, SIM_VECTOR), latency, "a matrix result read");
        demand(v, writes(second, result), cdna == CDNA1 ? passes - 1 : latency,
               "a matrix result overwritten");
        demand(v, writes(second, &first->sources[C]) && !is_plain, cdna == CDNA1 ? passes - 3 : passes - 1,
               "a matrix accumulator overwritten");
    }
}

static verdict judge(const sim_target *target, const sim_usage *first, const sim_usage *second) {
    verdict v = {0};
    if (sim_is_rdna(target))
        demand(&v, first->traits & second->traits & MATRIX && feeds_factor(first, second), 1,
               "a matrix result in a factor");
    else if (first->traits & VALU)
        judge_after_valu(target->cdna, first, second, &v);
    else if (first->traits & MATRIX)
        judge_after_mfma(target->cdna, first, second, &v);
    else
        demand(&v,
               first->traits & WIDE_STORE && second->traits & VALU && writes(second, &first->sources[DATA]),
               target->cdna >= CDNA3 ? 2 : 1, "a wide store's data overwritten");
    return v;
}

static int compare_pc(const void *pc, const void *usage) {
    const uint32_t a = *(const uint32_t *)pc;
    const uint32_t b = ((const sim_usage *)usage)->pc;
    return (a > b) - (a < b);
}

typedef struct search {
    const sim_target *target;
    const sim_usage *code;
    size_t count;
    const sim_usage *first;
    unsigned reach; // in wait states
} search;

// NOLINTNEXTLINE(misc-no-recursion): each call is a wait state further
static bool follow(const search *s, const sim_usage *next, unsigned waited, sim_hazard *hazard) {
    for (; next && next < s->code + s->count && waited < s->reach; next++) {
        const verdict v = judge(s->target, s->first, next);
        if (waited < v.wait_states) {
            *hazard = (sim_hazard){v.rule, next, v.wait_states, waited};
            return true;
        }
        waited += next->wait_states;
        if (next->traits & BRANCHES &&
            follow(s, bsearch(&next->branch_target, s->code, s->count, sizeof *next, compare_pc), waited,
                   hazard))
            return true;
        if (next->traits & NEVER_CONTINUES)
            break;
    }
    return false;
}

bool sim_find_hazard(const sim_target *target, const sim_usage *code, size_t count, size_t first,
                     sim_hazard *hazard) {
    const search s = {target, code, count, &code[first], code[first].traits & MATRIX ? LONGEST_WAIT : 5};
    return code[first].traits & (VALU | MATRIX | WIDE_STORE) && follow(&s, s.first + 1, 0, hazard);
}
