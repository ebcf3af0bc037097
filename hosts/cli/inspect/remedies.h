/* What a user can do about a GPU that the plugin cannot use. */
#ifndef KD_CLI_REMEDIES_H
#define KD_CLI_REMEDIES_H

/* Prints a line for each cause that the plugin's message names. */
void print_remedies(const char *message);

#endif
