/* From the text of a config to its rules. */
#ifndef KD_CONFIG_PARSE_H
#define KD_CONFIG_PARSE_H

#include "notation/word.h"
#include "report.h"
#include "rules.h"

enum { KD_SCHEMA = 1, KD_MOST_RULES = 10000 };

typedef struct kd_parse {
    const kd_target *wanted; /* NULL for a check, which takes whichever the file names */
    bool may_be_foreign;     /* a file for another architecture is then left unread, and no error */
    bool fills_unnamed;      /* an op that the file does not name gets `generic`, instead of a NULL list */
    const kd_target *named;  /* result */
} kd_parse;

/* Reports everything that is wrong. The rules can be used if that is nothing; free them either way. */
void kd_parse_rules(kd_parse *parse, kd_word text, kd_rules *rules, kd_report *report);

#endif
