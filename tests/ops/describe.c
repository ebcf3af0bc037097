/* Prints the ops' descriptions as a Python literal, for descriptions.py. */
#include "ops/description.h"

#include <stdio.h>

static void print_field(const kd_field *field) {
    static const char *const kinds[] = {"input", "word", "integer", "real", "factor", "axes", "reserved"};
    const char *kind = field->words == kd_flag_words ? "flag" : kinds[field->kind];
    printf("'%s': ('%s', %u, %g), ", field->name, field->role & KD_OUTPUT ? "output" : kind, field->offset,
           field->fallback);
}

static void print_key(const kd_key *key) {
    printf("'%s': ([", key->name);
    for (int word = 0; key->words && key->words[word]; word++)
        if (kd_key_allows(key, word))
            printf("'%s', ", key->words[word]);
    if (key->fallback < 0)
        printf("], None), ");
    else if (key->words)
        printf("], '%s'), ", key->words[key->fallback]);
    else
        printf("], '%d'), ", (int)key->fallback);
}

int main(void) {
    printf("{");
    for (const kd_op *const *op = kd_ops; op < kd_ops + KD_OP_COUNT; op++) {
        printf("'%s': ({", (*op)->name);
        for (int i = 0; i < (*op)->field_count; i++)
            print_field(&(*op)->fields[i]);
        printf("}, {");
        for (int i = 0; i < (*op)->key_count; i++)
            print_key(&(*op)->keys[i]);
        printf("}),\n");
    }
    return puts("}") < 0;
}
