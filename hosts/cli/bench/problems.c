#include "bench/problems.h"

#include "files.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PROBLEMS = 20000, TRACE_LIMIT = 64 << 20 };

static const char spaces[] = " \t\r\n";

/* Drops each word whose absence leaves the problem the same. */
static void abbreviate(const session *on, problem *item) {
    memcpy(item->brief, item->full, sizeof item->brief);
    for (char *word = strchr(item->brief, ' '); word && *word;) {
        char shorter[PROBLEM_BYTES], *next = strchrnul(word + 1, ' ');
        kd_choice choice;
        snprintf(shorter, sizeof shorter, "%.*s%s", (int)(word - item->brief), item->brief, next);
        if (choose(on, shorter, NULL, &choice) == KD_OK && !strcmp(choice.problem, item->full))
            memmove(word, next, strlen(next) + 1);
        else
            word = next;
    }
}

static bool has_no_output(const char *full) {
    static const char *const sizes[] = {"m", "n", "batch", "rows", "inner"};
    for (int i = 0; i < COUNT(sizes); i++)
        if (has_word(full, sizes[i], "0"))
            return true;
    return false;
}

static int add_choice(const session *on, const kd_choice *choice, bool forced, uint64_t calls,
                      problem_list *list) {
    if (has_no_output(choice->problem)) {
        warn("there is nothing to time in %s", choice->problem);
        return 0;
    }
    problem item = {.calls = calls};
    if (forced)
        item.forced = candidate_of(choice);
    for (int i = 0; i < list->count; i++) {
        problem *known = &list->items[i];
        if (!strcmp(known->full, choice->problem) && same_candidate(&known->forced, &item.forced)) {
            known->calls += calls;
            return 0;
        }
    }
    if (list->count == MAX_PROBLEMS)
        return fail("there are more than %d problems", MAX_PROBLEMS);
    memcpy(item.full, choice->problem, sizeof item.full);
    sscanf(item.full, "%31s", item.op);
    abbreviate(on, &item);
    list->items = resize(list->items, (size_t)list->count + 1, sizeof item);
    list->items[list->count++] = item;
    return 0;
}

static int add_problem(const session *on, const char *typed, uint64_t calls, problem_list *list) {
    text keys = {0};
    candidate forced;
    kd_choice choice;
    int status = split_problem(on, typed, &keys, &forced);
    if (!status)
        status = checked(choose(on, text_of(&keys), &forced, &choice));
    text_free(&keys);
    return status ? status : add_choice(on, &choice, forced.kernel[0], calls, list);
}

int add_problems(const session *on, const char *typed, uint64_t calls, problem_list *list) {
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
        text one = {0};
        text_add(&one, "%.*s%.*s%s", (int)(equals + 1 - typed), typed, length, value, rest);
        status = add_problems(on, one.chars, calls, list);
        text_free(&one);
        value += length + 1;
    }
    return status;
}

/* A word without '=' opens a problem. Keys that come before the first belong to the model. */
static int add_operands(const session *on, const command_line *line, text *model_keys, problem_list *list) {
    text words = {0}, typed = {0};
    join_words(line, &words);
    char *rest = NULL;
    int status = 0;
    for (char *word = words.chars ? strtok_r(words.chars, spaces, &rest) : NULL; word && !status;) {
        text_join(strchr(word, '=') && !typed.length ? model_keys : &typed, " ", word);
        word = strtok_r(NULL, spaces, &rest);
        if (typed.length && !(word && strchr(word, '='))) {
            status = add_problems(on, typed.chars, 0, list);
            text_free(&typed);
        }
    }
    text_free(&words);
    text_free(&typed);
    return status;
}

static uint64_t number_after(const char *comment, const char *label) {
    const char *found = strstr(comment, label);
    return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

static int add_traced_lines(const session *on, const char *path, char *content, problem_list *list) {
    int problems = 0;
    uint64_t dropped = 0;
    for (int number = 1; content; number++) {
        char *comment = strsep(&content, "\n"), *typed = strsep(&comment, "#");
        if (comment)
            dropped += number_after(comment, " dropped=");
        if (!typed[strspn(typed, spaces)])
            continue;
        char place[PATH_MAX + 16];
        snprintf(place, sizeof place, "%s:%d", path, number);
        set_message_place(place);
        int status = add_problems(on, typed, comment ? number_after(comment, "count=") : 0, list);
        set_message_place(NULL);
        TRY(status);
        problems++;
    }
    if (dropped)
        warn("%s: the trace was full, and lacks %" PRIu64 " calls", path, dropped);
    return problems ? 0 : fail("%s holds no problems", path);
}

static int add_trace(const session *on, const char *path, problem_list *list) {
    blob content;
    int status = read_text_file(path, TRACE_LIMIT, &content);
    if (!status)
        status = add_traced_lines(on, path, content.bytes, list);
    free(content.bytes);
    return status;
}

int gather_problems(const session *on, const command_line *line, problem_list *list) {
    const char *model = line->flags[FLAG_MODEL], *tokens = line->flags[FLAG_TOKENS];
    if (tokens && !model)
        return fail("--tokens goes with --model");
    text model_keys = {0};
    int status = add_operands(on, line, &model_keys, list);
    if (!status && model)
        status = add_model_problems(on, model, tokens, text_of(&model_keys), list);
    else if (!status && model_keys.length)
        status = fail_unknown("a problem starts with its op, as in: gemm_i8 %s", model_keys.chars);
    text_free(&model_keys);
    TRY(status);
    if (line->flags[FLAG_TRACE])
        TRY(add_trace(on, line->flags[FLAG_TRACE], list));
    return list->count ? 0
                       : fail("name a problem (as gemm_i8 m=1 n=4096 k=4096), --trace FILE or --model NAME");
}

int widest_brief(const problem_list *list) {
    size_t widest = strlen("problem");
    for (int i = 0; i < list->count; i++)
        if (strlen(list->items[i].brief) > widest)
            widest = strlen(list->items[i].brief);
    return (int)widest;
}

void print_problem_help(void) {
    text models = {0};
    list_models(&models);
    printf("\nA problem is OP KEY=VALUE..., as for explain; a list, as m=1,16, stands for one problem per "
           "value.\n"
           "Keys without an op, as scales=32, apply to the GEMMs of --model. The built-in models:\n  %s\n",
           text_of(&models));
    text_free(&models);
}
