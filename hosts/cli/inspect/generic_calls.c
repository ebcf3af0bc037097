#include "inspect/generic_calls.h"

#include "json.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct tally {
    const char *op;
    int problems;
    uint64_t calls;
    int avoidable;     /* problems that another kernel accepts */
    candidate instead; /* one such kernel */
} tally;

typedef struct summary {
    tally all, generic;
    tally *ops; /* of the generic calls */
    int op_count;
} summary;

static bool is_generic(const char *kernel) {
    return !strcmp(kernel, "generic");
}

/* Leaves *found as it is if there is none. */
static bool find_other_kernel(const session *on, const problem *task, candidate *found) {
    kd_kernel_info kernel = {.size = sizeof kernel};
    for (int i = 0; api->kernel_info(on->context, task->op, i, &kernel) == KD_OK; i++) {
        candidate other = {0};
        kd_choice choice;
        snprintf(other.kernel, sizeof other.kernel, "%s", kernel.name);
        if (!is_generic(kernel.name) && choose(on, task->full, &other, &choice) == KD_OK) {
            *found = other;
            return true;
        }
    }
    return false;
}

static tally *tally_of_op(summary *sums, const char *op) {
    for (int i = 0; i < sums->op_count; i++)
        if (!strcmp(sums->ops[i].op, op))
            return &sums->ops[i];
    sums->ops = resize(sums->ops, (size_t)sums->op_count + 1, sizeof *sums->ops);
    sums->ops[sums->op_count] = (tally){op};
    return &sums->ops[sums->op_count++];
}

static void count(tally *into, const problem *task) {
    into->problems++;
    into->calls += task->calls;
}

static int add(summary *sums, const session *on, const problem *task) {
    kd_choice choice;
    TRY(checked(choose(on, task->full, &task->forced, &choice)));
    count(&sums->all, task);
    if (is_generic(choice.kernel)) {
        tally *of_op = tally_of_op(sums, task->op);
        count(&sums->generic, task);
        count(of_op, task);
        of_op->avoidable += find_other_kernel(on, task, &of_op->instead);
    }
    return 0;
}

static int by_calls(const void *a, const void *b) {
    const tally *x = a, *y = b;
    return x->calls != y->calls ? (x->calls > y->calls ? -1 : 1) : strcmp(x->op, y->op);
}

/* Only a trace counts calls. */
static int print_plain(const summary *sums, const char *arch) {
    printf("\ngeneric on %s: %d of %d problems", arch, sums->generic.problems, sums->all.problems);
    if (sums->all.calls)
        printf(", %" PRIu64 " of %" PRIu64 " calls", sums->generic.calls, sums->all.calls);
    printf("\n");
    for (const tally *op = sums->ops; op < sums->ops + sums->op_count; op++) {
        printf("  %s: %d problem%s", op->op, op->problems, op->problems == 1 ? "" : "s");
        if (op->calls)
            printf(", %" PRIu64 " call%s", op->calls, op->calls == 1 ? "" : "s");
        if (op->avoidable)
            printf("; a rule could give %d to another kernel, such as %s\n", op->avoidable,
                   op->instead.kernel);
        else
            printf("; no other kernel accepts %s\n", op->problems == 1 ? "it" : "them");
    }
    return 0;
}

static int print_json(const summary *sums, const char *arch) {
    json_t *ops = json_array();
    for (const tally *op = sums->ops; op < sums->ops + sums->op_count; op++)
        json_array_append_new(ops, json_pack("{ss si sI si}", "op", op->op, "problems", op->problems, "calls",
                                             (json_int_t)op->calls, "avoidable", op->avoidable));
    return print_json_line(json_pack("{ss si sI so}", "arch", arch, "problems", sums->all.problems, "calls",
                                     (json_int_t)sums->all.calls, "generic", ops));
}

int print_generic_calls(const session *on, const problem_list *problems, bool json) {
    summary sums = {0};
    int status = 0;
    for (int i = 0; !status && i < problems->count; i++)
        status = add(&sums, on, &problems->items[i]);
    if (sums.ops)
        qsort(sums.ops, (size_t)sums.op_count, sizeof *sums.ops, by_calls);
    if (!status)
        status = (json ? print_json : print_plain)(&sums, on->device.arch);
    free(sums.ops);
    return status;
}
