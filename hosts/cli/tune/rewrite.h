/* Writes a config again with tuned rules ahead of each op's own. Whatever style it had, it comes out in that
 * of the shipped files, with aliases expanded and its comments in place. */
#ifndef KD_CLI_REWRITE_H
#define KD_CLI_REWRITE_H

#include "tune/rules.h"
#include "yaml_file.h"

typedef struct config_source {
    blob content;
    yaml_document_t document;
} config_source;

/* The config in force. On success the caller frees it. */
int load_config_source(const session *on, config_source *source);
void free_config_source(config_source *source);

/* A rule from an earlier tuning that has the very tests of a new one is dropped. */
char *rewrite_config(config_source *source, const rule_list *rules, const char *device_name);

#endif
