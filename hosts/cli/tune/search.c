/* Rounds, each dearer and with fewer kernels: a plain call, a few replays, a final, and a second timing of
 * its winners against the incumbent. */
#include "tune/search.h"

#include "tune/estimate.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

static const double least_gain = 0.015;     /* below this, or the measured spread, the incumbent stays */
static const double tie = 0.007;            /* this close to the best, either kernel may serve a range */
static const double finalist_ratio = 1.10;  /* to the best, after the second round */
static const double loser_ratio = 2;        /* of a plain call to the best */
static const double launch_seconds = 25e-6; /* what a plain call may add to a replayed one */
static const double hopeless_ratio = 4;
static const double dear_seconds = 5e-3; /* a call that is worth sparing */
static const double long_seconds = 0.1;  /* a call that is a fair timing by itself */

enum { SCREENING_REPLAYS = 3 };

/* The fewest calls that lead to a verdict. A kernel for which the budget lacks them is not started. */
enum { INCUMBENT_CALLS = 3, CHALLENGER_CALLS = 8 };

typedef struct search_state {
    comparison compared;
    trial **ranking; /* those still in the running, fastest first */
    int ranked;
    double deadline;
    bool cut_short;
    const verdict *near, *far; /* timed relatives: the next smaller one, and one of half that size */
} search_state;

double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static bool has_time(search_state *state, double seconds) {
    bool enough = now() + seconds < state->deadline;
    state->cut_short |= !enough;
    return enough;
}

static double seconds_of(const verdict *earlier, const candidate *who) {
    for (int i = 0; earlier && i < earlier->count; i++)
        if (same_candidate(&earlier->trials[i].who, who) && !earlier->trials[i].wrong)
            return earlier->trials[i].seconds;
    return 0;
}

/* The largest timed relative of at most `size`. */
static const verdict *relative_of(const verdict_list *verdicts, const verdict *current, int64_t size) {
    for (const verdict *other = current; other > verdicts->items && same_family(other - 1, current); other--)
        if (other[-1].trials && other[-1].size <= size)
            return other - 1;
    return NULL;
}

/* A kernel that is far behind at a smaller size, and whose time already grows with the size, cannot catch up.
 * Gives its extrapolated time if its calls are dear, and otherwise 0. */
static double hopeless_time(const search_state *state, int64_t size, const candidate *who) {
    const verdict *near = state->near, *far = state->far;
    double at_near = seconds_of(near, who), at_far = seconds_of(far, who);
    if (!far || at_far <= 0 || at_near < dear_seconds ||
        at_near / at_far < 0.8 * (double)near->size / (double)far->size)
        return 0;
    for (int i = 0; i < state->compared.count; i++) {
        double rival = seconds_of(near, &state->compared.trials[i].who);
        if (rival > 0 && hopeless_ratio * rival < at_near)
            return at_near * (double)size / (double)near->size;
    }
    return 0;
}

static int faster_first(const void *a, const void *b) {
    double x = (*(trial *const *)a)->seconds, y = (*(trial *const *)b)->seconds;
    return (x > y) - (x < y);
}

static void rank(search_state *state) {
    qsort((void *)state->ranking, (size_t)state->ranked, sizeof(trial *), faster_first);
}

static int probe_all(search_state *state, int64_t size) {
    comparison *compared = &state->compared;
    for (int i = 0; i < compared->count; i++) {
        trial *entry = &compared->trials[i];
        if (i > 0) {
            bool affordable = has_time(state, CHALLENGER_CALLS * entry->seconds);
            entry->seconds = hopeless_time(state, size, &entry->who);
            if (!affordable || entry->seconds > 0)
                continue;
        }
        TRY(probe_trial(compared, entry));
        state->ranking[state->ranked++] = entry;
    }
    rank(state);
    return 0;
}

/* Only a kernel that passes its check here stays in the running. */
static int screen(search_state *state) {
    comparison *compared = &state->compared;
    double best = INFINITY;
    int kept = 0;
    for (int i = 0; i < state->ranked; i++) {
        trial *entry = state->ranking[i];
        bool out_of_reach = entry->seconds > loser_ratio * best + launch_seconds;
        if ((out_of_reach && (entry != compared->trials || entry->seconds > long_seconds)) ||
            !has_time(state, entry->seconds + seconds_to_time(&entry, 1, SCREENING_REPLAYS)))
            continue;
        TRY(check_trial(compared, entry));
        if (entry->wrong)
            continue;
        TRY(time_trials(compared, &entry, 1, SCREENING_REPLAYS));
        best = fmin(best, entry->seconds);
        state->ranking[kept++] = entry;
    }
    state->ranked = kept;
    rank(state);
    return kept || state->cut_short ? 0
                                    : fail("no kernel gives a right result for %s", compared->task->brief);
}

/* One burst of noise must not unseat the incumbent, so it is left out only when it is slow and far behind. */
static int time_finalists(search_state *state) {
    double best = state->ranking[0]->seconds;
    int kept = 0, challengers = 0;
    for (int i = 0; i < state->ranked; i++) {
        trial *entry = state->ranking[i];
        bool qualifies = entry->seconds * (1 - entry->spread) <= finalist_ratio * best;
        if (entry == state->compared.trials)
            qualifies = entry->seconds < dear_seconds || entry->seconds < hopeless_ratio * best;
        else if (qualifies)
            qualifies = ++challengers < MAX_TIMED_TOGETHER;
        if (qualifies)
            state->ranking[kept++] = entry;
    }
    state->ranked = kept;
    if (kept > 1 && has_time(state, 2 * seconds_to_time(state->ranking, kept, MAX_REPLAYS)))
        TRY(time_trials(&state->compared, state->ranking, kept, MAX_REPLAYS));
    rank(state);
    return 0;
}

/* Other work on the machine only ever adds time, so a true win also shows between the fastest replays. */
static bool beats(const trial *challenger, const trial *incumbent) {
    double noise = fmax(least_gain, (challenger->spread + incumbent->spread) / 2);
    return incumbent->wrong || (challenger->seconds * (1 + noise) < incumbent->seconds &&
                                challenger->fastest * (1 + least_gain) < incumbent->fastest);
}

static void keep_winners(search_state *state, double most_seconds) {
    const trial *incumbent = state->compared.trials;
    int kept = 0;
    for (int i = 0; i < state->ranked; i++)
        if (state->ranking[i]->seconds <= most_seconds && beats(state->ranking[i], incumbent))
            state->ranking[kept++] = state->ranking[i];
    state->ranked = kept;
}

/* The fastest of many noisy timings is partly luck, so a win counts only if it holds in a timing of its own.
 */
static int confirm_winners(search_state *state) {
    trial *incumbent = state->compared.trials;
    double best = state->ranking[0]->seconds;
    keep_winners(state, best * (1 + tie));
    if (!state->ranked || incumbent->wrong)
        return 0;
    int replays = incumbent->seconds > fmax(long_seconds, hopeless_ratio * best) ? 1 : MAX_REPLAYS;
    state->ranking[state->ranked++] = incumbent;
    if (!has_time(state, seconds_to_time(state->ranking, state->ranked, replays))) {
        state->ranked = 0;
        return 0;
    }
    TRY(time_trials(&state->compared, state->ranking, state->ranked, replays));
    keep_winners(state, INFINITY);
    return 0;
}

static int decide(search_state *state, verdict *current, bool *fits) {
    comparison *compared = &state->compared;
    if (isfinite(state->deadline))
        TRY(estimate_trials(compared));
    if (!has_time(state, seconds_to_load(compared) + INCUMBENT_CALLS * compared->trials->seconds))
        return 0;
    *fits = !load_workload(compared);
    if (!*fits)
        return 0;
    state->ranking = (trial **)resize(NULL, (size_t)compared->count, sizeof(trial *));
    TRY(probe_all(state, current->size));
    TRY(screen(state));
    if (!state->ranked)
        return 0;
    TRY(time_finalists(state));
    TRY(confirm_winners(state));

    current->trials = compared->trials;
    current->count = compared->count;
    compared->trials = NULL;
    keep_incumbent(current);
    for (int i = 0; i < state->ranked; i++) {
        current->winners[i] = state->ranking[i];
        current->winner_count = i + 1;
    }
    current->chosen = current->winners[0];
    return 0;
}

int search(const session *on, const verdict_list *verdicts, verdict *current, double deadline, bool *fits) {
    search_state state = {.deadline = deadline, .near = relative_of(verdicts, current, current->size)};
    state.far = state.near ? relative_of(verdicts, state.near, state.near->size / 2) : NULL;
    *fits = true;
    int status = open_comparison(on, current->task, true, &state.compared);
    if (!status)
        status = decide(&state, current, fits);
    close_comparison(&state.compared);
    free((void *)state.ranking);
    return status;
}
