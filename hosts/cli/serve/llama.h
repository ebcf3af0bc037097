/* The user's llama-server: its ggml, and a backend of ours that it accepts. */
#ifndef KD_CLI_SERVE_LLAMA_H
#define KD_CLI_SERVE_LLAMA_H

#include "text.h"

typedef struct llama_server {
    char program[PATH_MAX];                 /* as execvp takes it */
    char ggml_library[PATH_MAX];            /* its libggml-base */
    char ggml_version[32], ggml_commit[48]; /* without suffixes such as "-dirty" */
} llama_server;

/* KERNDIAL_LLAMA_SERVER, or else the llama-server on PATH. */
int find_llama_server(llama_server *server);

/* Sets GGML_BACKEND_PATH to a backend that the server loads, and gives what --list-devices then prints. */
int choose_backend(const llama_server *server, text *listing);

#endif
