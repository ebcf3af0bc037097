/* Both questions reduce to one: can a number be written as a sum of steps, each taken a bounded number of
 * times? */
#include "ops/overlap.h"

enum { MOST_TERMS = 2 * (KD_MAX_RANK + 1), MOST_TRIES = 1 << 16 };

typedef struct bounded_sum {
    struct {
        int64_t step, most;
    } term[MOST_TERMS]; /* largest step first */
    int count;
    int64_t reach; /* with every term at its most */
    int tries;
} bounded_sum;

static void add_term(bounded_sum *sum, int64_t step, int64_t most) {
    if (!step || !most)
        return;
    sum->reach += step * most;
    for (int i = 0; i < sum->count; i++) {
        if (sum->term[i].step == step) {
            sum->term[i].most += most;
            return;
        }
    }
    int at = sum->count++;
    for (; at > 0 && sum->term[at - 1].step < step; at--)
        sum->term[at] = sum->term[at - 1];
    sum->term[at].step = step;
    sum->term[at].most = most;
}

/* `reach` is that of the terms from `first` on. */
static bool can_make(bounded_sum *sum, int first, int64_t reach, int64_t target) {
    if (target < 0 || target > reach)
        return false;
    if (target == 0)
        return true;
    int64_t step = sum->term[first].step, most = sum->term[first].most, rest = reach - step * most;
    for (int64_t taken = target / step < most ? target / step : most;
         taken >= 0 && target - taken * step <= rest; taken--)
        if (++sum->tries > MOST_TRIES || can_make(sum, first + 1, rest, target - taken * step))
            return true;
    return false;
}

/* In nibbles, so that 4-bit types need no special case. */
static void add_tensor(bounded_sum *sum, const kd_tensor *tensor) {
    int width = kd_dtype_bits(tensor->dtype) / 4;
    add_term(sum, 1, width - 1);
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] > 1)
            add_term(sum, tensor->strides[axis] * width, tensor->shape[axis] - 1);
}

bool kd_overlap(const kd_tensor *a, const kd_tensor *b) {
    /* Walking forwards from the start of a and backwards from the end of b, the two must meet. */
    bounded_sum sum = {0};
    add_tensor(&sum, b);
    int64_t distance = 2 * (int64_t)((uintptr_t)b->data - (uintptr_t)a->data) + sum.reach;
    add_tensor(&sum, a);
    return can_make(&sum, 0, sum.reach, distance);
}

/* The usual case: each stride passes over everything that the later axes span. */
static bool is_row_major(const kd_tensor *tensor) {
    int64_t reach = 0;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        if (tensor->shape[axis] == 1)
            continue;
        if (tensor->strides[axis] <= reach)
            return false;
        reach += tensor->strides[axis] * (tensor->shape[axis] - 1);
    }
    return true;
}

/* Two indices differ first on some axis, by 1 or more, and on the later axes by anything of either sign. */
__attribute__((noinline)) static bool two_indices_meet(const kd_tensor *tensor) {
    for (int first = 0; first < tensor->rank; first++) {
        if (tensor->shape[first] == 1)
            continue;
        bounded_sum sum = {0};
        for (int axis = first + 1; axis < tensor->rank; axis++)
            add_term(&sum, tensor->strides[axis], 2 * (tensor->shape[axis] - 1));
        int64_t target = sum.reach / 2 - tensor->strides[first];
        add_term(&sum, tensor->strides[first], tensor->shape[first] - 2);
        if (can_make(&sum, 0, sum.reach, target))
            return true;
    }
    return false;
}

bool kd_overlaps_itself(const kd_tensor *tensor) {
    return !is_row_major(tensor) && two_indices_meet(tensor);
}
