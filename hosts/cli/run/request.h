/* The operands of `run`, checked and sorted before any file is read. */
#ifndef KD_CLI_RUN_REQUEST_H
#define KD_CLI_RUN_REQUEST_H

#include "notation.h"
#include "run/ops.h"

enum { DEFAULT_DTYPE = -1 };

typedef struct request {
    const runnable_op *op;
    const char *values[MAX_FIELDS]; /* as typed, by field; NULL if absent */
    const char *old;
    int32_t out;            /* a dtype, or DEFAULT_DTYPE */
    int32_t packed_weights; /* 1 for weights=i4 */
    candidate forced;

    void *args; /* the op's struct, with the options set; the caller frees it, after a failure too */
    float factors[MAX_FIELDS];
} request;

int parse_request(const session *on, const command_line *line, request *asked);

/* Negative axes count from the end, so they wait for the first tensor's rank. */
int resolve_axes(request *asked, int rank);

/* Stores the value of a field in the op's struct. */
void set_field(request *asked, const field *member, const void *value, size_t size);

void print_runnable_ops(void);

#endif
