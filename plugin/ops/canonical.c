#include "ops/canonical.h"

#include "launch.h"

#include <inttypes.h>

void kd_axes_init(kd_axes *axes, const kd_operand *operands, int count) {
    const kd_tensor *model = operands[0].tensor;
    axes->rank = model->rank;
    axes->reduced = axes->per_row = 0;
    axes->keep_col_order = false;
    for (int axis = 0; axis < model->rank; axis++)
        axes->dim[axis] = (kd_dim){.size = model->shape[axis]};
    for (int i = 0; i < count; i++) {
        int rank = operands[i].tensor ? operands[i].tensor->rank : 0;
        for (int axis = 0; axis < rank; axis++)
            axes->dim[model->rank - rank + axis].stride[i] = kd_stride_of(&operands[i], axis);
    }
}

kd_status kd_reduced_axes(uint32_t mask, const kd_operand *x, uint32_t *reduced) {
    int rank = x->tensor->rank;
    if (mask >> rank)
        return kd_fail(KD_INVALID_ARGUMENT, "axes names axis %d, but %s has rank %d",
                       31 - __builtin_clz(mask), x->name, rank);
    *reduced = mask ? mask : (1u << rank) >> 1;
    return KD_OK;
}

/* How far apart a dimension's elements lie, in the leading operand unless that one repeats. */
static int64_t distance(const kd_dim *dim, int leader) {
    return dim->stride[leader] ? dim->stride[leader] : dim->stride[1 - leader];
}

static bool continues(const kd_dim *slow, const kd_dim *fast) {
    for (int i = 0; i < KD_SPACE_OPERANDS; i++)
        if (slow->stride[i] != fast->stride[i] * fast->size)
            return false;
    return true;
}

enum { UNSORTED = -1 };

/* Collects the chosen axes, sorts them by the leader's strides, and merges neighbours. */
static void gather(kd_dims *dims, const kd_axes *axes, uint32_t chosen, int leader) {
    const kd_dim *order[KD_SPACE_DIMS];
    int count = 0;
    for (int axis = (int)kd_min(axes->rank, KD_SPACE_DIMS); axis-- > 0;) {
        const kd_dim *dim = &axes->dim[axis];
        if (!(chosen >> axis & 1) || dim->size == 1)
            continue;
        int at = count++;
        for (; leader != UNSORTED && at > 0 && distance(order[at - 1], leader) > distance(dim, leader); at--)
            order[at] = order[at - 1];
        order[at] = dim;
    }

    dims->dim[0] = count ? *order[0] : (kd_dim){.size = 1};
    dims->count = dims->dim[0].size;
    dims->rank = 1;
    for (int i = 1; i < count; i++) {
        kd_dim *last = &dims->dim[dims->rank - 1];
        if (continues(order[i], last))
            last->size *= order[i]->size;
        else
            dims->dim[dims->rank++] = *order[i];
        dims->count *= order[i]->size;
    }
}

static kd_dim take_fastest(kd_dims *dims) {
    kd_dim fastest = dims->dim[0];
    dims->dim[0] = (kd_dim){.size = 1};
    dims->count = 1;
    for (int d = 1; d < dims->rank; d++) {
        dims->dim[d - 1] = dims->dim[d];
        dims->count *= dims->dim[d].size;
    }
    dims->rank -= dims->rank > 1;
    return fastest;
}

static bool has_inner(const kd_space *space) {
    const kd_dim *kept = &space->rows.dim[0];
    if (kept->size <= 1 || space->cols.count <= 1 || !kept->stride[0])
        return false;
    for (int d = 0; d < space->cols.rank; d++)
        if (distance(&space->cols.dim[d], 0) <= kept->stride[0])
            return false;
    return true;
}

static enum kd_layout layout_of(const kd_space *space, int operand) {
    const kd_view *view = &space->operand[operand];
    const kd_dim *col = &space->cols.dim[0];
    bool along_inner = space->inner.size > 1;
    if (space->cols.rank > 1 || (along_inner ? &space->inner : col)->stride[operand] != 1)
        return KD_LAYOUT_STRIDED;
    int64_t steps = along_inner ? col->stride[operand] : 0;
    for (int d = 0; d < space->rows.rank; d++)
        steps |= space->rows.dim[d].stride[operand];
    return ((uintptr_t)view->data | (uint64_t)steps * view->element_bytes) % 16 ? KD_LAYOUT_DENSE
                                                                                : KD_LAYOUT_ALIGNED;
}

static void describe(const kd_operand *operands, int count, uint32_t per_row, kd_space *space,
                     kd_problem *problem) {
    enum kd_layout layout = KD_LAYOUT_ALIGNED;
    for (int i = 0; i < KD_SPACE_OPERANDS; i++) {
        const kd_tensor *tensor = i < count ? operands[i].tensor : NULL;
        space->operand[i] = kd_view_of(tensor);
        if (!tensor || per_row >> i & 1)
            continue;
        if (space->cols.count <= 1)
            space->cols.dim[0].stride[i] = 1;
        enum kd_layout own = layout_of(space, i);
        layout = own > layout ? own : layout;
    }
    problem->key[KD_KEY_LAYOUT] = layout;
    problem->key[KD_KEY_DTYPE] = operands[0].tensor->dtype;
    problem->key[KD_KEY_OUT] = operands[1].tensor->dtype;
}

void kd_canonical_rows(const kd_axes *axes, const kd_operand *operands, int count, kd_space *space,
                       kd_problem *problem) {
    gather(&space->rows, axes, ~axes->reduced, 0);
    gather(&space->cols, axes, axes->reduced, axes->keep_col_order ? UNSORTED : 0);
    space->inner = has_inner(space) ? take_fastest(&space->rows) : (kd_dim){.size = 1};
    describe(operands, count, axes->per_row, space, problem);
    problem->key[KD_KEY_ROWS] = space->rows.count;
    problem->key[KD_KEY_COLS] = space->cols.count;
    problem->key[KD_KEY_INNER] = space->inner.size;
}

void kd_canonical_elements(const kd_operand *operands, int count, kd_space *space, kd_problem *problem) {
    kd_axes axes;
    kd_axes_init(&axes, operands, count);
    gather(&space->rows, &axes, ~0u, 1);
    space->cols.dim[0] = take_fastest(&space->rows);
    space->cols.count = space->cols.dim[0].size;
    space->cols.rank = 1;
    space->inner = (kd_dim){.size = 1};
    describe(operands, count, 0, space, problem);
    kd_key_own_sizes(operands[0].tensor, problem);
}

void kd_key_own_sizes(const kd_tensor *tensor, kd_problem *problem) {
    problem->key[KD_KEY_ROWS] = problem->key[KD_KEY_INNER] = 1;
    problem->key[KD_KEY_COLS] = tensor->rank > 0 ? tensor->shape[tensor->rank - 1] : 1;
    for (int axis = 0; axis < tensor->rank - 1; axis++)
        problem->key[KD_KEY_ROWS] *= tensor->shape[axis];
}

kd_status kd_check_row_problem(const kd_problem *problem) {
    const int64_t *key = problem->key;
    return kd_check_product("rows * cols * inner", key[KD_KEY_ROWS], key[KD_KEY_COLS], key[KD_KEY_INNER]);
}

kd_status kd_check_flat_problem(const kd_problem *problem) {
    if (problem->key[KD_KEY_INNER] != 1)
        return kd_fail(KD_INVALID_ARGUMENT, "inner is %" PRId64 ", but for %s it is always 1",
                       problem->key[KD_KEY_INNER], problem->op->name);
    return kd_check_row_problem(problem);
}
