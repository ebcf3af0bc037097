#include "notation.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

candidate candidate_of(const kd_choice *choice) {
    candidate chosen;
    memcpy(chosen.kernel, choice->kernel, sizeof chosen.kernel);
    memcpy(chosen.params, choice->params, sizeof chosen.params);
    return chosen;
}

bool same_candidate(const candidate *a, const candidate *b) {
    return !strcmp(a->kernel, b->kernel) && !strcmp(a->params, b->params);
}

kd_call forcing(kd_call call, const candidate *forced) {
    call.kernel = forced->kernel[0] ? forced->kernel : NULL;
    call.params = forced->params[0] ? forced->params : NULL;
    return call;
}

/* The value if `word` is "key=value", and otherwise NULL. */
static const char *value_for(const char *word, const char *key) {
    kd_item item = kd_notation_argument(word);
    return kd_word_is(item.name, key) ? item.value.at : NULL;
}

bool has_word(const char *problem, const char *key, const char *value) {
    return kd_word_is(kd_notation_value(problem, key), value);
}

char *with_value(const char *problem, const char *key, const char *value) {
    kd_word old = kd_notation_value(problem, key);
    return old.at ? formatted("%.*s%s%s", (int)(old.at - problem), problem, value, old.at + old.length)
                  : formatted("%s %s=%s", problem, key, value);
}

void join_words(const command_line *line, text *joined) {
    for (int i = 0; i < line->word_count; i++)
        text_join(joined, " ", line->words[i]);
}

static bool sets_parameter(const session *on, const char *op, const char *kernel, const char *word) {
    kd_kernel_info info = {.size = sizeof info};
    bool known = false, of_any_kernel = false;
    for (int index = 0; api->kernel_info(on->context, op, index, &info) == KD_OK; index++) {
        bool named = !strcmp(info.name, kernel);
        known |= named;
        for (int i = 0; i < info.param_count; i++) {
            if (named && value_for(word, info.params[i].name))
                return true;
            of_any_kernel |= value_for(word, info.params[i].name) != NULL;
        }
    }
    return !known && of_any_kernel; /* so that the complaint is about the kernel's name */
}

int take_forced_kernel(const session *on, const char *op, char **words, int *count, candidate *forced) {
    *forced = (candidate){0};
    for (int i = 0; i < *count; i++) {
        const char *name = value_for(words[i], "kernel");
        if (name && forced->kernel[0])
            return fail("kernel= is given twice");
        if (name && (!*name || strlen(name) >= sizeof forced->kernel))
            return fail_unknown("unknown kernel '%s'; kerndial kernels lists them", name);
        if (name)
            snprintf(forced->kernel, sizeof forced->kernel, "%s", name);
    }
    if (!forced->kernel[0])
        return 0;

    int kept = 0;
    for (int i = 0; i < *count; i++) {
        if (sets_parameter(on, op, forced->kernel, words[i])) {
            size_t used = strlen(forced->params), room = sizeof forced->params - used;
            if ((size_t)snprintf(forced->params + used, room, "%s%s", used ? " " : "", words[i]) >= room)
                return fail_unknown("'%s' is too long for a parameter", words[i]);
        } else if (!value_for(words[i], "kernel")) {
            char *word = words[i];
            words[i] = words[kept];
            words[kept++] = word;
        }
    }
    *count = kept;
    return 0;
}

int split_problem(const session *on, const char *typed, text *problem, candidate *forced) {
    char **items = (char **)resize(NULL, strlen(typed), sizeof *items);
    int item_count = 0;
    for (kd_item item; kd_notation_next(&typed, &item);)
        items[item_count++] = item.value.at ? formatted("%.*s=%.*s", WHOLE(item.name), WHOLE(item.value))
                                            : formatted("%.*s", WHOLE(item.name));
    int count = item_count;
    int status = count ? take_forced_kernel(on, items[0], items, &count, forced)
                       : fail("a problem is needed, as in: gemm_i8 m=1 n=4096 k=14336");
    for (int i = 0; i < item_count; i++) {
        if (i < count)
            text_join(problem, " ", items[i]);
        free(items[i]);
    }
    free((void *)items);
    return status;
}

kd_status choose(const session *on, const char *problem, const candidate *forced, kd_choice *choice) {
    kd_call call = forced ? forcing(on->call, forced) : on->call;
    *choice = (kd_choice){.size = sizeof *choice};
    kd_explain_args args = {.size = sizeof args,
                            .problem = problem,
                            .kernel = call.kernel,
                            .params = call.params,
                            .choice = choice};
    return api->explain(on->context, &args);
}
