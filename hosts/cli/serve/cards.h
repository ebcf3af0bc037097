/* The devices that the model goes on. */
#ifndef KD_CLI_SERVE_CARDS_H
#define KD_CLI_SERVE_CARDS_H

#include "text.h"

/* Start from {0}, and end with free_cards. */
typedef struct cards {
    text names;        /* kerndial's devices, as -dev takes them */
    uint64_t free_mib; /* of those together */
    bool has_others;   /* `wanted` also names devices of other backends */
} cards;

/* Takes from the output of --list-devices those that `wanted`, a value of -dev, names; or all if it is NULL.
 * Says which they are. */
int choose_cards(const char *listing, const char *wanted, cards *chosen);
void free_cards(cards *chosen);

#endif
