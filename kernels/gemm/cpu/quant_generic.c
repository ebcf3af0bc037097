/* gemm_quant in plain C, for any processor. A piece of a row of weights is decoded once for all rows of a. */
#include "formats/blocks.h"
#include "gemm/cpu/operands.h"

enum { HALF = KD_GROUP_WEIGHTS / 2 };

typedef struct state {
    kd_packed_row a[KD_TILED_ROWS];
    kd_sums_row sums[KD_TILED_ROWS + 1];
} state;

_Static_assert(sizeof(state) <= KD_GEMM_SCRATCH_BYTES, "the state must fit in scratch");

static float dot(const kd_packed_row *a, const kd_group *groups, int count) {
    float total = 0;
    for (int i = 0; i < count; i++) {
        for (int half = 0; half < 2; half++) {
            const int8_t *values = (const int8_t *)a->values + i * KD_GROUP_WEIGHTS + half * HALF;
            const int8_t *codes = (const int8_t *)groups[i].codes + half * HALF;
            int32_t products = 0, sum = 0;
            for (int k = 0; k < HALF; k++) {
                products += values[k] * codes[k];
                sum += values[k];
            }
            total += (float)products * a->scale[i] * groups[i].scale[half] +
                     (float)sum * a->scale[i] * groups[i].minimum[half];
        }
    }
    return total;
}

static void multiply_piece(const kd_gemm_task *task, int k, state *s) {
    const int count = kd_piece_blocks(task, k);
    for (int m = 0; m < task->rows; m++)
        kd_pack_values(task, KD_AS_I8, m, k, &s->a[m]);
    for (int n = 0; n < task->cols; n++) {
        const kd_planes row = kd_planes_of_row(task, n);
        kd_group groups[KD_PIECE_BLOCKS];
        for (int i = 0; i < count; i++) {
            const uint32_t number = k / KD_GROUP_WEIGHTS + i;
            groups[i] = kd_decode_group(KD_DECODER_any, task->work->format, &row,
                                        (kd_group_index){number, number % 8});
        }
        for (int m = 0; m < task->rows; m++)
            s->sums[m][n] = kd_bits_of(kd_float_of(s->sums[m][n]) + dot(&s->a[m], groups, count));
    }
}

static void multiply(const kd_gemm_task *task, void *scratch) {
    state *s = scratch;
    memset(s->sums, 0, task->rows * sizeof *s->sums);
    for (int k = 0; k < task->work->k; k += KD_PIECE)
        multiply_piece(task, k, s);
    kd_gemm_epilogue(task, s->sums);
}

const kd_gemm_kernel kd_gemm_quant_generic = {multiply};
