/* The entries of a YAML map, sorted into the fields that may occur in it. */
#ifndef KD_CONFIG_FIELDS_H
#define KD_CONFIG_FIELDS_H

#include "document.h"
#include "notation/word.h"

enum { KD_IGNORED_FIELD = -2 };

/* Gives the index of the field that a key names, KD_IGNORED_FIELD, or -1 with the error message set. */
typedef int kd_field_finder(const void *subject, kd_word key);

typedef struct kd_form {
    const char *shape; /* completes "expected ..." */
    kd_field_finder *find;
    const void *subject;
} kd_form;

/* A finder whose subject is an array of names that ends in NULL. */
kd_field_finder kd_find_listed_field;

/* Sets keys[i], which starts as NULL, to the key node of field i; its value is the next node. Follows merge
 * keys, and reports unknown and duplicate keys. An empty node counts as a map. False if anything was
 * reported. */
bool kd_read_fields(const kd_node *map, const kd_form *form, const kd_node **keys, kd_report *report);

/* Gets the word of a scalar; reports any other node as not being `shape`. */
bool kd_read_scalar(const kd_node *node, const char *shape, kd_word *word, kd_report *report);

void kd_report_shape(kd_report *report, const kd_node *node, const char *shape);

/* Whether the node looks like the "096" that YAML makes of 4,096 inside brackets. */
bool kd_is_digit_group(const kd_node *node);
void kd_report_split_number(kd_report *report, const kd_node *group);

#endif
