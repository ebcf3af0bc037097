#include "run/request.h"

#include <conformance/number.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void set_field(request *asked, const field *member, const void *value, size_t size) {
    memcpy((char *)asked->args + member->offset, value, size);
}

/* Frees `valid`. */
static int refuse_name(const char *what, const char *name, size_t length, text *valid) {
    warn("unknown %s '%.*s'; the choices are %s", what, (int)length, name, text_of(valid));
    text_free(valid);
    return EXIT_UNKNOWN;
}

static int find_op(const char *name, const runnable_op **op) {
    text valid = {0};
    for (int i = 0; (*op = runnable_ops[i]); i++)
        if (!strcmp((*op)->name, name))
            return 0;
    for (int i = 0; runnable_ops[i]; i++)
        text_join(&valid, ", ", runnable_ops[i]->name);
    return refuse_name("op", name, strlen(name), &valid);
}

static int find_word(const char *key, const char *value, const char *const *words, int32_t *index) {
    text valid = {0};
    for (*index = 0; words[*index]; ++*index)
        if (!strcmp(words[*index], value))
            return 0;
    for (int i = 0; words[i]; i++)
        text_join(&valid, ", ", words[i]);
    return refuse_name(key, value, strlen(value), &valid);
}

static int parse_number(const char *key, const char *value, float *number) {
    char *end;
    errno = 0;
    *number = strtof(value, &end);
    if (end == value || *end || (errno == ERANGE && isinf(*number)))
        return fail_unknown("%s takes a number that fits f32, as %s=0.125, not '%s'", key, key, value);
    return 0;
}

/* With a negative rank it only checks the form. */
static int parse_axes(const char *value, int rank, uint32_t *axes) {
    *axes = 0;
    char *end;
    for (const char *at = value;; at = end + 1) {
        long axis = strtol(at, &end, 10), reach = rank ? rank : 1; /* as in NumPy, one value is a row */
        if (end == at || (*end && *end != ','))
            return fail_unknown("axes takes a list of numbers, as axes=1,2 or axes=-1, not '%s'", value);
        if (rank >= 0 && (axis < -reach || axis >= reach))
            return fail("axes=%s: a tensor of rank %d has no axis %ld", value, rank, axis);
        uint32_t bit = rank > 0 ? KD_AXIS((axis + rank) % rank) : 0;
        if (*axes & bit)
            return fail("axes=%s names an axis twice", value);
        *axes |= bit;
        if (!*end)
            return 0;
    }
}

int resolve_axes(request *asked, int rank) {
    for (int i = 0; asked->op->fields[i].key; i++) {
        uint32_t axes;
        if (asked->op->fields[i].kind == FIELD_AXES && asked->values[i]) {
            TRY(parse_axes(asked->values[i], rank, &axes));
            set_field(asked, &asked->op->fields[i], &axes, sizeof axes);
        }
    }
    return 0;
}

static int parse_option(request *asked, int index) {
    const field *member = &asked->op->fields[index];
    const char *value = asked->values[index];
    float *number = &asked->factors[index];
    int32_t word;
    int64_t wide;
    switch (member->kind) {
    case FIELD_WORD:
        TRY(find_word(member->key, value, member->words, &word));
        set_field(asked, member, &word, sizeof word);
        return 0;
    case FIELD_INTEGER:
        if (!parse_integer(value, &wide) || wide != (int32_t)wide)
            return fail_unknown("%s takes a whole number, not '%s'", member->key, value);
        set_field(asked, member, &(int32_t){(int32_t)wide}, sizeof(int32_t));
        return 0;
    case FIELD_NUMBER:
        TRY(parse_number(member->key, value, number));
        set_field(asked, member, number, sizeof *number);
        return 0;
    case FIELD_FACTOR:
        set_field(asked, member, (const void *)&number, sizeof(float *));
        return parse_number(member->key, value, number);
    case FIELD_AXES: return parse_axes(value, -1, &(uint32_t){0});
    default: return *value ? 0 : fail_unknown("%s= needs the name of a .npy file", member->key);
    }
}

static int parse_output_type(const char *value, int32_t *dtype) {
    static const char *const words[] = {"f32", "f16", "bf16", "i8", "i32", NULL};
    TRY(find_word("out", value, words, dtype));
    return find_word("out", value, kd_dtype_names, dtype);
}

static int refuse_key(const runnable_op *op, const char *word) {
    if (!strchr(word, '='))
        return fail_unknown("expected KEY=VALUE, not '%s'", word);
    text valid = {0};
    for (const field *member = op->fields; member->key; member++)
        text_join(&valid, ", ", member->key);
    text_join(&valid, ", ", "out, old, kernel, and the parameters of that kernel");
    return refuse_name("key", word, strcspn(word, "="), &valid);
}

static int parse_word(request *asked, const char *word) {
    for (int i = 0; asked->op->fields[i].key; i++) {
        const char *value = value_for(word, asked->op->fields[i].key);
        if (value) {
            asked->values[i] = value;
            return parse_option(asked, i);
        }
    }
    const char *out = value_for(word, "out"), *old = value_for(word, "old"),
               *weights = value_for(word, "weights");
    if (out)
        return parse_output_type(out, &asked->out);
    if (old) {
        asked->old = old;
        return *old ? 0 : fail_unknown("old= needs the name of a .npy file");
    }
    if (weights && !strcmp(asked->op->name, "gemm_i8"))
        return find_word("weights", weights, (const char *const[]){"i8", "i4", NULL}, &asked->packed_weights);
    return refuse_key(asked->op, word);
}

int parse_request(const session *on, const command_line *line, request *asked) {
    *asked = (request){.out = DEFAULT_DTYPE};
    if (!line->word_count)
        return fail("run needs an op, as in: kerndial run softmax x=in.npy y=out.npy");
    TRY(find_op(line->words[0], &asked->op));
    uint64_t size = asked->op->args_size;
    asked->args = memset(resize(NULL, 1, size), 0, size);
    memcpy(asked->args, &size, sizeof size);

    char **words = line->words + 1;
    int count = line->word_count - 1;
    TRY(take_forced_kernel(on, asked->op->name, words, &count, &asked->forced));
    for (int i = 0; i < count; i++) {
        TRY(parse_word(asked, words[i]));
        size_t key_length = strcspn(words[i], "=") + 1;
        for (int earlier = 0; earlier < i; earlier++)
            if (!strncmp(words[earlier], words[i], key_length))
                return fail("%.*s is given twice", (int)key_length, words[i]);
    }
    for (int i = 0; asked->op->fields[i].key; i++) {
        const field *member = &asked->op->fields[i];
        if (member->kind <= FIELD_OUTPUT && !member->optional && !asked->values[i])
            return fail("%s needs %s=FILE", asked->op->name, member->key);
    }
    return 0;
}

void print_runnable_ops(void) {
    static const char *const forms[] = {[FIELD_INPUT] = "IN",  [FIELD_OUTPUT] = "OUT", [FIELD_WORD] = "",
                                        [FIELD_INTEGER] = "0", [FIELD_NUMBER] = "0",   [FIELD_FACTOR] = "1",
                                        [FIELD_AXES] = "-1"};
    enum { INDENT = 18, WIDTH = 100 };
    for (const runnable_op *const *op = runnable_ops; *op; op++) {
        int column = printf("  %-*s", INDENT - 2, (*op)->name);
        for (const field *member = (*op)->fields; member->key; member++) {
            bool bracketed = member->kind <= FIELD_OUTPUT && member->optional;
            text usage = {0};
            text_add(&usage, " %s%s=%s", bracketed ? "[" : "", member->key, forms[member->kind]);
            for (int i = 0; member->words && member->words[i]; i++)
                text_add(&usage, "%s%s", i ? "|" : "", member->words[i]);
            if (column + (int)usage.length > WIDTH)
                column = printf("\n%*s", INDENT, "") - 1;
            column += printf("%s%s", usage.chars, bracketed ? "]" : "");
            text_free(&usage);
        }
        putchar('\n');
    }
}
