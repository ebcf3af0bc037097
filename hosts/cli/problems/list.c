#include "problems/list.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_COMBINATIONS = 20000 };

/* Drops each word whose absence leaves the problem the same. */
static char *abbreviated(const session *on, const char *full) {
    text brief = {0};
    const char *rest = full;
    for (kd_item item; kd_notation_next(&rest, &item);) {
        char *shorter = formatted("%s%s", text_of(&brief), rest);
        kd_choice choice;
        if (!item.value.at || choose(on, shorter, NULL, &choice) != KD_OK ||
            strcmp(choice.problem, full) != 0)
            text_add(&brief, "%s%.*s", brief.length ? " " : "", WHOLE(kd_item_text(item)));
        free(shorter);
    }
    char *kept = formatted("%s", text_of(&brief));
    text_free(&brief);
    return kept;
}

static bool has_no_output(const char *full) {
    static const char *const sizes[] = {"m", "n", "batch", "slots", "rows", "inner"};
    for (int i = 0; i < COUNT(sizes); i++)
        if (has_word(full, sizes[i], "0"))
            return true;
    return false;
}

static void add_choice(const session *on, const kd_choice *choice, bool forced, uint64_t calls,
                       problem_list *list) {
    problem item = {.calls = calls, .of_model = list->of_model};
    if (forced)
        item.forced = candidate_of(choice);
    if (!list->seen)
        list->seen = json_object();
    char *key = formatted("%s %s %s", choice->problem, item.forced.kernel, item.forced.params);
    const json_t *index = json_object_get(list->seen, key);
    if (index) {
        list->items[json_integer_value(index)].calls += calls;
        list->items[json_integer_value(index)].of_model |= list->of_model;
    } else {
        kd_word op = kd_notation_op(&(const char *){choice->problem});
        json_object_set_new(list->seen, key, json_integer(list->count));
        item.op = formatted("%.*s", WHOLE(op));
        item.full = formatted("%s", choice->problem);
        item.brief = abbreviated(on, item.full);
        if (!(list->count & (list->count - 1))) /* full at each power of two */
            list->items = resize(list->items, list->count ? 2 * (size_t)list->count : 1, sizeof item);
        list->items[list->count++] = item;
    }
    free(key);
}

static int add_problem(const session *on, const char *typed, uint64_t calls, problem_list *list) {
    text keys = {0};
    candidate forced;
    kd_choice choice;
    int status = split_problem(on, typed, &keys, &forced);
    if (!status)
        status = checked(choose(on, text_of(&keys), &forced, &choice));
    text_free(&keys);
    TRY(status);
    if (has_no_output(choice.problem))
        warn("there is nothing to compute in %s", choice.problem);
    else
        add_choice(on, &choice, forced.kernel[0], calls, list);
    return 0;
}

static int count_values(kd_word list) {
    int count = 1;
    for (size_t i = 0; i < list.length; i++)
        count += list.at[i] == ',';
    return count;
}

static int add_combinations(const session *on, const char *typed, uint64_t calls, problem_list *list) {
    kd_item item;
    const char *rest = typed;
    do {
        if (!kd_notation_next(&rest, &item))
            return add_problem(on, typed, calls, list);
    } while (count_values(item.value) == 1);

    int status = 0;
    for (const char *value = item.value.at; !status && value <= rest;) {
        const char *comma = memchr(value, ',', (size_t)(rest - value));
        int length = (int)((comma ? comma : rest) - value);
        if (length == 0)
            return fail_unknown("a list has an empty value, in '%s'; write it without spaces, as m=1,16",
                                typed);
        if (length == 3 && value[0] == '0' && value > item.value.at)
            return fail_unknown("a comma separates the values of a list; write 4096, not 4,096");
        char *one = formatted("%.*s%.*s%s", (int)(item.value.at - typed), typed, length, value, rest);
        status = add_combinations(on, one, calls, list);
        free(one);
        value += length + 1;
    }
    return status;
}

int add_problems(const session *on, const char *typed, uint64_t calls, problem_list *list) {
    double combinations = 1;
    const char *rest = typed;
    for (kd_item item; kd_notation_next(&rest, &item);)
        combinations *= count_values(item.value);
    if (combinations > MAX_COMBINATIONS)
        return fail("the lists of one problem make more than %d combinations", MAX_COMBINATIONS);
    return add_combinations(on, typed, calls, list);
}

void free_problems(problem_list *list) {
    for (int i = 0; i < list->count; i++) {
        free(list->items[i].op);
        free(list->items[i].full);
        free(list->items[i].brief);
    }
    free(list->items);
    json_decref(list->seen);
}

int widest_brief(const problem_list *list) {
    size_t widest = strlen("problem");
    for (int i = 0; i < list->count; i++)
        if (strlen(list->items[i].brief) > widest)
            widest = strlen(list->items[i].brief);
    return (int)widest;
}
