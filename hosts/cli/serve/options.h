/* Reads the few of llama-server's options that `serve` must know, by llama-server's own rules. */
#ifndef KD_CLI_SERVE_OPTIONS_H
#define KD_CLI_SERVE_OPTIONS_H

#include "cli.h"

/* Each is what the user gave, or NULL. One that takes no value is "". */
typedef struct server_options {
    const char *model, *devices, *host, *port, *reuse_port, *rpc;
    const char *layers;    /* -ngl; "auto" with --fit on alone */
    const char *fit;       /* --fit */
    const char *placement; /* any other that may leave weights on the CPU */
} server_options;

server_options read_server_options(char *const *flags, int count);

#endif
