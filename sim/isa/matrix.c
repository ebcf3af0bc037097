// The matrix instructions, D = A x B + C on a square tile, with the lane layouts of AMD's Matrix
// Instruction Calculator. The wave's lanes form groups of `size`. Lane n of a group holds row n of A and
// column n of B, C and D; the groups share out K, and take the rows of C and D in turns of `run`. An
// instruction of several blocks is so many products: each group holds the A and B of one, and their C and D
// follow one another.
#include "isa/numbers.h"
#include "isa/pairs.h"
#include "isa/vector.h"
#include "machine/wave.h"

enum { MAX_SIZE = 32, MAX_DWORDS = 16, SHAPE_SHIFT = 2 };

typedef enum element_type { I8, F16, BF16, F32 } element_type;

typedef struct matrix_shape {
    const char *name;
    unsigned generation;
    element_type type; // of A and B
    unsigned size;
    unsigned depth; // K
    unsigned run;
    uint16_t cycles;
    unsigned extra_blocks; // after the first
} matrix_shape;

// The calculator lacks gfx950's deeper instructions. Their results follow the same layout, and the order of
// K cannot matter while A and B share it.
static const matrix_shape shapes[] = {
    // gfx908 and gfx90a
    {"v_mfma_i32_16x16x16i8", 9, I8, 16, 16, 4, 32},
    {"v_mfma_i32_32x32x8i8", 9, I8, 32, 8, 4, 64},
    {"v_mfma_f32_16x16x4f32", 9, F32, 16, 4, 4, 32},
    {"v_mfma_f32_16x16x1f32", 9, F32, 16, 1, 4, 32, 3},
    {"v_mfma_f32_16x16x16f16", 9, F16, 16, 16, 4, 32},
    {"v_mfma_f32_32x32x8f16", 9, F16, 32, 8, 4, 64},
    {"v_mfma_f32_16x16x8bf16", 9, BF16, 16, 8, 4, 32},
    {"v_mfma_f32_32x32x4bf16", 9, BF16, 32, 4, 4, 64},
    {"v_mfma_f32_16x16x16bf16_1k", 9, BF16, 16, 16, 4, 32},
    {"v_mfma_f32_32x32x8bf16_1k", 9, BF16, 32, 8, 4, 64},
    // gfx942 and gfx950
    {"v_mfma_i32_16x16x32_i8", 9, I8, 16, 32, 4, 16},
    {"v_mfma_i32_32x32x16_i8", 9, I8, 32, 16, 4, 32},
    {"v_mfma_f32_16x16x4_f32", 9, F32, 16, 4, 4, 32},
    {"v_mfma_f32_16x16x1_4b_f32", 9, F32, 16, 1, 4, 32, 3},
    {"v_mfma_f32_16x16x16_f16", 9, F16, 16, 16, 4, 16},
    {"v_mfma_f32_32x32x8_f16", 9, F16, 32, 8, 4, 32},
    {"v_mfma_f32_16x16x16_bf16", 9, BF16, 16, 16, 4, 16},
    {"v_mfma_f32_32x32x8_bf16", 9, BF16, 32, 8, 4, 32},
    // gfx950
    {"v_mfma_i32_16x16x64_i8", 9, I8, 16, 64, 4, 16},
    {"v_mfma_i32_32x32x32_i8", 9, I8, 32, 32, 4, 32},
    {"v_mfma_f32_16x16x32_f16", 9, F16, 16, 32, 4, 16},
    {"v_mfma_f32_32x32x16_f16", 9, F16, 32, 16, 4, 32},
    {"v_mfma_f32_16x16x32_bf16", 9, BF16, 16, 32, 4, 16},
    {"v_mfma_f32_32x32x16_bf16", 9, BF16, 32, 16, 4, 32},
    // RDNA
    {"v_wmma_i32_16x16x16_iu8", 11, I8, 16, 16, 1, 32},
    {"v_wmma_f32_16x16x16_f16", 11, F16, 16, 16, 1, 32},
    {"v_wmma_f32_16x16x16_bf16", 11, BF16, 16, 16, 1, 32},
    {"v_wmma_i32_16x16x16_iu8", 12, I8, 16, 16, 8, 8},
    {"v_wmma_f32_16x16x16_f16", 12, F16, 16, 16, 8, 16},
    {"v_wmma_f32_16x16x16_bf16", 12, BF16, 16, 16, 8, 16},
};

// [2 * dword of K + 0 or 1][row of A, or column of B]: two elements, widened to 16 bits.
typedef uint32_t widened[2 * MAX_DWORDS][MAX_SIZE];

// The lanes that hold this dword of K.
static const uint32_t *lanes_of(sim_wave *wave, const sim_operand *operand, size_t dword, size_t size) {
    return sim_row(wave, operand->reg + (dword % operand->dwords)) + (dword / operand->dwords * size);
}

static void widen(sim_wave *wave, const sim_operand *operand, const matrix_shape *shape, bool is_signed,
                  widened to) {
    for (size_t dword = 0; dword < shape->depth / 4; dword++) {
        const uint32_t *from = lanes_of(wave, operand, dword, shape->size);
        for (size_t n = 0; n < shape->size; n += OCTET) {
            *(octet *)&to[2 * dword][n] = even_bytes(*(const octet *)(from + n), is_signed);
            *(octet *)&to[(2 * dword) + 1][n] = odd_bytes(*(const octet *)(from + n), is_signed);
        }
    }
}

// Sixteen lanes' low or high halves, as f32.
static void widen_halves(uint32_t *restrict to, const uint32_t *restrict from, element_type type,
                         unsigned shift, bool flushes) {
    const uint32_t exponent = type == F16 ? 0x7c00 : 0x7f80;
    const uint32_t subnormal_bits = flushes ? 0x8000 : 0xffff;
    for (size_t n = 0; n < 16; n++) {
        const uint32_t half = from[n] >> shift;
        const uint32_t kept = half & (half & exponent ? 0xffff : subnormal_bits);
        to[n] = f32_bits(type == F16 ? as_f16(kept) : as_bf16(kept));
    }
}

// For floats it is [block][k][row or column], as f32.
static void widen_floats(sim_wave *wave, const sim_operand *operand, const matrix_shape *shape, widened to) {
    const bool flushes = wave->group->run->target->flushes_products;
    for (size_t k = 0; k < (size_t)shape->depth * (1 + shape->extra_blocks); k++) {
        const uint32_t *from = lanes_of(wave, operand, shape->type == F32 ? k : k / 2, shape->size);
        if (shape->type == F32)
            memcpy(to[k], from, shape->size * sizeof *from);
        else
            for (size_t n = 0; n < shape->size; n += 16)
                widen_halves(&to[k][n], from + n, shape->type, k % 2 * 16, flushes);
    }
}

// On gfx11 one group holds all of K, and the other must repeat it.
static void check_repeated(sim_wave *wave, const sim_step *step, const sim_operand *operand, unsigned size) {
    for (size_t i = 0; i < operand->dwords; i++) {
        const uint32_t *row = sim_row(wave, operand->reg + i);
        for (unsigned lane = size; lane < wave->lanes; lane++)
            if (row[lane] != row[lane - size])
                sim_fault(wave, step->instruction, (int)lane, "v%zu does not repeat lane %u",
                          operand->reg + i, lane - size);
    }
}

// Sixteen lanes of one register of D.
static void accumulate(uint32_t *to, const uint32_t *from, widened a, size_t row, widened b, size_t column,
                       size_t depth) {
    octet left = *(const octet *)from;
    octet right = *(const octet *)(from + OCTET);
    for (size_t pair = 0; pair < depth / 2; pair++) {
        const octet spread = (octet){0} + a[pair][row];
        left += multiply_pairs(spread, *(const octet *)&b[pair][column]);
        right += multiply_pairs(spread, *(const octet *)&b[pair][column + OCTET]);
    }
    *(octet *)to = left;
    *(octet *)(to + OCTET) = right;
}

static void accumulate_floats(uint32_t *to, const uint32_t *from, widened a, size_t row, widened b,
                              size_t column, size_t depth) {
    float sums[16];
    memcpy(sums, from, sizeof sums);
    for (size_t k = 0; k < depth; k++) {
        // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): it takes the depth for 0 while widening only
        const float spread = as_f32(a[k][row]);
        for (size_t lane = 0; lane < 16; lane++)
            sums[lane] = fmaf(spread, as_f32(b[k][column + lane]), sums[lane]);
    }
    memcpy(to, sums, sizeof sums);
}

static void multiply(sim_wave *wave, const sim_step *step) {
    const matrix_shape *shape = &shapes[step->k >> SHAPE_SHIFT];
    if (!sim_exec(wave))
        return;
    sim_require_whole_wave(wave, step);
    for (size_t i = 0; shape->generation == 11 && i < 2; i++)
        check_repeated(wave, step, &step->src[i], shape->size);
    widened a;
    widened b;
    if (shape->type != I8) {
        widen_floats(wave, &step->src[0], shape, a);
        widen_floats(wave, &step->src[1], shape, b);
    } else {
        widen(wave, &step->src[0], shape, step->k & 1, a);
        widen(wave, &step->src[1], shape, step->k & 2, b);
    }

    const size_t groups = wave->lanes / shape->size;
    const size_t block_dwords = step->dst.dwords / (1 + shape->extra_blocks);
    const uint32_t *c = sim_operand_rows(wave, &step->src[2], 2);
    const size_t c_stride = step->src[2].kind == SIM_VECTOR ? SIM_LANES : 0;
    // D may overlap C, so the registers go in the order that reads each before it is written.
    const bool backwards = step->src[2].reg < step->dst.reg;
    for (size_t turn = 0; turn < step->dst.dwords; turn++) {
        const size_t reg = backwards ? step->dst.dwords - 1 - turn : turn;
        const size_t first_k = reg / block_dwords * shape->depth;
        const size_t first_row = (reg % block_dwords / shape->run * shape->run * groups) + (reg % shape->run);
        for (size_t group = 0, lane = 0; group < groups; group++)
            for (size_t column = 0; column < shape->size; column += 16, lane += 16)
                (shape->type == I8 ? accumulate : accumulate_floats)(
                    sim_row(wave, step->dst.reg + reg) + lane, c + (reg * c_stride) + lane, a + first_k,
                    first_row + (group * shape->run), b + first_k, column, shape->depth);
    }
}

bool sim_decode_matrix(sim_decoder *decoder, sim_syntax *syntax) {
    for (uint32_t i = 0; i < SIM_COUNT_OF(shapes); i++) {
        if (shapes[i].generation != decoder->target->generation || strcmp(shapes[i].name, syntax->name) != 0)
            continue;
        const bool is_integer = shapes[i].type == I8;
        const uint32_t signs = is_integer && sim_is_rdna(decoder->target)
                                   ? sim_take_list(syntax, "neg_lo", 1, 0, NULL)
                                   : BOTH_SIGNED;
        const sim_term *terms = syntax->terms;
        sim_emit(decoder,
                 (sim_step){.run = multiply,
                            .k = i << SHAPE_SHIFT | (signs & BOTH_SIGNED),
                            .dst = terms[0].operand,
                            .src = {terms[1].operand, terms[2].operand,
                                    sim_source(decoder, &terms[3], is_integer ? SIM_I32 : SIM_F32)}});
        decoder->instruction->class = KDSIM_MATRIX;
        decoder->instruction->cycles = shapes[i].cycles;
        return true;
    }
    return false;
}
