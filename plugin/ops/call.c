#include "ops/call.h"

#include "sized.h"

#include <inttypes.h>
#include <math.h>

enum { WORKSPACE_ALIGNMENT = 256 };

/* Leaves the part that kernels may use. Memory beyond the fixed size must not change the choice, which
 * explain has to predict. */
static void trim_workspace(kd_call *call) {
    uint64_t skipped = -(uintptr_t)call->workspace % WORKSPACE_ALIGNMENT;
    if (call->workspace_bytes <= skipped) {
        call->workspace_bytes = 0;
        return;
    }
    call->workspace = (char *)call->workspace + skipped;
    call->workspace_bytes -= skipped;
    if (call->workspace_bytes > KD_WORKSPACE_BYTES)
        call->workspace_bytes = KD_WORKSPACE_BYTES;
}

static kd_status read_call(const kd_call *theirs, kd_call *call) {
    if (!theirs) {
        *call = (kd_call){.size = sizeof *call};
        return KD_OK;
    }
    KD_TRY(kd_sized_read(call, sizeof *call, theirs, "call"));
    if (call->flags & ~(uint64_t)KD_CALL_DRY_RUN)
        return kd_fail(KD_UNSUPPORTED, "call.flags has unknown bits: 0x%" PRIx64, call->flags);
    if (call->threads < 0)
        return kd_fail(KD_INVALID_ARGUMENT, "call.threads must not be negative");
    KD_TRY(kd_check_reserved(call->reserved));
    if (call->workspace_bytes && !call->workspace)
        return kd_fail(KD_INVALID_ARGUMENT, "call.workspace is NULL, but workspace_bytes is not 0");
    trim_workspace(call);
    return KD_OK;
}

static kd_status check_real(const kd_field *field, float value) {
    if (field->role & KD_FINITE && !isfinite(value))
        return kd_fail(KD_INVALID_ARGUMENT, "%s must be finite", field->name);
    if (field->role & KD_NOT_NEGATIVE && value < 0)
        return kd_fail(KD_INVALID_ARGUMENT, "%s must not be negative", field->name);
    return KD_OK;
}

static kd_status read_word(const kd_field *field, int32_t value, kd_problem *problem) {
    int last = field->word_count - 1;
    if (value < 0 || value > last)
        return kd_fail(KD_INVALID_ARGUMENT, "%s has the unknown value %d; it must be 0 (%s) to %d (%s)",
                       field->name, value, field->words[0], last, field->words[last]);
    if (field->key)
        problem->key[field->key] = value;
    return KD_OK;
}

/* An absent tensor whose key has only types counts as having the first one's. */
static int64_t key_of_tensor(const kd_key *key, const kd_tensor *tensor, const kd_tensor *first) {
    if (key->words == kd_flag_words)
        return tensor != NULL;
    if (key->words == kd_optional_type_words)
        return tensor ? KD_TYPE_F32 + (int64_t)tensor->dtype : KD_TYPE_NONE;
    return tensor ? tensor->dtype : first ? first->dtype : 0;
}

kd_status kd_op_call_open(kd_op_call *call, kd_context *context, const kd_op *op, const void *args,
                          const kd_call *how) {
    if (!context)
        return kd_fail(KD_INVALID_ARGUMENT, "context is NULL");
    KD_TRY(read_call(how, &call->how));
    call->context = context;
    call->args = args;
    call->problem = (kd_problem){op};

    const kd_field *field = op->fields, *end = field + op->field_count;
    kd_operand *operand = call->operand;
    for (; field < end && field->kind == KD_FIELD_TENSOR; field++) {
        const kd_tensor *tensor = KD_MEMBER(const kd_tensor *, args, field);
        uint32_t role = kd_field_is_written(field, args) ? field->role : field->role & ~KD_OUTPUT;
        *operand++ = (kd_operand){field->name, tensor, field->dtypes, role};
        if (field->key)
            call->problem.key[field->key] =
                key_of_tensor(&op->keys[field->key], tensor, call->operand->tensor);
    }
    for (; field < end; field++) {
        if (field->kind == KD_FIELD_WORD)
            KD_TRY(read_word(field, KD_MEMBER(int32_t, args, field), &call->problem));
        else if (field->kind == KD_FIELD_REAL)
            KD_TRY(check_real(field, KD_MEMBER(float, args, field)));
        else if (field->kind == KD_FIELD_RESERVED)
            KD_TRY(kd_check_reserved(KD_MEMBER(int32_t, args, field)));
    }
    call->operand_count = (int)(operand - call->operand);
    return kd_operands_check(call->operand, call->operand_count, &call->how);
}

kd_status kd_run(kd_op_call *call, void *work, int64_t result_count) {
    const kd_op *op = call->problem.op;
    for (const kd_field *field = op->fields + call->operand_count; field < op->fields + op->field_count;
         field++) {
        char *to = (char *)work + field->work_offset;
        if (field->work_offset && field->kind == KD_FIELD_FACTOR)
            *(float *)to = kd_factor_value(KD_MEMBER(const float *, call->args, field));
        else if (field->work_offset)
            memcpy(to, (const char *)call->args + field->offset, sizeof(int32_t));
    }
    return kd_dispatch(call->context, &call->problem, result_count ? work : NULL, &call->how);
}
