#include "tune/schedule.h"

#include "tune/estimate.h"
#include "tune/search.h"

#include <stdlib.h>

static int by_family_and_size(const void *a, const void *b) {
    const verdict *x = a, *y = b;
    int order = strcmp(x->task->op, y->task->op);
    if (!order)
        order = strverscmp(x->family, y->family);
    return order ? order : (x->size > y->size) - (x->size < y->size);
}

/* Without counts, small problems go first: they are a server's decode steps, and the most that a short budget
 * can buy. */
static int by_priority(const void *a, const void *b) {
    const verdict *x = *(verdict *const *)a, *y = *(verdict *const *)b;
    if (x->cost != y->cost)
        return x->cost > y->cost ? -1 : 1;
    if (x->size != y->size)
        return x->size < y->size ? -1 : 1;
    return (x->task > y->task) - (x->task < y->task);
}

static void line_up(const problem_list *problems, verdict_list *verdicts) {
    size_t count = (size_t)problems->count;
    *verdicts = (verdict_list){resize(NULL, count, sizeof(verdict)),
                               (verdict **)resize(NULL, count, sizeof(verdict *)), problems->count};
    for (size_t i = 0; i < count; i++) {
        const problem *task = &problems->items[i];
        const char *family = task->full + strlen(task->op);
        kd_item first_key;
        int64_t size;
        kd_notation_next(&family, &first_key);
        kd_word_integer(first_key.value, &size);
        verdicts->items[i] = (verdict){task, family, size, (double)task->calls * nominal_cost(task->full)};
        verdicts->by_priority[i] = &verdicts->items[i];
    }
    qsort(verdicts->items, count, sizeof(verdict), by_family_and_size);
    qsort((void *)verdicts->by_priority, count, sizeof(verdict *), by_priority);
}

int tune_problems(const session *on, const problem_list *problems, double budget, checkpoint *saved,
                  verdict_list *verdicts) {
    line_up(problems, verdicts);
    int timed = 0, too_large = 0;
    for (int i = 0; i < verdicts->count; i++)
        timed += restore_verdict(on, saved, &verdicts->items[i]);
    if (timed)
        warn("resuming: %d of %d problems were timed by an earlier run; remove %s to start afresh", timed,
             verdicts->count, saved->path);

    double start = now();
    for (int i = 0; i < verdicts->count && now() < start + budget; i++) {
        verdict *current = verdicts->by_priority[i];
        if (current->trials)
            continue;
        bool fits; /* one that does not fit beside a running server is left as it is */
        TRY(search(on, verdicts, current, start + budget, &fits));
        too_large += !fits;
        if (current->trials) {
            TRY(save_verdict(saved, current));
            timed++;
        }
        fprintf(stderr, "[%d/%d, %.0f s] %s: %s\n", i + 1, verdicts->count, now() - start,
                current->task->brief,
                current->trials ? name_of(&current->chosen->who).text
                : fits          ? "too long for the budget"
                                : "skipped");
    }
    if (too_large == verdicts->count)
        return fail("no problem could be timed");
    if (timed + too_large < verdicts->count)
        warn("the budget of %g s left %d of %d problems untimed", budget, verdicts->count - timed - too_large,
             verdicts->count);
    return 0;
}

void free_verdicts(verdict_list *verdicts) {
    for (int i = 0; i < verdicts->count; i++)
        free(verdicts->items[i].trials);
    free(verdicts->items);
    free((void *)verdicts->by_priority);
}
