#include "onednn.h"

#include <dnnl.h>
#include <dnnl_debug.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SOURCE, RESULT, WEIGHTS, TENSORS, SAMPLES = 512, PAGE = 4096 };

struct peer {
    const kd_api *api;
    kd_context *context;
    shape problem;
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    dnnl_primitive_t primitive;
    dnnl_exec_arg_t args[TENSORS];
    char *data[TENSORS];
    size_t bytes[TENSORS], pitch[TENSORS];
    int tensors, copies;
};

static void require(dnnl_status_t status, const char *call) {
    if (status != dnnl_success) {
        fprintf(stderr, "%s: %s\n", call, dnnl_status2str(status));
        exit(EXIT_FAILURE);
    }
}

#define REQUIRE(call) require(call, #call)

static const void *tensor_named(const kd_workload_info *workload, const char *name) {
    int i = 0;
    while (strcmp(workload->tensors[i].name, name) != 0)
        i++;
    return workload->tensors[i].data;
}

static dnnl_memory_desc_t describe(int rank, const dnnl_dims_t sizes, dnnl_data_type_t type,
                                   dnnl_format_tag_t order) {
    dnnl_memory_desc_t description;
    REQUIRE(dnnl_memory_desc_create_with_tag(&description, rank, sizes, type, order));
    return description;
}

static dnnl_primitive_desc_t choose_matmul(const peer *p) {
    int64_t m = p->problem.size[0], n = p->problem.size[1], k = p->problem.size[2];
    dnnl_memory_desc_t a = describe(2, (dnnl_dims_t){m, k}, dnnl_s8, dnnl_ab);
    dnnl_memory_desc_t b = describe(2, (dnnl_dims_t){k, n}, dnnl_s8, dnnl_format_tag_any);
    dnnl_memory_desc_t c = describe(2, (dnnl_dims_t){m, n}, dnnl_f32, dnnl_ab);
    dnnl_primitive_desc_t choice;
    REQUIRE(dnnl_matmul_primitive_desc_create(&choice, p->engine, a, b, NULL, c, NULL));
    dnnl_memory_desc_destroy(a);
    dnnl_memory_desc_destroy(b);
    dnnl_memory_desc_destroy(c);
    return choice;
}

static dnnl_primitive_desc_t choose_convolution(const peer *p) {
    int64_t m = p->problem.size[0], n = p->problem.size[1], k = p->problem.size[2];
    dnnl_memory_desc_t a = describe(4, (dnnl_dims_t){1, k, 1, m}, dnnl_s8, dnnl_nhwc);
    dnnl_memory_desc_t b = describe(4, (dnnl_dims_t){n, k, 1, 1}, dnnl_s8, dnnl_format_tag_any);
    dnnl_memory_desc_t c = describe(4, (dnnl_dims_t){1, n, 1, m}, dnnl_f32, dnnl_nhwc);
    const dnnl_dims_t steps = {1, 1}, none = {0};
    dnnl_primitive_desc_t choice;
    REQUIRE(dnnl_convolution_forward_primitive_desc_create(&choice, p->engine, dnnl_forward_inference,
                                                           dnnl_convolution_direct, a, b, NULL, c, steps,
                                                           none, none, none, NULL));
    dnnl_memory_desc_destroy(a);
    dnnl_memory_desc_destroy(b);
    dnnl_memory_desc_destroy(c);
    return choice;
}

/* Without VNNI, oneDNN's matmul falls back on a GEMM that repacks the weights in every call. Its 1 x 1
 * convolution is the same product, keeps them packed, and is several times faster. */
static dnnl_primitive_desc_t choose_gemm(const peer *p) {
    dnnl_primitive_desc_t choice = choose_matmul(p);
    const char *name;
    REQUIRE(dnnl_primitive_desc_query(choice, dnnl_query_impl_info_str, 0, (void *)&name));
    if (strncmp(name, "gemm", 4) != 0)
        return choice;
    dnnl_primitive_desc_destroy(choice);
    return choose_convolution(p);
}

static dnnl_primitive_desc_t choose_row_op(const peer *p) {
    const int64_t *size = p->problem.size;
    enum job job = p->problem.job;
    int rank = size[2] > 1 ? 3 : 2;
    dnnl_format_tag_t order = rank == 3 ? dnnl_abc : dnnl_ab;
    dnnl_memory_desc_t x = describe(rank, (dnnl_dims_t){size[0], size[1], size[2]}, dnnl_f32, order);
    dnnl_memory_desc_t reduced = describe(rank, (dnnl_dims_t){size[0], 1, size[2]}, dnnl_f32, order);
    dnnl_primitive_desc_t choice;
    if (job == SOFTMAX)
        REQUIRE(dnnl_softmax_forward_primitive_desc_create(&choice, p->engine, dnnl_forward_inference,
                                                           dnnl_softmax_accurate, x, x, 1, NULL));
    else if (job == GELU_ERF || job == GELU_TANH)
        REQUIRE(dnnl_eltwise_forward_primitive_desc_create(
            &choice, p->engine, dnnl_forward_inference,
            job == GELU_ERF ? dnnl_eltwise_gelu_erf : dnnl_eltwise_gelu_tanh, x, x, 0, 0, NULL));
    else
        REQUIRE(dnnl_reduction_primitive_desc_create(&choice, p->engine,
                                                     job == MEAN ? dnnl_reduction_mean : dnnl_reduction_max,
                                                     x, reduced, 0, 0, NULL));
    dnnl_memory_desc_destroy(x);
    dnnl_memory_desc_destroy(reduced);
    return choice;
}

static void execute(const peer *p, dnnl_primitive_t primitive, int count, const dnnl_exec_arg_t *args) {
    REQUIRE(dnnl_primitive_execute(primitive, p->stream, count, args));
    REQUIRE(dnnl_stream_wait(p->stream));
}

static void pack_weights(const peer *p, const_dnnl_memory_desc_t packed, const void *b) {
    int64_t n = p->problem.size[1], k = p->problem.size[2];
    int rank;
    REQUIRE(dnnl_memory_desc_query(packed, dnnl_query_ndims_s32, &rank));
    dnnl_memory_desc_t plain = rank == 2 ? describe(2, (dnnl_dims_t){k, n}, dnnl_s8, dnnl_ba)
                                         : describe(4, (dnnl_dims_t){n, k, 1, 1}, dnnl_s8, dnnl_oihw);
    dnnl_exec_arg_t args[] = {{DNNL_ARG_FROM, NULL}, {DNNL_ARG_TO, p->args[WEIGHTS].memory}};
    dnnl_primitive_desc_t choice;
    dnnl_primitive_t reorder;
    REQUIRE(dnnl_memory_create(&args[0].memory, plain, p->engine, (void *)b));
    REQUIRE(dnnl_reorder_primitive_desc_create(&choice, plain, p->engine, packed, p->engine, NULL));
    REQUIRE(dnnl_primitive_create(&reorder, choice));
    execute(p, reorder, 2, args);
    dnnl_primitive_destroy(reorder);
    dnnl_primitive_desc_destroy(choice);
    dnnl_memory_destroy(args[0].memory);
    dnnl_memory_desc_destroy(plain);
}

static void make_tensor(peer *p, int tensor, const_dnnl_primitive_desc_t choice,
                        const kd_workload_info *workload) {
    static const int roles[] = {DNNL_ARG_SRC, DNNL_ARG_DST, DNNL_ARG_WEIGHTS};
    const_dnnl_memory_desc_t layout =
        dnnl_primitive_desc_query_md(choice, dnnl_query_exec_arg_md, roles[tensor]);
    size_t bytes = p->bytes[tensor] = dnnl_memory_desc_get_size(layout);
    size_t pitch = p->pitch[tensor] = (bytes + PAGE - 1) / PAGE * PAGE;
    if (p->api->allocate(p->context, pitch * p->copies, (void **)&p->data[tensor]) != KD_OK)
        require(dnnl_out_of_memory, p->api->last_error());
    p->args[tensor].arg = roles[tensor];
    REQUIRE(dnnl_memory_create(&p->args[tensor].memory, layout, p->engine, p->data[tensor]));

    if (tensor == WEIGHTS)
        pack_weights(p, layout, tensor_named(workload, "b"));
    else if (tensor == SOURCE)
        memcpy(p->data[tensor], tensor_named(workload, p->problem.job == GEMM ? "a" : "x"), bytes);
    else
        memset(p->data[tensor], 0, bytes);
    for (int copy = 1; copy < p->copies; copy++)
        memcpy(p->data[tensor] + copy * pitch, p->data[tensor], bytes);
}

peer *peer_create(const kd_api *api, kd_context *context, shape problem, const kd_workload_info *workload) {
    peer *p = malloc(sizeof *p);
    require(p ? dnnl_success : dnnl_out_of_memory, "malloc");
    *p = (peer){api, context, problem, .tensors = problem.job == GEMM ? TENSORS : WEIGHTS,
                .copies = workload->copies};
    REQUIRE(dnnl_engine_create(&p->engine, dnnl_cpu, 0));
    REQUIRE(dnnl_stream_create(&p->stream, p->engine, dnnl_stream_default_flags));
    dnnl_primitive_desc_t choice = problem.job == GEMM ? choose_gemm(p) : choose_row_op(p);
    REQUIRE(dnnl_primitive_create(&p->primitive, choice));
    for (int tensor = 0; tensor < p->tensors; tensor++)
        make_tensor(p, tensor, choice, workload);
    dnnl_primitive_desc_destroy(choice);
    return p;
}

void peer_destroy(peer *p) {
    for (int tensor = 0; tensor < p->tensors; tensor++) {
        dnnl_memory_destroy(p->args[tensor].memory);
        p->api->release(p->context, p->data[tensor]);
    }
    dnnl_primitive_destroy(p->primitive);
    dnnl_stream_destroy(p->stream);
    dnnl_engine_destroy(p->engine);
    free(p);
}

void peer_run(peer *p, uint64_t turn) {
    for (int tensor = 0; tensor < p->tensors; tensor++)
        REQUIRE(dnnl_memory_set_data_handle(p->args[tensor].memory,
                                            p->data[tensor] + turn % p->copies * p->pitch[tensor]));
    execute(p, p->primitive, p->tensors, p->args);
}

static bool is_right(const peer *p, const kd_workload_info *workload, int64_t at) {
    float result = ((const float *)p->data[RESULT])[at];
    if (p->problem.job != GEMM) {
        float verified = ((const float *)tensor_named(workload, "y"))[at];
        return fabsf(result - verified) <= 1e-3f * fabsf(verified) + (p->problem.job == SOFTMAX ? 0 : 1e-5f);
    }
    int64_t n = p->problem.size[1], k = p->problem.size[2];
    const int8_t *a = (const int8_t *)tensor_named(workload, "a") + at / n * k;
    const int8_t *b = (const int8_t *)tensor_named(workload, "b") + at % n * k;
    int32_t sum = 0;
    for (int64_t i = 0; i < k; i++)
        sum += a[i] * b[i];
    return result == (float)sum;
}

double peer_wrong_share(peer *p, const kd_workload_info *workload) {
    peer_run(p, 0);
    int64_t count = (int64_t)(p->bytes[RESULT] / sizeof(float)), wrong = 0;
    for (int64_t sample = 0; sample < SAMPLES; sample++)
        wrong += !is_right(p, workload, sample * 1000003 % count);
    return (double)wrong / SAMPLES;
}

const char *peer_version(void) {
    static char text[32];
    snprintf(text, sizeof text, "%d.%d.%d", dnnl_version()->major, dnnl_version()->minor,
             dnnl_version()->patch);
    return text;
}
