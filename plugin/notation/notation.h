/* The one parser of the problem notation, "op key=value ... # comment". White space may surround an '='.
 * Every word points into the string that was given; what keys and values mean is the caller's business. */
#ifndef KD_NOTATION_H
#define KD_NOTATION_H

#include "notation/word.h"

/* "name=value", whose value may be empty; or a bare word, such as an op, whose `value.at` is NULL. */
typedef struct kd_item {
    kd_word name, value;
} kd_item;

/* Reads the item at `*cursor` and steps past it. False at the end of the string and at a comment. */
bool kd_notation_next(const char **cursor, kd_item *item);

/* Reads the first word and steps past it. It is empty if the line is blank or only a comment. */
kd_word kd_notation_op(const char **cursor);

/* The first value given for `key`. If there is none, it is empty and `at` is NULL. */
kd_word kd_notation_value(const char *problem, const char *key);

/* What follows the '#', or "". It may be read as items too, as the "count=7" of a trace is. */
const char *kd_notation_comment(const char *line);

/* One argument of a command as one item, so that its value may be a path with spaces, '=' or '#'. */
kd_item kd_notation_argument(const char *argument);

/* The item as it was written, from its name to the end of its value. */
kd_word kd_item_text(kd_item item);

#endif
