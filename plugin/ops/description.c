#include "ops/describe.h"

#include <string.h>

KD_WORDS(kd_dtype_words, "f32", "f16", "bf16", "i8", "u8", "i32", "i64", "i4");
KD_WORDS(kd_layout_words, "aligned", "dense", "strided");
KD_WORDS(kd_optional_type_words, "none", "f32", "f16", "bf16");
KD_WORDS(kd_flag_words, "no", "yes");

const kd_op *const kd_ops[KD_OP_COUNT] = {
#define KD_OP(name) &kd_op_##name,
#include "ops.def"
#undef KD_OP
};

const kd_op *kd_op_find(const char *name) {
    for (int id = 0; id < KD_OP_COUNT; id++)
        if (!strcmp(kd_ops[id]->name, name))
            return kd_ops[id];
    return NULL;
}

void kd_args_init(const kd_op *op, kd_any_args *args) {
    memset(args, 0, sizeof *args);
    args->size = op->args_size;
    for (const kd_field *field = op->fields; field < op->fields + op->field_count; field++)
        if (field->kind == KD_FIELD_REAL)
            KD_MEMBER(float, args, field) = field->fallback;
}

void kd_shape_per_32(const void *args, kd_tensor *scale) {
    (void)args;
    if (scale->rank > 0)
        scale->shape[scale->rank - 1] /= 32;
}
