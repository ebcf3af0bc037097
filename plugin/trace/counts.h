/* The calls of one op, counted by problem and choice: a fixed, lock-free hash table.
 *
 * When a newcomer finds no room it evicts the cheapest record near it and inherits that record's weight (the
 * Space-Saving algorithm), so what is costly stays, however late it comes. All zeros is an empty table. */
#ifndef KD_TRACE_COUNTS_H
#define KD_TRACE_COUNTS_H

#include "op.h"

#include <stdatomic.h>

enum { KD_COUNT_SLOTS = 8192 };

/* Compared as bytes, so clear it before filling it. */
typedef struct kd_traced {
    int32_t kernel_index, rule, inherited, params[KD_MAX_PARAMS];
    kd_problem problem; /* last, so that comparisons can leave out the keys that its op lacks */
} kd_traced;

enum { KD_TRACED_WORDS = sizeof(kd_traced) / sizeof(uint64_t) };

typedef struct kd_counts {
    atomic_bool was_used;                     /* until then nobody need scan it, or touch its pages */
    _Atomic(uint64_t) states[KD_COUNT_SLOTS]; /* a seqlock for each record, and its calls */
    struct kd_record {
        _Atomic(uint64_t) call_cost, inherited_weight, words[KD_TRACED_WORDS];
    } records[KD_COUNT_SLOTS];
} kd_counts;

/* All of these are for any number of threads and processes, and neither wait nor allocate. */

/* Returns how many calls the table lost to make room. */
uint64_t kd_counts_add(kd_counts *counts, const kd_traced *traced, uint64_t calls);

/* Empties a slot. Returns its calls, and unless that is 0, sets `traced`. */
uint64_t kd_counts_take(kd_counts *counts, int slot, kd_traced *traced);

bool kd_counts_are_empty(kd_counts *counts);

#endif
