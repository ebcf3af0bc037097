/* norm. The mean is taken out before squaring, so a large one does not cancel the variance. */
#include "norm/formula.h"
#include "norm/variants.h"
#include "rows/gpu/layer_codes.h"
#include "rows/gpu/sum.h"

KD_INLINE float centered_squares(const kd_chunk *chunk, float mean, float *values) {
    float squares[KD_MAX_VALUES];
    KD_EACH (i, kd_values_of(chunk->form)) {
        values[i] = i / chunk->form.width < chunk->live ? values[i] - mean : 0;
        squares[i] = values[i] * values[i];
    }
    return kd_sum_of(squares, kd_values_of(chunk->form));
}

KD_INLINE float team_mean(kd_line *line, float own) {
    return kd_team_sum(&line->team, own) / (float)line->space->cols.count;
}

KD_INLINE void fetch_weights(const kd_chunk *chunk, uint32_t *words) {
    if (chunk->space->operand[KD_LAYER_OTHER].data)
        kd_fetch(chunk, KD_LAYER_OTHER, 0, words);
}

KD_INLINE void write_results(const kd_norm_work *work, const kd_chunk *chunk, float factor,
                             const uint32_t *weight_words, float *centered) {
    int count = kd_values_of(chunk->form), width = chunk->form.width;
    KD_EACH (i, count)
        centered[i] *= factor;
    if (work->space.operand[KD_LAYER_OTHER].data) {
        float weights[KD_MAX_VALUES];
        kd_unpack(chunk, KD_LAYER_OTHER, weight_words, weights);
        KD_EACH (i, count)
            centered[i] *= weights[i];
    }
    if (work->bias.view.data) {
        KD_EACH (i, count) {
            int64_t col = chunk->col + (i / width << chunk->step_log2) + i % width;
            if (i / width < chunk->live)
                centered[i] += kd_load(work->bias.view, col * work->bias.stride);
        }
    }
    kd_write(chunk, KD_LAYER_Y, centered);
    kd_write_blocks(chunk, work->q_scale, centered);
}

KD_INLINE void norm_in_registers(const kd_norm_work *work, kd_line *line) {
    kd_chunk chunk = kd_only_chunk(line), edge = kd_only_edge(line);
    uint32_t x_words[KD_MAX_VALUES], weight_words[KD_MAX_VALUES], edge_weight;
    float x[KD_MAX_VALUES] = {0}, x_edge = 0, mean = 0;
    kd_fetch(&chunk, KD_LAYER_X, 0, x_words);
    fetch_weights(&chunk, weight_words);
    if (edge.live)
        kd_read(&edge, KD_LAYER_X, 0, &x_edge);
    kd_unpack(&chunk, KD_LAYER_X, x_words, x);

    if (work->kind == KD_NORM_LAYER)
        mean = team_mean(line, kd_sum_of(x, kd_values_of(chunk.form)) + x_edge);
    float squares = centered_squares(&chunk, mean, x) + centered_squares(&edge, mean, &x_edge);
    float factor = kd_norm_factor(team_mean(line, squares), work->eps);

    write_results(work, &chunk, factor, weight_words, x);
    if (edge.live) {
        fetch_weights(&edge, &edge_weight);
        write_results(work, &edge, factor, &edge_weight, &x_edge);
    }
}

/* Of x, or of its squared distances from `center`. */
KD_INLINE float mean_of_line(kd_line *line, bool squared, float center) {
    kd_sum sum = {0};
    KD_SWEEP(line, chunk, {
        float x[KD_MAX_VALUES] = {0};
        kd_read(&chunk, KD_LAYER_X, 0, x);
        kd_sum_add(&sum,
                   squared ? centered_squares(&chunk, center, x) : kd_sum_of(x, kd_values_of(chunk.form)));
    });
    return team_mean(line, sum.total);
}

KD_INLINE void norm_in_passes(const kd_norm_work *work, kd_line *line) {
    float mean = work->kind == KD_NORM_LAYER ? mean_of_line(line, false, 0) : 0;
    float factor = kd_norm_factor(mean_of_line(line, true, mean), work->eps);
    KD_SWEEP(line, chunk, {
        uint32_t weight_words[KD_MAX_VALUES] = {0};
        float x[KD_MAX_VALUES] = {0};
        fetch_weights(&chunk, weight_words);
        kd_read(&chunk, KD_LAYER_X, 0, x);
        centered_squares(&chunk, mean, x);
        write_results(work, &chunk, factor, weight_words, x);
    });
}

KD_INLINE void norm(const kd_norm_call *call, kd_form form) {
    kd_line line = kd_line_open(&call->work.space, &call->plan, form);
    if (form.schedule == KD_RESIDENT)
        norm_in_registers(&call->work, &line);
    else
        norm_in_passes(&call->work, &line);
}

#define DEFINE(name, schedule, values, registers, summary) \
    KD_LINE_KERNELS(norm, kd_norm_call, name, schedule, values, registers)
KD_NORM_VARIANTS(DEFINE)
KD_LINE_KERNELS(norm, kd_norm_call, strided, KD_STRIDED, 2, 64)
