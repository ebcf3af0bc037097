#include "catalog.h"

#include "draw.h"
#include "error.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define KD_OP(name) extern const kd_op_spec kd_spec_##name;
#include "ops.def"
#undef KD_OP

const kd_op_spec *const kd_op_specs[KD_OP_COUNT] = {
#define KD_OP(name) &kd_spec_##name,
#include "ops.def"
#undef KD_OP
};

/* Budgets are in elements. Even the smallest reaches rows that no kernel can hold on chip. */
static const struct {
    const char *name;
    int64_t usual, rare;
} sizes[KD_SIZES] = {{"tiny", 1 << 11, 40000}, {"small", 1 << 13, 160000}, {"large", 1 << 16, 2200000}};

char *kd_case_name(kd_case_id id) {
    const char *family = id.family ? id.family->name : id.model ? "model" : sizes[id.size].name;
    char *name;
    return kd_or_exit(asprintf(&name, "%s/%s/%" PRIu64, id.op->name, family, id.number) < 0 ? NULL : name);
}

/* Takes the candidate if it has the name. */
static bool match(kd_case_id candidate, const char *name, kd_case_id *id) {
    char *own = kd_case_name(candidate);
    bool same = strcmp(own, name) == 0;
    free(own);
    *id = candidate;
    return same;
}

kd_status kd_find_case(const char *name, kd_case_id *id) {
    const char *slash = strrchr(name, '/');
    uint64_t number = slash ? strtoull(slash + 1, NULL, 10) : 0;
    for (const kd_op *const *op = kd_ops; op < kd_ops + KD_OP_COUNT; op++) {
        const kd_op_spec *spec = kd_op_specs[(*op)->id];
        for (int size = 0; size < KD_SIZES; size++)
            if (match((kd_case_id){*op, .size = (kd_size)size, .number = number}, name, id))
                return KD_OK;
        for (const kd_family *family = spec->families; family && family->name; family++)
            if (number < (uint64_t)family->variants &&
                match((kd_case_id){*op, family, .number = number}, name, id))
                return KD_OK;
        for (uint64_t i = 0; spec->model_problems && spec->model_problems[i]; i++)
            if (match((kd_case_id){*op, .model = true, .number = i}, name, id))
                return KD_OK;
    }
    return kd_give_up(KD_UNKNOWN_NAME, "there is no case '%s'; names look like softmax/small/42", name);
}

void kd_build_case(kd_case_id id, kd_case *c) {
    uint64_t seed = id.number;
    for (const char *letter = id.op->name; *letter; letter++)
        seed = kd_next_random(&seed) + (uint64_t)*letter;
    kd_case_init(c, id.op, kd_op_specs[id.op->id], seed);
    if (id.family) {
        id.family->build(c, (int)id.number);
    } else {
        kd_draw_setting(c, sizes[id.size].usual, sizes[id.size].rare);
        c->spec->draw(c);
    }
}
