/* The config that tune adds to: its output if that exists, and otherwise the config in force. */
#ifndef KD_CLI_OUTPUT_H
#define KD_CLI_OUTPUT_H

#include "atomic_file.h"
#include "tune/rules.h"
#include "tune/yaml_tree.h"

/* A config as the plugin read it, and as it was saved. */
typedef struct config_source {
    char *content;
    blob file; /* empty for an embedded config, or one from a pipe */
    yaml_tree tree;
} config_source;

/* Start from {0}, and end with close_output. */
typedef struct tune_output {
    const char *name; /* as typed */
    char *path;       /* absolute */
    blob at_start;    /* empty if there was no file */
    config_source base, shipped;
    atomic_file file;
} tune_output;

/* Refuses, before any timing, a file that cannot be written or is not a config for the device. The rules of
 * one that is become the session's. */
int open_output(const session *on, const command_line *line, tune_output *output);

/* Writes the new config under a temporary name, and proves that it gives each verdict its kernel. */
int stage_output(const session *on, tune_output *output, const rule_list *rules,
                 const verdict_list *verdicts);

/* Puts it in place, unless the file has changed since open_output. */
int commit_output(tune_output *output);

void close_output(tune_output *output);

#endif
