/* The problems of a decoder model: a built-in one, a GGUF file, or a Hugging Face config.json. */
#ifndef KD_CLI_MODELS_H
#define KD_CLI_MODELS_H

#include "problems/list.h"

/* `tokens` is a comma list, or NULL for the usual one. `keys` are for each of the model's GEMMs. */
int add_model_problems(const session *on, const char *name, const char *tokens, const char *keys,
                       problem_list *list);

void list_models(text *names);

#endif
