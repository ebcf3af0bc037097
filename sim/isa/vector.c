// Decodes vector ALU instructions. Modifiers become steps of their own, made of ordinary rows, so a row
// only ever sees whole operands.
#include "isa/vector.h"

#include "machine/wave.h"

#include <stdio.h>

// Bits [first, first + width) of a register.
typedef struct part {
    unsigned first;
    unsigned width;
} part;

static const part whole = {0, 32};
static const part low_half = {0, 16};
static const part high_half = {16, 16};

typedef enum surround { PAD, SIGN_EXTEND, PRESERVE } surround;

typedef struct source {
    sim_operand operand;
    sim_type type;
    part part;
    bool sign_extend;
    bool widen; // from f16
    bool absolute;
    bool negate;
} source;

typedef struct operation {
    const sim_vector_row *row;
    uint32_t k;
    bool clamp;
    sim_operand dst;
    part dst_part;
    surround dst_surround;
    sim_operand carry;
    sim_operand enabled; // by DPP
    source src[3];
} operation;

static const sim_vector_row *find_row(const char *name) {
    const sim_vector_row *const tables[] = {sim_integer_rows, sim_float_rows};
    for (size_t i = 0; i < SIM_COUNT_OF(tables); i++)
        for (const sim_vector_row *row = tables[i]; row->name; row++)
            if (sim_starts_with(row->name, name) && !row->name[strlen(name)])
                return row;
    return NULL;
}

static const sim_operand absent;

static void emit_row(sim_decoder *decoder, const char *name, sim_operand dst, sim_operand a, sim_operand b,
                     sim_operand c) {
    sim_emit_lanes(decoder, (sim_step){.lanes = find_row(name)->lanes, .dst = dst, .src = {a, b, c}});
}

static sim_operand compute(sim_decoder *decoder, const char *name, sim_operand a, sim_operand b,
                           sim_operand c) {
    const sim_operand result = sim_temporary(decoder, sim_type_bits(find_row(name)->dst) == 64 ? 2 : 1);
    emit_row(decoder, name, result, a, b, c);
    return result;
}

static sim_operand apply_signs(sim_decoder *decoder, const source *from, sim_operand value) {
    const unsigned bits = sim_type_bits(from->type);
    const uint32_t sign = bits == 16 ? 0x8000 : 0x80000000;
    if (from->absolute)
        value = compute(decoder, bits == 64 ? "absolute64" : "v_and_b32", value, sim_constant(~sign), absent);
    if (from->negate)
        value = compute(decoder, bits == 64 ? "negate64" : "v_xor_b32", value, sim_constant(sign), absent);
    return value;
}

static sim_operand read_source(sim_decoder *decoder, const source *from) {
    sim_operand value = from->operand;
    if (from->part.first || from->part.width < (from->widen || sim_type_bits(from->type) == 16 ? 16 : 32))
        value = compute(decoder, from->sign_extend ? "v_bfe_i32" : "v_bfe_u32", value,
                        sim_constant(from->part.first), sim_constant(from->part.width));
    if (from->widen)
        value = compute(decoder, "v_cvt_f32_f16", value, absent, absent);
    return apply_signs(decoder, from, value);
}

static sim_operand place_result(sim_decoder *decoder, const operation *op, sim_operand value) {
    const part to = op->dst_part;
    if (op->dst_surround != PRESERVE)
        value = compute(decoder, op->dst_surround == PAD ? "v_bfe_u32" : "v_bfe_i32", value, sim_constant(0),
                        sim_constant(to.width));
    if (to.first)
        value = compute(decoder, "v_lshlrev_b32", sim_constant(to.first), value, absent);
    if (op->dst_surround == PRESERVE)
        value =
            compute(decoder, "v_bfi_b32", sim_constant(((1U << to.width) - 1) << to.first), value, op->dst);
    return value;
}

static const char *clamp_row(sim_type type) {
    switch (type) {
    case SIM_F16: return "clamp_f16";
    case SIM_F32: return "clamp_f32";
    case SIM_F64: return "clamp_f64";
    default: return NULL;
    }
}

static void emit_operation(sim_decoder *decoder, const operation *op) {
    sim_step step = {.lanes = op->row->lanes, .k = op->k, .dst = op->dst, .carry = op->carry};
    for (size_t i = 0; i < 3 && op->src[i].type != SIM_NONE; i++)
        step.src[i] = read_source(decoder, &op->src[i]);
    const bool is_partial = op->dst_part.width < 32;
    const bool is_selective = op->enabled.kind != SIM_ABSENT;
    if (is_selective && (op->dst.kind != SIM_VECTOR || op->dst.dwords > 1 || op->row->has_carry))
        sim_refuse(decoder, "DPP that disables lanes is not simulated for ", op->row->name);
    if (!op->clamp && !is_partial && !is_selective) {
        sim_emit_lanes(decoder, step);
        return;
    }
    sim_operand value = step.dst = sim_temporary(decoder, op->dst.dwords);
    sim_emit_lanes(decoder, step);
    if (op->clamp)
        value = compute(decoder, clamp_row(op->row->dst), value, absent, absent);
    if (is_partial)
        value = place_result(decoder, op, value);
    if (is_selective)
        emit_row(decoder, "v_cndmask_b32", op->dst, op->dst, value, op->enabled);
    else
        emit_row(decoder, op->dst.dwords == 2 ? "v_mov_b64" : "v_mov_b32", op->dst, value, absent, absent);
}

static bool overlap(const sim_operand *a, const sim_operand *b) {
    return a->kind == b->kind && a->reg < b->reg + b->dwords && b->reg < a->reg + a->dwords;
}

// Both read their sources before either writes.
static void emit_together(sim_decoder *decoder, operation first, const operation *second) {
    const sim_operand dst = first.dst;
    bool clobbers = false;
    for (size_t i = 0; i < 3; i++)
        clobbers |= overlap(&dst, &second->src[i].operand);
    if (clobbers)
        first.dst = sim_temporary(decoder, 1);
    emit_operation(decoder, &first);
    emit_operation(decoder, second);
    if (clobbers)
        emit_row(decoder, "v_mov_b32", dst, first.dst, absent, absent);
}

static bool choose_row(sim_syntax *syntax, operation *op) {
    *op = (operation){.k = sim_take_condition(syntax), .dst_part = whole};
    op->row = find_row(syntax->name);
    if (!op->row)
        return false;
    char clamped[SIM_NAME_BYTES + sizeof "_clamp"];
    (void)snprintf(clamped, sizeof clamped, "%s_clamp", syntax->name);
    if (clamp_row(op->row->dst))
        op->clamp = sim_take(syntax, "clamp");
    else if (find_row(clamped) && sim_take(syntax, "clamp"))
        op->row = find_row(clamped);
    if (strstr(syntax->name, "bitop3"))
        op->k = (uint32_t)sim_take_number(syntax, "bitop3", 0);
    if (strstr(syntax->name, "_iu"))
        op->k = sim_take_list(syntax, "neg_lo", 1, 0, NULL);
    return true;
}

// `implied` is the destination of an instruction that names none. Bit n of `halves` makes source n an f16.
static void bind(sim_decoder *decoder, const sim_syntax *syntax, operation *op, sim_operand implied,
                 uint32_t halves) {
    const sim_term *term = syntax->terms;
    const sim_term vcc = {.operand = sim_mask_register(SIM_VCC, decoder->target->wave_size)};
    op->dst = implied.kind == SIM_ABSENT ? sim_destination(decoder, term++, op->row->dst) : implied;
    if (op->row->has_carry)
        op->carry = sim_destination(decoder, term++, SIM_MASK);
    for (size_t i = 0; i < 3 && op->row->src[i] != SIM_NONE; i++) {
        const sim_type type = op->row->src[i];
        const sim_term *omitted = type == SIM_MASK ? &vcc : &syntax->terms[0];
        const sim_term *given = term < syntax->terms + syntax->count ? term++ : omitted;
        op->src[i] = (source){.operand = sim_source(decoder, given, halves >> i & 1 ? SIM_F16 : type),
                              .type = type,
                              .part = given->high ? high_half : whole,
                              .sign_extend = given->sign_extend,
                              .widen = halves >> i & 1,
                              .absolute = given->absolute,
                              .negate = given->negate};
    }
}

static void take_sdwa_part(sim_syntax *syntax, const char *name, part *chosen) {
    const char *value = sim_take(syntax, name);
    if (value && *value != 'D') {
        chosen->width = *value == 'W' ? 16 : 8;
        chosen->first = chosen->width * (unsigned)(value[strlen(value) - 1] - '0');
    }
}

static void take_sdwa(sim_syntax *syntax, operation *op) {
    take_sdwa_part(syntax, "src0_sel", &op->src[0].part);
    take_sdwa_part(syntax, "src1_sel", &op->src[1].part);
    const char *unused = sim_take(syntax, "dst_unused");
    if (!unused)
        return;
    // These say what becomes of the whole register, also on gfx10, whose other 16-bit results keep a half.
    op->dst_part = whole;
    take_sdwa_part(syntax, "dst_sel", &op->dst_part);
    op->dst_surround = strcmp(unused, "UNUSED_PAD") == 0    ? PAD
                       : strcmp(unused, "UNUSED_SEXT") == 0 ? SIGN_EXTEND
                                                            : PRESERVE;
}

// op_sel has a bit for each source and then one for the destination, but the mixed forms name their half.
static void take_halves(sim_decoder *decoder, sim_syntax *syntax, operation *op, bool is_mixed) {
    unsigned length;
    const uint32_t selected = sim_take_list(syntax, "op_sel", 1, 0, &length);
    const unsigned sources = is_mixed || !length ? length : length - 1;
    for (size_t i = 0; i < sources && i < 3; i++) {
        if (!(selected >> i & 1) || (is_mixed && !op->src[i].widen))
            continue;
        if (!op->src[i].widen && sim_type_bits(op->src[i].type) != 16)
            sim_refuse(decoder, "op_sel on a 32-bit source of ", op->row->name);
        op->src[i].part = high_half;
    }
    const bool keeps_other_half = sim_is_rdna(decoder->target) || !syntax->clears_high_half;
    if (sim_type_bits(op->row->dst) == 16 && op->dst.kind == SIM_VECTOR && keeps_other_half) {
        const bool is_high = syntax->terms[0].high || selected >> sources || strstr(syntax->name, "mixhi");
        op->dst_part = is_high ? high_half : low_half;
        op->dst_surround = PRESERVE;
    }
}

static sim_operand dword_of(sim_operand pair, unsigned index) {
    if (pair.kind == SIM_CONSTANT)
        return sim_constant(index ? 0 : pair.value);
    pair.reg = (uint16_t)(pair.reg + index);
    pair.dwords = 1;
    return pair;
}

// The operation on one half of a packed instruction: 16-bit halves of registers, or halves of register pairs.
static operation packed_half(const operation *op, unsigned half, uint32_t selected, uint32_t negated) {
    operation result = *op;
    const bool is_wide = op->dst.dwords == 2;
    for (size_t i = 0; i < 3 && op->src[i].type != SIM_NONE; i++) {
        result.src[i].negate = negated >> i & 1;
        if (is_wide)
            result.src[i].operand = dword_of(op->src[i].operand, selected >> i & 1);
        else
            result.src[i].part = selected >> i & 1 ? high_half : low_half;
    }
    if (is_wide)
        result.dst = dword_of(op->dst, half);
    return result;
}

static void emit_packed(sim_decoder *decoder, sim_syntax *syntax, const operation *op) {
    const uint32_t low_selected = sim_take_list(syntax, "op_sel", 1, 0, NULL);
    const uint32_t high_selected = sim_take_list(syntax, "op_sel_hi", 1, UINT32_MAX, NULL);
    operation low = packed_half(op, 0, low_selected, sim_take_list(syntax, "neg_lo", 1, 0, NULL));
    operation high = packed_half(op, 1, high_selected, sim_take_list(syntax, "neg_hi", 1, 0, NULL));
    if (strcmp(op->row->name, "v_mov_b32") == 0)
        high.src[0].operand =
            dword_of(sim_source(decoder, &syntax->terms[2], SIM_U32), low_selected >> 1 & 1);
    if (op->dst.dwords == 2) {
        emit_together(decoder, low, &high);
        return;
    }
    low.dst = sim_temporary(decoder, 1);
    high.dst = sim_temporary(decoder, 1);
    emit_operation(decoder, &low);
    emit_operation(decoder, &high);
    emit_row(decoder, "v_pack_b32_f16", op->dst, low.dst, high.dst, absent);
}

static void emit_swap(sim_decoder *decoder, operation *op) {
    operation back = *op;
    back.dst = op->src[0].operand;
    back.src[0].operand = op->dst;
    emit_together(decoder, *op, &back);
}

static bool is_dot(const operation *op) {
    return strncmp(op->row->name, "v_dot", strlen("v_dot")) == 0;
}

// Transcendentals and 32-bit integer multiplies.
static bool is_quarter_rate(const char *name) {
    static const char *const prefixes[] = {"v_exp_",    "v_log_",     "v_rcp_",    "v_rsq_",
                                           "v_sqrt_",   "v_sin_",     "v_cos_",    "v_mul_lo_u32",
                                           "v_mul_hi_", "v_mad_u64_", "v_mad_i64_"};
    for (size_t i = 0; i < SIM_COUNT_OF(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return !strstr(name, "24");
    return false;
}

// gfx12's scalar floating-point instructions, and its v_s_ forms, are vector rows with scalar operands.
static bool rename_scalar(sim_syntax *syntax) {
    sim_rename(syntax, "v_s_", "v_");
    const bool is_scalar_float =
        syntax->name[0] == 's' && (strstr(syntax->name, "_f32") || strstr(syntax->name, "_f16"));
    if (is_scalar_float)
        syntax->name[0] = 'v';
    return is_scalar_float;
}

bool sim_decode_vector(sim_decoder *decoder, sim_syntax *syntax) {
    const bool is_salu = rename_scalar(syntax);
    const bool is_packed = sim_rename(syntax, "v_pk_", "v_");
    const bool is_swap = sim_rename(syntax, "v_swap_b32", "v_mov_b32");
    const bool is_mixed = strstr(syntax->name, "_mix");
    sim_operand implied = absent;
    if (sim_is_rdna(decoder->target) && sim_rename(syntax, "v_cmpx_", "v_cmp_"))
        implied = sim_mask_register(SIM_EXEC, decoder->target->wave_size);
    operation op;
    if (!choose_row(syntax, &op))
        return false;
    if (is_salu && op.row->dst == SIM_MASK)
        implied = (sim_operand){.kind = SIM_SCALAR, .dwords = 1, .reg = SIM_SCC};
    bind(decoder, syntax, &op, implied, is_mixed ? sim_take_list(syntax, "op_sel_hi", 1, 0, NULL) : 0);

    if (is_packed) {
        emit_packed(decoder, syntax, &op);
    } else if (is_swap) {
        emit_swap(decoder, &op);
    } else {
        take_halves(decoder, syntax, &op, is_mixed);
        take_sdwa(syntax, &op);
        sim_decode_dpp(decoder, syntax, &op.src[0].operand, &op.enabled);
        emit_operation(decoder, &op);
    }
    decoder->instruction->class = KDSIM_SALU;
    if (!is_salu)
        sim_charge_valu(decoder, is_quarter_rate(op.row->name) ? 4 : 1);
    decoder->instruction->dots = is_dot(&op);
    return true;
}

bool sim_decode_dual(sim_decoder *decoder, sim_syntax *x, sim_syntax *y) {
    operation first;
    operation second;
    if (!choose_row(x, &first) || !choose_row(y, &second))
        return false;
    bind(decoder, x, &first, absent, 0);
    bind(decoder, y, &second, absent, 0);
    emit_together(decoder, first, &second);
    sim_charge_valu(decoder, 1);
    decoder->instruction->operations = 2;
    decoder->instruction->dots = (uint8_t)(is_dot(&first) + is_dot(&second));
    return true;
}
