#include "lower/families.h"
#include "releases.h"
#include "views.h"

#include <ggml-impl.h>

/* Where ggml keeps each op's options in op_params. */
enum { SNAPSHOTS = 0, GLA_SCALE = 0 };

enum { SEQUENCES, TOKENS, HEADS }; /* the first axes of v */

/* A tensor without gaps in another shape, from its element `first` on. */
static kd_tensor dense_part(const struct ggml_tensor *tensor, int64_t first, int rank, const int64_t *shape) {
    kd_tensor whole = view_of(tensor);
    char *data = whole.data ? (char *)whole.data + first * (int64_t)ggml_element_size(tensor) : NULL;
    return kd_dense(data, whole.dtype, rank, shape);
}

/* ggml gives each channel's state and tokens as one row. */
bool lower_ssm_conv(gg_program *program, const struct ggml_tensor *node) {
    const struct ggml_tensor *input = node->src[0], *weight = node->src[1];
    const int64_t kept = weight->ne[0] - 1;
    gg_causal_conv_step *conv = &program_append(program, STEP_CAUSAL_CONV)->causal_conv;
    const kd_tensor rows = view_trailing(view_of(input), 3);
    conv->state = view_slice(rows, 2, 0, kept);
    conv->x = view_swapped(view_slice(rows, 2, kept, input->ne[0] - kept), 1, 2);
    conv->y = view_trailing(view_of(node), 3);
    conv->weight = view_trailing(view_of(weight), 2);
    return true;
}

/* The node's result is y and then the new states, the latest first. ggml leaves out those that would be from
 * before the first token. */
static gg_recurrence_step *append_recurrence(gg_program *program, const struct ggml_tensor *node, kd_tensor q,
                                             kd_tensor k, kd_tensor v, int64_t snapshots) {
    gg_recurrence_step *step = &program_append(program, STEP_RECURRENCE)->recurrence;
    const int64_t states[] = {MAX(MIN(snapshots, v.shape[TOKENS]), 1), v.shape[SEQUENCES], v.shape[HEADS],
                              v.shape[LAST_AXIS], k.shape[LAST_AXIS]};
    step->q = q;
    step->k = k;
    step->v = v;
    step->y = dense_part(node, 0, v.rank, v.shape);
    step->new_state = dense_part(node, view_elements(&v), 5, states);
    step->scale = 1;
    return step;
}

bool lower_gated_delta_net(gg_program *program, const struct ggml_tensor *node) {
    enum { Q, K, V, GATE, BETA, STATE };
    if (!GGML_IS_AT_LEAST(0, 27)) /* the state had another shape */
        return false;
    gg_recurrence_step *step =
        append_recurrence(program, node, view_of(node->src[Q]), view_of(node->src[K]), view_of(node->src[V]),
                          ggml_get_op_params_i32(node, SNAPSHOTS));
    step->gate = view_of(node->src[GATE]);
    step->beta = view_of(node->src[BETA]);
    step->beta = kd_dense(step->beta.data, step->beta.dtype, 3, step->beta.shape);
    step->state = view_of(node->src[STATE]);
    step->scale = 1 / sqrtf((float)node->src[V]->ne[0]);
    step->tiled_heads = true;
    return true;
}

bool lower_ssm_scan(gg_program *program, const struct ggml_tensor *node) {
    enum { STATE, X, DT, A, B, C, IDS };
    gg_recurrence_step *step =
        append_recurrence(program, node, view_of(node->src[C]), view_of(node->src[B]), view_of(node->src[X]),
                          ggml_get_op_params_i32(node, SNAPSHOTS));
    step->gate = view_of(node->src[A]);
    step->dt = view_trailing(view_of(node->src[DT]), 3);
    step->state = view_of(node->src[STATE]);
    step->slots = view_trailing(view_of(node->src[IDS]), 1);
    return true;
}

/* ---- RWKV and gated linear attention, whose tensors hold the tokens of all sequences on one axis ---- */

static kd_tensor by_sequence(const struct ggml_tensor *tensor, const struct ggml_tensor *state) {
    const int64_t sequences = state->ne[1];
    const int64_t shape[] = {sequences, tensor->ne[2] / MAX(sequences, 1), tensor->ne[1], tensor->ne[0]};
    return dense_part(tensor, 0, 4, shape);
}

/* The arguments say which of the node's sources is which. */
static gg_recurrence_step *append_linear(gg_program *program, const struct ggml_tensor *node, int q, int k,
                                         int v, int gate, int state) {
    const struct ggml_tensor *states = node->src[state];
    gg_recurrence_step *step =
        append_recurrence(program, node, by_sequence(node->src[q], states), by_sequence(node->src[k], states),
                          by_sequence(node->src[v], states), 1);
    step->gate = by_sequence(node->src[gate], states);
    step->linear_gate = true;
    step->state = dense_part(states, 0, 4, step->new_state.shape + 1);
    return step;
}

/* A state of these two has a row for each element of k. */
static void transpose_states(gg_recurrence_step *step) {
    step->state = view_swapped(step->state, 2, 3);
    step->new_state = view_swapped(step->new_state, 3, 4);
}

bool lower_gated_linear_attention(gg_program *program, const struct ggml_tensor *node) {
    enum { K, V, Q, GATE, STATE };
    gg_recurrence_step *step = append_linear(program, node, Q, K, V, GATE, STATE);
    transpose_states(step);
    step->scale = ggml_get_op_params_f32(node, GLA_SCALE);
    return true;
}

bool lower_rwkv6(gg_program *program, const struct ggml_tensor *node) {
    enum { K, V, R, BONUS, DECAY, STATE };
    gg_recurrence_step *step = append_linear(program, node, R, K, V, DECAY, STATE);
    transpose_states(step);
    step->bonus = dense_part(node->src[BONUS], 0, 2, step->k.shape + HEADS);
    return true;
}

bool lower_rwkv7(gg_program *program, const struct ggml_tensor *node) {
    enum { R, DECAY, K, V, A, B, STATE };
    gg_recurrence_step *step = append_linear(program, node, R, K, V, DECAY, STATE);
    step->a = by_sequence(node->src[A], node->src[STATE]);
    step->b = by_sequence(node->src[B], node->src[STATE]);
    return true;
}
