#include "ops/canonical.h"

#include <inttypes.h>

/* The operand comes by value, so that no store here can seem to change it. */
static inline void bind(kd_dim *end, kd_operand operand, int which) {
    int rank = operand.count ? operand.tensor->rank : 0;
    for (int axis = 0; axis < rank; axis++)
        end[axis - rank].stride[which] = kd_stride_of(&operand, axis);
}

void kd_axes_bind(kd_axes *axes, const kd_operand *operands, int which, int end) {
    bind(axes->dim + end, operands[which], which);
}

void kd_axes_init(kd_axes *axes, const kd_operand *operands, int count) {
    const kd_tensor *model = operands[0].tensor;
    int rank = axes->rank = model->rank;
    axes->reduced = axes->per_row = 0;
    axes->keep_col_order = axes->without_inner = false;
    for (int axis = 0; axis < rank; axis++)
        axes->dim[axis] = (kd_dim){.size = model->shape[axis]};
    for (int i = 0; i < count; i++)
        bind(axes->dim + rank, operands[i], i);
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

/* Some of the axes, fastest first. */
typedef struct run_list {
    int count;
    kd_dim *dim[KD_SPACE_DIMS];
} run_list;

enum { UNSORTED = -1 };

/* Keeps the list sorted by the leading operand's strides. */
static inline void insert(run_list *runs, kd_dim *dim, int leader) {
    int at = runs->count++;
    for (; leader != UNSORTED && at > 0 && distance(runs->dim[at - 1], leader) > distance(dim, leader); at--)
        runs->dim[at] = runs->dim[at - 1];
    runs->dim[at] = dim;
}

static inline void merge_neighbours(run_list *runs) {
    int last = 0;
    for (int i = 1; i < runs->count; i++) {
        kd_dim *fast = runs->dim[last], *slow = runs->dim[i];
        if (kd_strides_continue(slow->stride, fast->stride, fast->size, KD_SPACE_OPERANDS))
            fast->size *= slow->size;
        else
            runs->dim[++last] = slow;
    }
    runs->count = runs->count ? last + 1 : 0;
}

/* Copies the runs from `first` to before `end` into dim[0], dim[step] and so on. */
static inline kd_extent fill(kd_dim *dim, int step, const run_list *runs, int first, int end) {
    kd_extent extent = {.count = 1, .rank = end > first ? end - first : 1};
    dim->size = 1;
    for (int i = first; i < end; i++, dim += step) {
        *dim = *runs->dim[i];
        extent.count *= dim->size;
    }
    return extent;
}

/* The fastest kept run, if it lies closer in memory than every reduced one; otherwise NULL. */
static const kd_dim *inner_of(const run_list *rows, const run_list *cols) {
    const kd_dim *kept = rows->count ? rows->dim[0] : NULL;
    if (!kept || !kept->size || !kept->stride[0] || !cols->count)
        return NULL;
    for (int d = 0; d < cols->count; d++)
        if (!cols->dim[d]->size || distance(cols->dim[d], 0) <= kept->stride[0])
            return NULL;
    return kept;
}

/* Sets the space's views, and the problem's types and layout. */
static void describe(const kd_operand *operands, int count, uint32_t per_row, kd_space *space,
                     kd_problem *problem) {
    kd_dim *col = &space->dim[KD_COL];
    bool along_inner = space->inner.size > 1, strided = space->cols.rank > 1;
    uint64_t starts = 0; /* of every dense run, ORed together */
    for (int i = 0; i < count; i++) {
        space->operand[i] = operands[i].view;
        if (!operands[i].tensor || per_row >> i & 1)
            continue;
        if (space->cols.count <= 1)
            col->stride[i] = 1;
        strided |= (along_inner ? &space->inner : col)->stride[i] != 1;
        uint64_t steps = space->dim[KD_ROW].stride[i] | (along_inner ? col->stride[i] : 0);
        for (int d = 1; d < space->rows.rank; d++)
            steps |= space->dim[KD_ROW - d].stride[i];
        starts |= (uintptr_t)operands[i].view.data | steps * operands[i].view.element_bytes;
    }
    problem->key[KD_KEY_LAYOUT] = strided       ? KD_LAYOUT_STRIDED
                                  : starts % 16 ? KD_LAYOUT_DENSE
                                                : KD_LAYOUT_ALIGNED;
    problem->key[KD_KEY_DTYPE] = operands[0].view.dtype;
    problem->key[KD_KEY_OUT] = operands[1].view.dtype;
}

void kd_canonical_rows(kd_op_call *call, int count, kd_axes *axes, kd_space *space) {
    kd_problem *problem = &call->problem;
    run_list rows = {0}, cols = {0};
    for (int axis = axes->rank; axis-- > 0;) {
        if (axes->dim[axis].size == 1)
            continue;
        if (axes->reduced >> axis & 1)
            insert(&cols, &axes->dim[axis], axes->keep_col_order ? UNSORTED : 0);
        else
            insert(&rows, &axes->dim[axis], 0);
    }
    merge_neighbours(&rows);
    merge_neighbours(&cols);

    const kd_dim *inner = axes->without_inner ? NULL : inner_of(&rows, &cols);
    space->inner = inner ? *inner : (kd_dim){.size = 1};
    space->rows = fill(&space->dim[KD_ROW], -1, &rows, inner ? 1 : 0, rows.count);
    space->cols = fill(&space->dim[KD_COL], 1, &cols, 0, cols.count);
    describe(call->operand, count, axes->per_row, space, problem);
    problem->key[KD_KEY_ROWS] = space->rows.count;
    problem->key[KD_KEY_COLS] = space->cols.count;
    problem->key[KD_KEY_INNER] = space->inner.size;
}

void kd_canonical_elements(kd_op_call *call, int count, kd_space *space) {
    kd_axes axes;
    kd_axes_init(&axes, call->operand, count);
    run_list runs = {0};
    for (int axis = axes.rank; axis-- > 0;)
        if (axes.dim[axis].size != 1)
            insert(&runs, &axes.dim[axis], 1);
    merge_neighbours(&runs);

    space->inner.size = 1;
    space->rows = fill(&space->dim[KD_ROW], -1, &runs, 1, runs.count);
    space->cols = fill(&space->dim[KD_COL], 1, &runs, 0, runs.count > 0);
    describe(call->operand, count, 0, space, &call->problem);
    kd_key_own_sizes(call->operand[0].tensor, &call->problem);
}

void kd_key_own_sizes(const kd_tensor *tensor, kd_problem *problem) {
    int64_t rows = 1;
    for (int axis = 0; axis < tensor->rank - 1; axis++)
        rows *= tensor->shape[axis];
    problem->key[KD_KEY_ROWS] = rows;
    problem->key[KD_KEY_COLS] = kd_last_length(tensor);
    problem->key[KD_KEY_INNER] = 1;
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
