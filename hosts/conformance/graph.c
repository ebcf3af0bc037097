#include "graph.h"

#include "random.h"

enum { TOKENS = 2, WIDTH = 64, BLOCKS = WIDTH / 32, REPLAYS = 2 };

/* All of the step's memory. */
typedef struct state {
    _Alignas(16) float x[TOKENS * WIDTH], normed[TOKENS * WIDTH], product[TOKENS * WIDTH],
        copy[TOKENS * WIDTH];
    float bias[WIDTH], q_scale[TOKENS * BLOCKS];
    int8_t q[TOKENS * WIDTH], weights[WIDTH * WIDTH];
    int32_t positions[4];
} state;

typedef struct step {
    const kd_rig *rig;
    state *device;
    state start, direct, replayed;
} step;

#define VIEW(member, dtype, ...) \
    kd_dense(s->device->member, dtype, KD_SHAPE(__VA_ARGS__).rank, KD_SHAPE(__VA_ARGS__).size)

/* Seven nodes. Each reads what an earlier one wrote, and the arguments differ from layer to layer, so that
 * any fault shows in x. */
static kd_status run_layer(const step *s, int layer) {
    const kd_rig *rig = s->rig;
    kd_tensor x = VIEW(x, KD_F32, TOKENS, WIDTH), normed = VIEW(normed, KD_F32, TOKENS, WIDTH),
              product = VIEW(product, KD_F32, TOKENS, WIDTH), copy = VIEW(copy, KD_F32, TOKENS, WIDTH),
              q = VIEW(q, KD_I8, TOKENS, WIDTH), q_scale = VIEW(q_scale, KD_F32, TOKENS, BLOCKS),
              weights = VIEW(weights, KD_I8, WIDTH, WIDTH), bias = VIEW(bias, KD_F32, WIDTH),
              positions = VIEW(positions, KD_I32, TOKENS);
    float alpha = 1.0f / (float)(500 + layer);
    kd_norm_args norm = {sizeof norm, &x, &normed, .q = &q, .q_scale = &q_scale, 1e-5f, layer % 2};
    kd_gemm_i8_args gemm = {sizeof gemm, &q, &weights, &product, &q_scale, .bias = &bias, .alpha = &alpha};
    kd_rope_args rope = {sizeof rope, &product, &product, &positions, .base = (float)(100 + layer)};
    kd_gelu_args gelu = {sizeof gelu, &copy, &copy, .form = layer % 3};
    kd_elementwise_args add = {sizeof add, &x, &copy, &x, .op = KD_ELEMENTWISE_ADD};
    kd_call call = {sizeof call, rig->stream, rig->workspace, rig->device.workspace_bytes};

    KD_TRY(KD_ASK(rig, fill, bias.data, (uint8_t)(0x40 + layer % 3), sizeof s->device->bias, rig->stream));
    KD_TRY(KD_ASK(rig, norm, &norm, &call));
    KD_TRY(KD_ASK(rig, gemm_i8, &gemm, &call));
    KD_TRY(KD_ASK(rig, rope, &rope, &call));
    KD_TRY(KD_ASK(rig, copy, copy.data, product.data, sizeof s->device->copy, rig->stream));
    KD_TRY(KD_ASK(rig, gelu, &gelu, &call));
    return KD_ASK(rig, elementwise, &add, &call);
}

static kd_status run_layers(const step *s) {
    for (int layer = 0; layer < KD_GRAPH_LAYERS; layer++)
        KD_TRY(run_layer(s, layer));
    return KD_OK;
}

static kd_status capture(const step *s, kd_graph **graph) {
    KD_TRY(KD_ASK(s->rig, capture_begin, s->rig->stream));
    kd_status status = run_layers(s),
              ended = s->rig->api->capture_end(s->rig->context, s->rig->stream, graph);
    return status == KD_OK ? kd_relay(s->rig->api, ended) : status;
}

/* From s->start, by the graph if there is one. */
static kd_status run_step(const step *s, kd_graph *graph, state *result) {
    const kd_rig *rig = s->rig;
    KD_TRY(KD_ASK(rig, copy, s->device, &s->start, sizeof s->start, rig->stream));
    KD_TRY(graph ? KD_ASK(rig, graph_launch, graph, rig->stream) : run_layers(s));
    KD_TRY(KD_ASK(rig, copy, result, s->device, sizeof *result, rig->stream));
    return KD_ASK(rig, stream_synchronize, rig->stream);
}

static kd_status compare_replay(step *s, kd_graph *graph, int replay) {
    uint64_t seed = (uint64_t)replay;
    for (int i = 0; i < KD_COUNT(s->start.x); i++)
        s->start.x[i] = (float)(kd_next_random(&seed) % 2001) / 1000 - 1;
    for (int i = 0; i < KD_COUNT(s->start.weights); i++)
        s->start.weights[i] = (int8_t)kd_next_random(&seed);
    for (int i = 0; i < TOKENS; i++)
        s->start.positions[i] = replay + i;
    KD_TRY(run_step(s, graph, &s->replayed));
    KD_TRY(run_step(s, NULL, &s->direct));
    for (int i = 0; i < KD_COUNT(s->direct.x); i++)
        if (s->replayed.x[i] != s->direct.x[i] || !isfinite(s->direct.x[i]))
            return kd_give_up(KD_DEVICE_ERROR,
                              "replay %d of a graph of %d nodes gives %.9g for x[%d]; the same calls, made "
                              "directly, give %.9g",
                              replay, KD_GRAPH_NODES, s->replayed.x[i], i, s->direct.x[i]);
    return KD_OK;
}

kd_status kd_check_graph(const kd_rig *rig) {
    step s = {rig};
    kd_graph *graph = NULL;
    KD_TRY(KD_ASK(rig, allocate, sizeof(state), (void **)&s.device));
    kd_status status = capture(&s, &graph);
    for (int replay = 1; replay <= REPLAYS && status == KD_OK; replay++)
        status = compare_replay(&s, graph, replay);
    rig->api->stream_synchronize(rig->context, rig->stream); /* after a failure, a copy may still use `s` */
    rig->api->graph_destroy(rig->context, graph);
    rig->api->release(rig->context, s.device);
    return status;
}
