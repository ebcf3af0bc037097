#include "problems/gather.h"

#include "files.h"
#include "problems/models.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { TRACE_LIMIT = 256 << 20 }; /* as the plugin's */

/* A word without '=' opens a problem. Keys that come before the first belong to the model. */
static int add_operands(const session *on, const command_line *line, text *model_keys, problem_list *list) {
    text words = {0}, typed = {0};
    join_words(line, &words);
    const char *rest = text_of(&words);
    int status = 0;
    for (bool more = true; more && !status;) {
        kd_item item;
        more = kd_notation_next(&rest, &item);
        if (typed.length && !item.value.at) {
            status = add_problems(on, typed.chars, 0, list);
            text_free(&typed);
        }
        text *to = item.value.at && !typed.length ? model_keys : &typed;
        if (more)
            text_add(to, "%s%.*s", to->length ? " " : "", WHOLE(kd_item_text(item)));
    }
    text_free(&words);
    text_free(&typed);
    return status;
}

/* Adds the number that the line's comment gives for `name`, if any. */
static int add_count(const char *line, const char *name, uint64_t *total) {
    kd_word digits = kd_notation_value(kd_notation_comment(line), name);
    int64_t count = 0;
    if (digits.at && (kd_word_integer(digits, &count) || count < 0))
        return fail_unknown("%s= takes a whole number, not '%.*s'", name, KD_SHOWN(digits));
    *total += (uint64_t)count;
    return 0;
}

static int add_traced_line(const session *on, const char *line, uint64_t *dropped, int *problems,
                           problem_list *list) {
    if (!kd_notation_next(&(const char *){line}, &(kd_item){0}))
        return add_count(line, "dropped", dropped);
    uint64_t calls = 0;
    ++*problems;
    TRY(add_count(line, "count", &calls));
    return add_problems(on, line, calls, list);
}

static int add_traced_lines(const session *on, const char *path, char *content, problem_list *list) {
    int problems = 0;
    uint64_t dropped = 0;
    for (int number = 1; content; number++) {
        char *line = content, *end = line + strcspn(line, "\r\n"), *place = formatted("%s:%d", path, number);
        content = *end ? end + 1 + !strncmp(end, "\r\n", 2) : NULL;
        *end = '\0';
        set_message_place(place);
        int status = add_traced_line(on, line, &dropped, &problems, list);
        set_message_place(NULL);
        free(place);
        TRY(status);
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

void print_problem_help(void) {
    text models = {0};
    list_models(&models);
    printf("\nA problem is OP KEY=VALUE..., as for explain; a list, as m=1,16, stands for one problem per "
           "value.\n"
           "Keys without an op, as format=q4_k,q6_k or scales=row, apply to the GEMMs of --model.\n"
           "The built-in models:\n  %s\n",
           text_of(&models));
    text_free(&models);
}
