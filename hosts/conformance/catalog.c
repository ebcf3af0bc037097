#include "catalog.h"

#include "draw.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Budgets are in elements. Even the smallest reaches rows that no kernel can hold on chip. */
static const struct {
    const char *name;
    int64_t usual, rare;
} sizes[KD_SIZES] = {{"tiny", 1 << 11, 40000}, {"small", 1 << 13, 160000}, {"large", 1 << 16, 2200000}};

void kd_name_case(kd_case_id id, kd_note *name) {
    const char *family = id.family ? id.family->name : id.model ? "model" : sizes[id.size].name;
    kd_note_add(name, "%s/%s/%" PRIu64, id.op->name, family, id.number);
}

/* Takes the candidate if it has the name. */
static bool match(kd_case_id candidate, const char *name, kd_case_id *id) {
    kd_note own = {{0}};
    kd_name_case(candidate, &own);
    *id = candidate;
    return strcmp(own.text, name) == 0;
}

kd_status kd_find_case(const char *name, kd_case_id *id) {
    const kd_op_spec *op = kd_find_op_spec(name, strcspn(name, "/"));
    const char *slash = strrchr(name, '/');
    if (op && slash) {
        uint64_t number = strtoull(slash + 1, NULL, 10);
        for (int size = 0; size < KD_SIZES; size++)
            if (match((kd_case_id){op, .size = (kd_size)size, .number = number}, name, id))
                return KD_OK;
        for (const kd_family *family = op->families; family && family->name; family++)
            if (number < (uint64_t)family->variants &&
                match((kd_case_id){op, family, .number = number}, name, id))
                return KD_OK;
        for (uint64_t i = 0; op->model_problems && op->model_problems[i]; i++)
            if (match((kd_case_id){op, .model = true, .number = i}, name, id))
                return KD_OK;
    }
    return kd_give_up(KD_UNKNOWN_NAME, "there is no case '%s'; names look like softmax/small/42", name);
}

void kd_build_case(kd_case_id id, kd_case *c) {
    uint64_t seed = id.number;
    for (const char *letter = id.op->name; *letter; letter++)
        seed = kd_next_random(&seed) + (uint64_t)*letter;
    kd_case_init(c, id.op, seed);
    if (id.family) {
        id.family->build(c, (int)id.number);
    } else {
        kd_draw_setting(c, sizes[id.size].usual, sizes[id.size].rare);
        id.op->draw(c);
    }
}
