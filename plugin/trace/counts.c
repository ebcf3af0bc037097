#include "counts.h"

#include "cost.h"

#include <string.h>

/* With this many, a table that is half full evicts for one newcomer in 2^32. */
enum { PROBES = 32 };

/* A state holds the slot's calls, 0 if it is free; a flag while its record is being written; and above those
 * a version, so that a compare-and-swap fails if the record has changed since the state was read. */
#define BUSY (UINT64_C(1) << 40)
#define CALLS (BUSY - 1)
#define NEXT_VERSION (BUSY << 1)

static uint64_t hash_of(const uint64_t *words, int count) {
    uint64_t hash = 0;
    for (int i = 0; i < count; i++)
        hash = (hash << 23 | hash >> 41) + words[i];
    for (int round = 0; round < 2; round++)
        hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return hash >> 32;
}

static bool holds(struct kd_record *record, const uint64_t *words, int count) {
    for (int i = 0; i < count; i++)
        if (atomic_load(&record->words[i]) != words[i])
            return false;
    return true;
}

typedef struct place {
    int slot; /* -1 if every slot that was probed is busy */
    uint64_t state, weight;
    bool is_match; /* otherwise it is free, or the cheapest */
} place;

/* Double hashing. A record whose count has no room for `calls` is no match, and the file joins the two. */
static place probe(kd_counts *counts, const uint64_t *words, int count, uint64_t calls) {
    place cheapest = {.slot = -1, .weight = UINT64_MAX};
    uint64_t hash = hash_of(words, count), step = hash / KD_COUNT_SLOTS | 1;
    for (int i = 0; i < PROBES; i++) {
        int slot = (int)((hash + i * step) % KD_COUNT_SLOTS);
        struct kd_record *record = &counts->records[slot];
        uint64_t state = atomic_load(&counts->states[slot]), counted = state & CALLS;
        if (state & BUSY)
            continue;
        if (!counted || (counted + calls <= CALLS && holds(record, words, count)))
            return (place){slot, state, .is_match = counted};
        uint64_t weight = kd_saturating_mad(counted, record->call_cost, record->inherited_weight);
        if (weight <= cheapest.weight)
            cheapest = (place){slot, state, weight};
    }
    return cheapest;
}

uint64_t kd_counts_add(kd_counts *counts, const kd_traced *traced, uint64_t calls) {
    uint64_t words[KD_TRACED_WORDS], next;
    memcpy(words, traced, sizeof words);
    int count = KD_TRACED_WORDS - (KD_MAX_KEYS - traced->problem.op->key_count);
    place found;
    do {
        found = probe(counts, words, count, calls);
        if (found.slot < 0)
            return calls;
        next = found.is_match ? found.state + calls : (found.state & ~CALLS) + NEXT_VERSION + BUSY;
    } while (!atomic_compare_exchange_strong(&counts->states[found.slot], &found.state, next));
    if (found.is_match)
        return 0;

    struct kd_record *record = &counts->records[found.slot];
    atomic_store_explicit(&counts->was_used, true, memory_order_release);
    atomic_store_explicit(&record->call_cost, kd_call_cost(&traced->problem), memory_order_release);
    atomic_store_explicit(&record->inherited_weight, found.weight, memory_order_release);
    for (int i = 0; i < KD_TRACED_WORDS; i++)
        atomic_store_explicit(&record->words[i], words[i], memory_order_release);
    atomic_store(&counts->states[found.slot], next - BUSY + calls);
    return found.state & CALLS;
}

uint64_t kd_counts_take(kd_counts *counts, int slot, kd_traced *traced) {
    uint64_t state = atomic_load(&counts->states[slot]), words[KD_TRACED_WORDS];
    do {
        if (!(state & CALLS))
            return 0;
        for (int i = 0; i < KD_TRACED_WORDS; i++)
            words[i] = atomic_load(&counts->records[slot].words[i]);
    } while (!atomic_compare_exchange_strong(&counts->states[slot], &state, state & ~CALLS));
    memcpy(traced, words, sizeof words);
    return state & CALLS;
}

bool kd_counts_are_empty(kd_counts *counts) {
    for (int slot = 0; counts->was_used && slot < KD_COUNT_SLOTS; slot++)
        if (atomic_load(&counts->states[slot]) & CALLS)
            return false;
    return true;
}
