#include "ops/keys.h"

const char *const kd_dtype_words[] = {"f32", "f16", "bf16", "i8", "u8", "i32", "i64", "i4", NULL};
const char *const kd_layout_words[] = {"aligned", "dense", "strided", NULL};
const char *const kd_optional_type_words[] = {"none", "f32", "f16", "bf16", NULL};
const char *const kd_flag_words[] = {"no", "yes", NULL};
