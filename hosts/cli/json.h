/* What --json needs beside Jansson. */
#ifndef KD_CLI_JSON_H
#define KD_CLI_JSON_H

#include <jansson.h>

/* A path, or other text that need not be UTF-8, as a JSON string. */
json_t *json_of_text(const char *bytes);

/* A kernel's "name=value ..." as an object. */
json_t *json_of_params(const char *params);

/* Prints the value on one line, and releases it. */
int print_json_line(json_t *value);

#endif
