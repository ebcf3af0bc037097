// Vector ALU instructions and modifiers that move values between lanes.
#include "isa/vector.h"
#include "machine/wave.h"

enum { ROW = 16, NO_SOURCE = -1 };

// Bits of k, in the order of permlane's op_sel.
enum { FETCH_INACTIVE = 1, ZERO_IF_UNBOUND = 2, OTHER_ROW = 4 };

static void read_lane(sim_wave *wave, const sim_step *step) {
    const uint64_t lane = sim_read_scalar(wave, &step->src[1]) % wave->lanes;
    sim_write_scalar(wave, &step->dst, sim_operand_rows(wave, &step->src[0], 0)[lane]);
}

static void read_first_lane(sim_wave *wave, const sim_step *step) {
    const unsigned lane = sim_exec(wave) ? sim_lowest_lane(sim_exec(wave)) : 0;
    sim_write_scalar(wave, &step->dst, sim_operand_rows(wave, &step->src[0], 0)[lane]);
}

static void write_lane(sim_wave *wave, const sim_step *step) {
    const uint64_t lane = sim_read_scalar(wave, &step->src[1]) % wave->lanes;
    sim_row(wave, step->dst.reg)[lane] = (uint32_t)sim_read_scalar(wave, &step->src[0]);
}

static void permute_rows(sim_wave *wave, const sim_step *step) {
    const uint64_t selectors =
        (uint32_t)sim_read_scalar(wave, &step->src[1]) | sim_read_scalar(wave, &step->src[2]) << 32;
    const uint64_t readable = step->k & FETCH_INACTIVE ? wave->all_lanes : sim_exec(wave);
    const uint32_t *from = sim_row(wave, step->src[0].reg);
    const uint32_t *old = sim_row(wave, step->dst.reg);
    for (unsigned lane = 0; lane < wave->lanes; lane++) {
        const unsigned row = (lane / ROW) ^ ((step->k & OTHER_ROW) != 0);
        const unsigned source = (row * ROW) + (selectors >> (lane % ROW * 4) & 15);
        const uint32_t unbound = step->k & ZERO_IF_UNBOUND ? 0 : old[lane];
        wave->result[lane] = readable >> source & 1 ? from[source] : unbound;
    }
    sim_write_active(wave, &step->dst, wave->result);
}

// Swaps the destination's odd groups of k lanes with the source's even ones.
static void swap_groups(sim_wave *wave, const sim_step *step) {
    sim_require_whole_wave(wave, step);
    uint32_t *odd = sim_row(wave, step->dst.reg);
    uint32_t *even = sim_row(wave, step->src[0].reg);
    for (unsigned lane = 0; lane < wave->lanes; lane++) {
        if (lane & step->k) {
            const uint32_t kept = odd[lane];
            odd[lane] = even[lane - step->k];
            even[lane - step->k] = kept;
        }
    }
}

bool sim_decode_cross_lane(sim_decoder *decoder, sim_syntax *syntax) {
    static const struct {
        const char *name;
        sim_step_fn run;
        uint32_t k;
    } rows[] = {
        {"v_readlane_b32", read_lane, 0},
        {"v_readfirstlane_b32", read_first_lane, 0},
        {"v_writelane_b32", write_lane, 0},
        {"v_permlane16_b32", permute_rows, 0},
        {"v_permlanex16_b32", permute_rows, OTHER_ROW},
        {"v_permlane16_swap_b32", swap_groups, 16},
        {"v_permlane32_swap_b32", swap_groups, 32},
    };
    for (size_t i = 0; i < SIM_COUNT_OF(rows); i++) {
        if (strcmp(rows[i].name, syntax->name) != 0)
            continue;
        sim_step step = {
            .run = rows[i].run, .k = rows[i].k, .dst = sim_destination(decoder, syntax->terms, SIM_U32)};
        for (size_t term = 1; term < syntax->count && term <= SIM_COUNT_OF(step.src); term++)
            step.src[term - 1] = sim_source(decoder, &syntax->terms[term], SIM_U32);
        if (step.run == permute_rows)
            step.k |= sim_take_list(syntax, "op_sel", 1, 0, NULL) & (FETCH_INACTIVE | ZERO_IF_UNBOUND);
        sim_emit(decoder, step);
        sim_charge_valu(decoder, 1);
        return true;
    }
    return false;
}

// Writes the permuted source, and in the next row which lanes may write their result. src[1] holds the
// lanes that the row and bank masks allow. An inactive source lane counts as missing.
static void run_dpp(sim_wave *wave, const sim_step *step) {
    const uint64_t readable = step->k & FETCH_INACTIVE ? wave->all_lanes : sim_exec(wave);
    const uint64_t allowed = step->src[1].value;
    const bool always_bound = step->k & ZERO_IF_UNBOUND;
    const int8_t *sources = step->instruction->source_lane;
    const uint32_t *from = sim_row(wave, step->src[0].reg);
    uint32_t *to = sim_row(wave, step->dst.reg);
    SIM_EVERY_LANE(lane, wave) {
        const unsigned source = (unsigned)sources[lane] % SIM_LANES;
        const uint32_t bound = (sources[lane] >= 0) & (uint32_t)(readable >> source);
        to[lane] = from[source] & -bound;
        to[lane + SIM_LANES] = (bound | always_bound) & (uint32_t)(allowed >> lane);
    }
}

static int within(int position, int size, int first) {
    return position >= 0 && position < size ? first + position : NO_SOURCE;
}

// DPP(control, bits in each entry of its list or 0, the source of `lane` given the control's value n)
#define DPP_CONTROLS(DPP)                                      \
    DPP(quad_perm, 2, (lane & ~3) + (n >> (lane % 4 * 2) & 3)) \
    DPP(dpp8, 3, (lane & ~7) + (n >> (lane % 8 * 3) & 7))      \
    DPP(row_shl, 0, within((lane % ROW) + n, ROW, row))        \
    DPP(row_shr, 0, within((lane % ROW) - n, ROW, row))        \
    DPP(row_ror, 0, row + ((lane + ROW - n) % ROW))            \
    DPP(row_mirror, 0, lane ^ 15)                              \
    DPP(row_half_mirror, 0, lane ^ 7)                          \
    DPP(row_share, 0, row + n)                                 \
    DPP(row_newbcast, 0, row + n)                              \
    DPP(row_xmask, 0, lane ^ n)                                \
    DPP(row_bcast, 0, within((lane & ~n) - 1, SIM_LANES, 0))   \
    DPP(wave_shl, 0, within(lane + 1, SIM_LANES, 0))           \
    DPP(wave_shr, 0, within(lane - 1, SIM_LANES, 0))           \
    DPP(wave_rol, 0, (lane + 1) % SIM_LANES)                   \
    DPP(wave_ror, 0, (lane + SIM_LANES - 1) % SIM_LANES)

#define DEFINE(control, bits, source)     \
    static int control(int lane, int n) { \
        const int row = lane / ROW * ROW; \
        (void)row, (void)n;               \
        return source;                    \
    }
DPP_CONTROLS(DEFINE)

typedef struct dpp_control {
    const char *name;
    unsigned list_bits;
    int (*source)(int lane, int n);
} dpp_control;

static const dpp_control *take_control(sim_syntax *syntax, int8_t *sources) {
#define LIST(control, bits, source) {#control, bits, control},
    static const dpp_control controls[] = {DPP_CONTROLS(LIST)};
    for (const dpp_control *control = controls; control < controls + SIM_COUNT_OF(controls); control++) {
        const int n = control->list_bits
                          ? (int)sim_take_list(syntax, control->name, control->list_bits, UINT32_MAX, NULL)
                          : (int)sim_take_number(syntax, control->name, -1);
        if (n < 0)
            continue;
        for (int lane = 0; lane < SIM_LANES; lane++)
            sources[lane] = (int8_t)control->source(lane, n);
        return control;
    }
    return NULL;
}

void sim_decode_dpp(sim_decoder *decoder, sim_syntax *syntax, sim_operand *source, sim_operand *enabled) {
    const dpp_control *control = take_control(syntax, decoder->instruction->source_lane);
    if (!control)
        return;
    if (source->dwords != 1)
        sim_refuse(decoder, "64-bit DPP is not simulated", "");
    const long rows = sim_take_number(syntax, "row_mask", 15);
    const long banks = sim_take_number(syntax, "bank_mask", 15);
    uint64_t allowed = 0;
    for (unsigned lane = 0; lane < SIM_LANES; lane++)
        allowed |= (uint64_t)(rows >> (lane / ROW) & banks >> (lane / 4 % 4) & 1) << lane;
    // Older assemblers spell the set bit bound_ctrl:0.
    const bool always_bound = sim_take(syntax, "bound_ctrl") || control->source == dpp8;
    const uint32_t k =
        (sim_take_number(syntax, "fi", 0) ? FETCH_INACTIVE : 0) | (always_bound ? ZERO_IF_UNBOUND : 0);
    const sim_operand pair = sim_temporary(decoder, 2);
    sim_emit(decoder,
             (sim_step){.run = run_dpp, .k = k, .dst = pair, .src = {*source, sim_constant(allowed)}});
    *source = (sim_operand){.kind = SIM_VECTOR, .dwords = 1, .reg = pair.reg};
    if (!always_bound || allowed != UINT64_MAX)
        *enabled = (sim_operand){.kind = SIM_VECTOR, .dwords = 1, .reg = (uint16_t)(pair.reg + 1)};
}
