/* What the command adds to the problem notation: "kernel=NAME" and its parameters force a kernel. */
#ifndef KD_CLI_NOTATION_H
#define KD_CLI_NOTATION_H

#include "notation/notation.h"
#include "text.h"

/* The arguments of "%.*s" for a kd_word. */
#define WHOLE(word) (int)(word).length, (word).at

/* A kernel with values for its parameters. An empty name leaves the choice to the rules. */
typedef struct candidate {
    char kernel[sizeof((kd_choice *)0)->kernel];
    char params[sizeof((kd_choice *)0)->params];
} candidate;

candidate candidate_of(const kd_choice *choice);
bool same_candidate(const candidate *a, const candidate *b);

/* `call` with the candidate forced. It borrows the candidate's strings. */
kd_call forcing(kd_call call, const candidate *forced);

/* Whether the problem has the word "key=value". */
bool has_word(const char *problem, const char *key, const char *value);

/* The problem with another value for one of its keys. The caller frees it. */
char *with_value(const char *problem, const char *key, const char *value);

/* The command's operands as one line, so that a problem may be one quoted argument or many. */
void join_words(const command_line *line, text *joined);

/* Moves "kernel=NAME", and the words that set that kernel's parameters, to `forced`, and to the end of
 * `words`, past the new `count`. */
int take_forced_kernel(const session *on, const char *op, char **words, int *count, candidate *forced);

/* Splits a typed problem into what the plugin's explain takes: `problem` and `forced`. */
int split_problem(const session *on, const char *typed, text *problem, candidate *forced);

/* What the rules, or `forced`, make of a problem. */
kd_status choose(const session *on, const char *problem, const candidate *forced, kd_choice *choice);

#endif
