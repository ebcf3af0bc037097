#include "problems/list.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_COMBINATIONS = 20000 };

static const char spaces[] = " \t\r\n";

/* Drops each word whose absence leaves the problem the same. */
static char *abbreviated(const session *on, const char *full) {
    char *brief = formatted("%s", full);
    for (char *word = strchr(brief, ' '); word && *word;) {
        char *next = strchrnul(word + 1, ' '),
             *shorter = formatted("%.*s%s", (int)(word - brief), brief, next);
        kd_choice choice;
        if (choose(on, shorter, NULL, &choice) == KD_OK && !strcmp(choice.problem, full))
            memmove(word, next, strlen(next) + 1);
        else
            word = next;
        free(shorter);
    }
    return brief;
}

static bool has_no_output(const char *full) {
    static const char *const sizes[] = {"m", "n", "batch", "rows", "inner"};
    for (int i = 0; i < COUNT(sizes); i++)
        if (has_word(full, sizes[i], "0"))
            return true;
    return false;
}

static void add_choice(const session *on, const kd_choice *choice, bool forced, uint64_t calls,
                       problem_list *list) {
    problem item = {.calls = calls};
    if (forced)
        item.forced = candidate_of(choice);
    if (!list->seen)
        list->seen = json_object();
    char *key = formatted("%s %s %s", choice->problem, item.forced.kernel, item.forced.params);
    const json_t *index = json_object_get(list->seen, key);
    if (index) {
        list->items[json_integer_value(index)].calls += calls;
    } else {
        json_object_set_new(list->seen, key, json_integer(list->count));
        item.op = formatted("%.*s", (int)strcspn(choice->problem, " "), choice->problem);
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
        warn("there is nothing to time in %s", choice.problem);
    else
        add_choice(on, &choice, forced.kernel[0], calls, list);
    return 0;
}

static int add_combinations(const session *on, const char *typed, uint64_t calls, problem_list *list) {
    const char *comma = strchr(typed, ',');
    const char *equals = comma ? memrchr(typed, '=', (size_t)(comma - typed)) : NULL;
    if (!equals)
        return add_problem(on, typed, calls, list);
    const char *rest = comma + strcspn(comma, spaces);
    int status = 0;
    for (const char *value = equals + 1; !status && value <= rest;) {
        int length = (int)strcspn(value, ", \t\r\n");
        if (length == 0)
            return fail_unknown("a list has an empty value, in '%s'; write it without spaces, as m=1,16",
                                typed);
        if (length == 3 && value[0] == '0' && value > comma)
            return fail_unknown("a comma separates the values of a list; write 4096, not 4,096");
        char *one = formatted("%.*s%.*s%s", (int)(equals + 1 - typed), typed, length, value, rest);
        status = add_combinations(on, one, calls, list);
        free(one);
        value += length + 1;
    }
    return status;
}

int add_problems(const session *on, const char *typed, uint64_t calls, problem_list *list) {
    double combinations = 1;
    for (const char *word = typed; *word; word += strspn(word, spaces)) {
        int values = 1;
        for (; !strchr(spaces, *word); word++)
            values += *word == ',';
        combinations *= values;
    }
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
