#include "notation/notation.h"

#include <string.h>

static const char *skip_spaces(const char *at) {
    while (kd_is_space(*at))
        at++;
    return at;
}

static kd_word take_word(const char **cursor) {
    const char *start = skip_spaces(*cursor), *end = start;
    while (*end && *end != '=' && *end != '#' && !kd_is_space(*end))
        end++;
    *cursor = end;
    return (kd_word){start, (size_t)(end - start)};
}

/* In "m= n=4" the value of m is empty: n is the next name. */
static kd_word take_value(const char **cursor) {
    const char *start = *cursor;
    kd_word value = take_word(cursor);
    if (value.at == start || (value.length && *skip_spaces(*cursor) != '='))
        return value;
    *cursor = start;
    return (kd_word){start, 0};
}

bool kd_notation_next(const char **cursor, kd_item *item) {
    *item = (kd_item){.name = take_word(cursor)};
    const char *next = skip_spaces(*cursor);
    if (*next != '=')
        return item->name.length;
    *cursor = next + 1;
    item->value = take_value(cursor);
    return true;
}

kd_word kd_notation_op(const char **cursor) {
    return take_word(cursor);
}

kd_word kd_notation_value(const char *problem, const char *key) {
    for (kd_item item; kd_notation_next(&problem, &item);)
        if (item.value.at && kd_word_is(item.name, key))
            return item.value;
    return (kd_word){0};
}

const char *kd_notation_comment(const char *line) {
    const char *mark = strchr(line, '#');
    return mark ? mark + 1 : "";
}

kd_item kd_notation_argument(const char *argument) {
    kd_item item = {.name = {argument, strcspn(argument, "=")}};
    if (argument[item.name.length])
        item.value = kd_word_of(argument + item.name.length + 1);
    return item;
}

kd_word kd_item_text(kd_item item) {
    kd_word last = item.value.at ? item.value : item.name;
    return (kd_word){item.name.at, (size_t)(last.at - item.name.at) + last.length};
}
