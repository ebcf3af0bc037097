/* Whether the model fits on the cards. */
#ifndef KD_CLI_SERVE_FIT_H
#define KD_CLI_SERVE_FIT_H

#include "problems/gguf_file.h"
#include "serve/cards.h"
#include "serve/options.h"

/* Says where the weights go. Fails if the whole model is to go on the cards, and its weights alone take more
 * than they have free. */
int check_fit(const gguf_model *model, const server_options *given, const cards *chosen);

#endif
