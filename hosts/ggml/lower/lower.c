#include "lower/lower.h"

#include "lower/families.h"
#include "releases.h"

/* clang-format off */
static gg_lowering *const lowerings[GGML_OP_COUNT] = {
    [GGML_OP_ADD] = lower_binary,
    [GGML_OP_SUB] = lower_binary,
    [GGML_OP_MUL] = lower_binary,
    [GGML_OP_DIV] = lower_binary,
    [GGML_OP_ADD_ID] = lower_add_id,
    [GGML_OP_SCALE] = lower_scale,
    [GGML_OP_SQR] = lower_function,
    [GGML_OP_SQRT] = lower_function,
    [GGML_OP_LOG] = lower_function,
    [GGML_OP_SIN] = lower_function,
    [GGML_OP_COS] = lower_function,
    [GGML_OP_CLAMP] = lower_function,
    [GGML_OP_LEAKY_RELU] = lower_function,
    [GGML_OP_UNARY] = lower_unary,
    [GGML_OP_GLU] = lower_glu,

    [GGML_OP_CPY] = lower_conversion,
    [GGML_OP_DUP] = lower_copy,
    [GGML_OP_CONT] = lower_copy,
    [GGML_OP_FILL] = lower_fill,
    [GGML_OP_ARANGE] = lower_arange,
    [GGML_OP_REPEAT] = lower_repeat,
    [GGML_OP_CONCAT] = lower_concat,
    [GGML_OP_PAD] = lower_pad,
    [GGML_OP_ROLL] = lower_roll,
    [GGML_OP_SET] = lower_region,
    [GGML_OP_ACC] = lower_region,

    [GGML_OP_NORM] = lower_norm,
    [GGML_OP_RMS_NORM] = lower_norm,
    [GGML_OP_L2_NORM] = lower_norm,
    [GGML_OP_GROUP_NORM] = lower_group_norm,
    [GGML_OP_SOFT_MAX] = lower_softmax,
    [GGML_OP_SUM] = lower_sum,
    [GGML_OP_SUM_ROWS] = lower_sum,
    [GGML_OP_MEAN] = lower_sum,
    [GGML_OP_ARGMAX] = lower_argmax,
    [GGML_OP_ROPE] = lower_rope,
    [GGML_OP_ROPE_BACK] = lower_rope,

    [GGML_OP_IM2COL] = lower_im2col,
    [GGML_OP_POOL_1D] = lower_pool,
    [GGML_OP_POOL_2D] = lower_pool,
    [GGML_OP_UPSCALE] = lower_upscale,

#if GGML_IS_AT_LEAST(0, 27)
    [GGML_OP_LIGHTNING_INDEXER] = lower_lightning_indexer,
    [GGML_OP_DSV4_HC_PRE] = lower_hyper_pre,
    [GGML_OP_DSV4_HC_COMB] = lower_hyper_comb,
    [GGML_OP_DSV4_HC_POST] = lower_hyper_post,
#endif
#if GGML_IS_AT_LEAST(1, 0)
    [GGML_OP_TOP_K_MASK] = lower_top_k_mask,
#endif

    [GGML_OP_GET_ROWS] = lower_gather,
    [GGML_OP_SET_ROWS] = lower_scatter,

    [GGML_OP_FLASH_ATTN_EXT] = lower_attention,

    [GGML_OP_MUL_MAT] = lower_product,

    [GGML_OP_SSM_CONV] = lower_ssm_conv,
    [GGML_OP_SSM_SCAN] = lower_ssm_scan,
    [GGML_OP_GATED_DELTA_NET] = lower_gated_delta_net,
    [GGML_OP_GATED_LINEAR_ATTN] = lower_gated_linear_attention,
    [GGML_OP_RWKV_WKV6] = lower_rwkv6,
    [GGML_OP_RWKV_WKV7] = lower_rwkv7,

    [GGML_OP_MUL_MAT_ID] = lower_expert_product,
    [GGML_OP_ARGSORT] = lower_sort,
    [GGML_OP_TOP_K] = lower_sort,
};
/* clang-format on */

bool lower(gg_program *program, const struct ggml_tensor *node) {
    return (unsigned)node->op < GGML_OP_COUNT && lowerings[node->op] && lowerings[node->op](program, node);
}
