/* A config's text, as libyaml parses it and config_text returns it. */
#ifndef KD_CONFIG_TEXT_H
#define KD_CONFIG_TEXT_H

#include "notation/word.h"
#include "report.h"

#define KD_ENCODING_ADVICE \
    "a config is text in UTF-8, or in UTF-16 with a byte order mark; iconv converts other encodings"

/* The file as UTF-8, which libyaml has yet to validate, with LF and with the blanks that YAML knows. Returns
 * a string to free, or NULL after reporting why. */
char *kd_config_text_of(kd_word file, size_t *length, kd_report *report);

#endif
