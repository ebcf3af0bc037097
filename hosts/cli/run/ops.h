/* How `run` maps KEY=VALUE words to an op's argument struct. Adding an op is one table in ops.c. */
#ifndef KD_CLI_RUN_OPS_H
#define KD_CLI_RUN_OPS_H

#include "cli.h"

typedef enum field_kind {
    FIELD_INPUT,   /* const kd_tensor *, read from a .npy file */
    FIELD_OUTPUT,  /* const kd_tensor *, written to one */
    FIELD_WORD,    /* int32_t: an index into `words` */
    FIELD_INTEGER, /* int32_t */
    FIELD_NUMBER,  /* float */
    FIELD_FACTOR,  /* const float * */
    FIELD_AXES     /* uint32_t: a bit per axis of the op's first tensor */
} field_kind;

/* A member of the argument struct. The first field is a required input, and the first output is the main
 * one, which out= and old= apply to. */
typedef struct field {
    const char *key;
    field_kind kind;
    size_t offset;
    bool optional; /* of a tensor; options always are */
    const char *const *words;
    /* Gives an output its rank, shape and dtype. On entry it has those of the first tensor, and `args` has
     * the inputs and options. Shapes that disagree are left for the plugin to refuse. */
    void (*shape)(const void *args, kd_tensor *output);
    /* The op writes into a table that exists, so old= is required and gives the shape and type. */
    bool shaped_by_old;
    /* Optional: whether this call reads the output instead. */
    bool (*is_given)(const void *args);
} field;

enum { MAX_FIELDS = 16 };

typedef struct runnable_op {
    const char *name;
    size_t args_size;
    kd_status (*call)(kd_context *context, const void *args, const kd_call *call);
    field fields[MAX_FIELDS + 1]; /* end with a NULL key */
} runnable_op;

/* Ends in NULL. */
extern const runnable_op *const runnable_ops[];

#endif
