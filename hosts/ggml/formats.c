#include "formats.h"

#include "device.h"

#include <strings.h>

#define GGML_COMMON_IMPL_C
#include <ggml-common.h>

static const struct {
    const void *entries;
    size_t bytes;
} grids[GGML_TYPE_COUNT] = {
    [GGML_TYPE_IQ1_S] = {iq1s_grid, sizeof iq1s_grid},
    [GGML_TYPE_IQ1_M] = {iq1s_grid, sizeof iq1s_grid},
    [GGML_TYPE_IQ2_XXS] = {iq2xxs_grid, sizeof iq2xxs_grid},
    [GGML_TYPE_IQ2_XS] = {iq2xs_grid, sizeof iq2xs_grid},
    [GGML_TYPE_IQ2_S] = {iq2s_grid, sizeof iq2s_grid},
    [GGML_TYPE_IQ3_XXS] = {iq3xxs_grid, sizeof iq3xxs_grid},
    [GGML_TYPE_IQ3_S] = {iq3s_grid, sizeof iq3s_grid},
};

static gg_format formats[GGML_TYPE_COUNT];

/* The sizes too, lest a later ggml give an old name to other blocks. */
static bool describes(const kd_format_info *info, enum ggml_type type) {
    return info->block_length == ggml_blck_size(type) && (size_t)info->block_bytes == ggml_type_size(type) &&
           (size_t)info->codebook_bytes == grids[type].bytes && !strcasecmp(info->name, ggml_type_name(type));
}

void formats_find(void) {
    kd_format_info info = {.size = sizeof info};
    for (int32_t number = 0; kd->format_info(number, &info) == KD_OK; number++)
        for (enum ggml_type type = 0; type < GGML_TYPE_COUNT; type++)
            if (describes(&info, type))
                formats[type] = (gg_format){number, info, grids[type].entries};
}

const gg_format *format_of(enum ggml_type type) {
    return (unsigned)type < GGML_TYPE_COUNT && formats[type].info.name ? &formats[type] : NULL;
}

bool has_planes(const struct ggml_tensor *tensor) {
    const gg_memory *memory = memory_of(tensor);
    return format_of(tensor->type) && (!memory || memory->layout != LAYOUT_BLOCKS);
}

char *plane_at(const struct ggml_tensor *tensor, enum kd_plane plane, size_t block) {
    const kd_format_info *info = &formats[tensor->type].info;
    const struct ggml_tensor *whole = tensor->view_src ? tensor->view_src : tensor;
    char *start = whole->data;
    if (!start)
        return NULL;
    block += (size_t)((char *)tensor->data - start) / info->block_bytes;
    for (enum kd_plane earlier = 0; earlier < plane; earlier++)
        start += ggml_nbytes(whole) / info->block_bytes * info->plane_bytes[earlier];
    return start + block * info->plane_bytes[plane];
}
