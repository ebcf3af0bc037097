/* The norms, ropes, Hadamard transforms and cache writes of a layer become one rope_append.
 *
 * That reads Q later than ggml meant to, when another product may have taken its memory. So the products
 * write to scratch memory, where K beside V can also be one paired product. */
#include "graph/attention_inputs.h"

#include "graph/attention_paths.h"
#include "graph/chains.h"
#include "lower/builders.h"
#include "lower/cache.h"
#include "lower/lower.h"
#include "lower/options.h"
#include "views.h"

#include <ggml-impl.h>

enum { TOKEN_AXIS, HEAD_AXIS, HEADS_RANK = 3 };

/* ---- The table of cosines and sines, which layers share ---- */

static bool turn_alike(gg_step a, const gg_step *b) {
    a.rope.x = b->rope.x;
    a.rope.y = b->rope.y;
    const void *bytes = &a, *other_bytes = b;
    return !memcmp(bytes, other_bytes, sizeof a);
}

static bool makes_a_table(const gg_step *step) {
    return step->op == STEP_ROPE && temporary_at(step->rope.x.data) >= 0 &&
           step->rope.x.strides[TOKEN_AXIS] == 0;
}

/* NULL unless an earlier layer made it from positions that still hold. */
static const gg_step *earlier_table(const gg_program *program, const gg_step *rope) {
    for (int i = program->count - 1; i >= 0; i--) {
        const gg_step *step = &program->steps[i];
        if (makes_a_table(step) && turn_alike(*rope, step))
            return step;
        if (step_overwrites(step, &rope->rope.positions) || step_overwrites(step, &rope->rope.divisors))
            break;
    }
    return NULL;
}

/* The rope itself makes it, by turning pairs of (1, 0). One that starts inside a head finds no room
 * in them, and is refused. */
static kd_tensor cos_sin_of(gg_program *program, gg_step rope, int64_t tokens) {
    const int64_t pairs = rope.rope.dims / 2, shape[] = {tokens, 2 * pairs};
    rope.rope.pairs = KD_ROPE_HALVES;
    const gg_step *table = earlier_table(program, &rope);
    if (!table) {
        float *units = temporary_address(program->temporaries++);
        append_fill(program, kd_dense(units, KD_F32, 1, &pairs), 1);
        append_fill(program, kd_dense(units + pairs, KD_F32, 1, &pairs), 0);
        rope.rope.x = (kd_tensor){units, KD_F32, HEADS_RANK, {tokens, 1, 2 * pairs}, {0, 0, 1}};
        rope.rope.y = program_temporary(program, KD_F32, &rope.rope.x);
        *program_append(program, STEP_ROPE) = rope;
        table = program_last(program);
    }
    return kd_dense(table->rope.y.data, KD_F32, 2, shape);
}

/* Gives the node's step without appending it. */
static bool rope_of(gg_program *program, const struct ggml_tensor *node, gg_step *rope) {
    const int first = program->count;
    const bool lowered = lower(program, node) && program->count == first + 1;
    if (lowered)
        *rope = *program_last(program);
    program->count = first;
    return lowered && rope->op == STEP_ROPE;
}

static bool set_rope(gg_program *program, const gg_paths *paths, gg_rope_append_step *append) {
    const struct ggml_tensor *query = paths->of[PATH_QUERY].rope, *key = paths->of[PATH_KEY].rope;
    if (!query || !key)
        return !query && !key;
    gg_step of_query, of_key;
    if (!rope_of(program, query, &of_query) || !rope_of(program, key, &of_key) ||
        !turn_alike(of_query, &of_key))
        return false;
    append->pairs = of_key.rope.pairs;
    append->cos_sin = cos_sin_of(program, of_key, paths->tokens);
    return true;
}

/* ---- The rest of rope_append ---- */

static kd_tensor weight_of(const gg_path *path) {
    return path->weight ? view_trailing(view_of(path->weight->src[1]), 1) : (kd_tensor){0};
}

static bool norm_alike(const struct ggml_tensor *a, const struct ggml_tensor *b) {
    return a && b ? ggml_get_op_params_f32(a, NORM_EPS) == ggml_get_op_params_f32(b, NORM_EPS) : a == b;
}

static bool set_norm(const gg_path *path, gg_rope_append_step *append) {
    const struct ggml_tensor *norm = path[PATH_QUERY].norm, *of_value = path[PATH_VALUE].norm;
    append->norm = of_value ? KD_HEAD_NORM_QKV : norm ? KD_HEAD_NORM_QK : KD_HEAD_NORM_NONE;
    append->eps = norm ? ggml_get_op_params_f32(norm, NORM_EPS) : 0;
    append->query_weight = weight_of(&path[PATH_QUERY]);
    append->key_weight = weight_of(&path[PATH_KEY]);
    return norm_alike(norm, path[PATH_KEY].norm) && (!of_value || norm_alike(norm, of_value));
}

static int32_t hadamard_of(const gg_path *path) {
    return path->hadamard ? (int32_t)path->hadamard->ne[0] : 0;
}

/* As [tokens, heads, size]; absent if its strides do not allow that. */
static kd_tensor heads_of(const gg_path *path, int64_t tokens) {
    const int64_t shape[] = {tokens, path->head_count, path->head_size};
    kd_tensor view = view_of(path->heads);
    if (view_is_dense(&view))
        return kd_dense(view.data, view.dtype, HEADS_RANK, shape);
    if (ggml_is_matrix(path->heads)) {
        view = view_trailing(view, 2);
        view_split(&view, HEAD_AXIS, path->head_size);
    }
    view = view_trailing(view, HEADS_RANK);
    return memcmp(view.shape, shape, sizeof shape) ? (kd_tensor){0} : view;
}

static bool project_to(gg_program *program, const gg_path *path, char *place) {
    const int first = program->count;
    const struct ggml_tensor *biased[] = {path->product, path->bias};
    const bool has_epilogue = path->bias && !path->gain && fuse_epilogue(program, biased, 2);
    if (!has_epilogue) {
        program->count = first;
        if (!lower(program, path->product))
            return false;
    }
    kd_tensor y = view_of(path->product);
    y.data = program_last(program)->output.data = place;
    if (path->gain)
        append_binary(program, KD_ELEMENTWISE_MUL, y, y, view_of(path->gain->src[1]));
    if (path->bias && !has_epilogue)
        append_binary(program, KD_ELEMENTWISE_ADD, y, y, view_of(path->bias->src[1]));
    return true;
}

/* Lowers the projections, and has `heads` read their results in scratch memory. */
static bool project(gg_program *program, const gg_paths *paths, kd_tensor *const *heads) {
    char *places[PATHS] = {0}, *next = temporary_address(program->temporaries++);
    for (int i = PATH_QUERY; i < PATHS; i++) {
        const gg_path *path = &paths->of[i];
        if (path->product) {
            places[i] = next;
            if (!project_to(program, path, next))
                return false;
            next += ggml_nbytes(path->product);
        }
        *heads[i] = heads_of(path, paths->tokens);
        if (path->owner->product)
            heads[i]->data = places[path->owner - paths->of] + path->heads->view_offs;
    }
    return true;
}

/* As [rows, heads, size]; absent unless it can be written in place. */
static kd_tensor cache_of(gg_program *program, const gg_path *path) {
    const int first = program->count;
    kd_tensor cache = view_trailing(open_cache(program, path->write), 2);
    if (program->count != first || cache.shape[HEAD_AXIS] % path->head_count)
        return (kd_tensor){0};
    view_split(&cache, HEAD_AXIS, cache.shape[HEAD_AXIS] / path->head_count);
    return cache;
}

static void set_caches(gg_program *program, const gg_path *key, const gg_path *value,
                       gg_rope_append_step *append) {
    append->key_cache = cache_of(program, key);
    append->value_cache = cache_of(program, value);
    append->key_indices = view_trailing(view_of(key->write->src[1]), 1);
    append->value_indices = view_trailing(view_of(value->write->src[1]), 1);
    append->key_format = cache_format_of(key->write);
    append->value_format = cache_format_of(value->write);
    append->key_hadamard = hadamard_of(key);
    append->value_hadamard = hadamard_of(value);
}

/* What is absent above, the plugin refuses. */
bool fuse_attention_inputs(gg_program *program, const struct ggml_tensor *const *nodes, int count) {
    gg_paths paths;
    if (!find_paths(nodes, count, &paths))
        return false;
    const gg_path *query = &paths.of[PATH_QUERY], *key = &paths.of[PATH_KEY], *value = &paths.of[PATH_VALUE];
    if (hadamard_of(query) != hadamard_of(key) || key->scale || value->scale || value->rope || value->weight)
        return false;

    gg_step step = {STEP_ROPE_APPEND};
    gg_rope_append_step *append = &step.rope_append;
    if (!set_norm(paths.of, append) || !set_rope(program, &paths, append) ||
        !project(program, &paths, (kd_tensor *[]){&append->query, &append->key, &append->value}))
        return false;
    set_caches(program, key, value, append);
    append->y = program_temporary(program, KD_F32, &append->query);
    *program_append(program, STEP_ROPE_APPEND) = step;

    if (!lower(program, nodes[count - 1]))
        return false;
    gg_attention_step *attention = &program_last(program)->attention;
    attention->query.data = append->y.data;
    attention->scale *= query->scale ? ggml_get_op_params_f32(query->scale, SCALE_FACTOR) : 1;
    return true;
}
