/* Saves each verdict as it is reached, one JSON object a line, so that a stopped run can be resumed. */
#ifndef KD_CLI_CHECKPOINT_H
#define KD_CLI_CHECKPOINT_H

#include "tune/verdict.h"

/* Start from {0}, and end with close_checkpoint. */
typedef struct checkpoint {
    char *path;
    char *setup;            /* the plugin's version and the device: verdicts hold for these alone */
    struct json_t *records; /* of earlier runs, by problem */
} checkpoint;

/* The checkpoint lies beside `output`, an absolute path. Its file is made with the first verdict. */
void open_checkpoint(const session *on, const char *output, checkpoint *saved);
void close_checkpoint(checkpoint *saved);

/* False unless an earlier run timed the problem against the kernel that it has now. */
bool restore_verdict(const session *on, const checkpoint *saved, verdict *result);
int save_verdict(const checkpoint *saved, const verdict *result);

#endif
