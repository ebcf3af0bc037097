/* kerndial serve: checks what can go wrong, and then becomes llama-server, so that signals and the exit
 * status are the server's own. */
#include "serve/address.h"
#include "serve/cards.h"
#include "serve/fit.h"
#include "serve/llama.h"
#include "serve/options.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEFAULT_HOST "127.0.0.1"
#define DEFAULT_PORT "8080"

typedef struct launch {
    char *const *flags; /* the user's */
    int flag_count;
    server_options given;
    llama_server server;
    gguf_model model;
    text listing;
    cards cards;
} launch;

static int check_options(const server_options *given) {
    if (given->model)
        return fail("give the model once, before the flags, and not with -m");
    if (given->rpc && !given->devices)
        return fail("with --rpc, name the devices after it, as in -dev RPC0,KD0");
    return check_address(given->host ? given->host : DEFAULT_HOST, given->port ? given->port : DEFAULT_PORT,
                         given->reuse_port);
}

static int prepare(const char *path, launch *plan) {
    TRY(check_gguf_magic(path));
    TRY(check_options(&plan->given));
    TRY(find_llama_server(&plan->server));
    TRY(read_gguf(path, plan->server.ggml_library, &plan->model));
    if (!plan->model.tensor_count)
        return fail("%s holds no weights", path);
    TRY(choose_backend(&plan->server, &plan->listing));
    TRY(choose_cards(text_of(&plan->listing), plan->given.devices, &plan->cards));
    return check_fit(&plan->model, &plan->given, &plan->cards);
}

static int become_server(const launch *plan) {
    const server_options *given = &plan->given;
    /* -dev comes first, since without GGML_BACKEND_DL it is what makes llama.cpp load the backend. With -ngl,
     * llama.cpp shortens the context to fit, but moves no layers to the CPU. */
    const struct {
        const char *flag, *value;
        bool is_given;
    } defaults[] = {{"-dev", text_of(&plan->cards.names), given->devices},
                    {"-m", plan->model.first_part, false},
                    {"--host", DEFAULT_HOST, given->host},
                    {"--port", DEFAULT_PORT, given->port},
                    {"-ngl", "all", given->layers}};

    const char **arguments = resize(NULL, 2 * (size_t)COUNT(defaults) + plan->flag_count + 2, sizeof(char *));
    int count = 0;
    arguments[count++] = plan->server.program;
    for (int i = 0; i < COUNT(defaults); i++) {
        if (!defaults[i].is_given) {
            arguments[count++] = defaults[i].flag;
            arguments[count++] = defaults[i].value;
        }
    }
    for (int i = 0; i < plan->flag_count; i++)
        arguments[count++] = plan->flags[i];
    arguments[count] = NULL;

    execvp(arguments[0], (char *const *)arguments);
    int status = fail("cannot run %s: %s", arguments[0], strerror(errno));
    free((void *)arguments);
    return status;
}

static int serve(const command_line *line) {
    if (!line->word_count)
        return fail_unknown("name a model: kerndial serve MODEL.gguf");
    launch plan = {.flags = line->words + 1, .flag_count = line->word_count - 1};
    plan.given = read_server_options(plan.flags, plan.flag_count);
    int status = prepare(line->words[0], &plan);
    if (!status)
        status = become_server(&plan);
    free_cards(&plan.cards);
    text_free(&plan.listing);
    free_gguf(&plan.model);
    return status;
}

const command serve_command = {
    .name = "serve",
    .summary = "start llama-server with a GGUF model on kerndial's devices",
    .operands = "MODEL.gguf [LLAMA-SERVER FLAG...]",
    .ends_flags_at_operand = true,
    .help = "Starts the llama-server on PATH, or the one that KERNDIAL_LLAMA_SERVER names, with the whole\n"
            "model on every usable card, at http://" DEFAULT_HOST ":" DEFAULT_PORT
            ". Flags after the model go to\n"
            "llama-server, and override those defaults, as do its LLAMA_ARG_* variables.\n"
            "KERNDIAL_DEVICES, a comma list, chooses the devices.\n",
    .run = serve,
};
