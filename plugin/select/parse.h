/* From the text of a config to its rules. */
#ifndef KD_SELECT_PARSE_H
#define KD_SELECT_PARSE_H

#include "rules.h"

enum { KD_SCHEMA = 1, KD_MOST_RULES = 10000 };

typedef struct kd_parse {
    const kd_target *wanted; /* NULL takes whichever the file names */
    bool may_be_foreign;     /* a file for another architecture is then left unread, and no error */
    const kd_target *named;  /* result */
} kd_parse;

/* Reports everything that is wrong. The rules can be used if that is nothing; free them either way. */
void kd_parse_rules(kd_parse *parse, const char *text, kd_rules *rules, kd_report *report);

#endif
