/* Three rounds, each dearer and with fewer kernels: a plain call, a few replays, and a final. */
#include "tune/search.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const double least_gain = 0.015;     /* below this, or the measured spread, the incumbent stays */
static const double tie = 0.007;            /* this close to the best, either kernel may serve a range */
static const double finalist_ratio = 1.10;  /* to the best, after the second round */
static const double loser_ratio = 2;        /* of a plain call to the best */
static const double launch_seconds = 25e-6; /* what a plain call may add to a replayed one */
static const double hopeless_ratio = 4;
static const double dear_seconds = 5e-3; /* a call that is worth sparing */

enum { SCREENING_REPLAYS = 3 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

bool same_family(const verdict *a, const verdict *b) {
    return !strcmp(a->task->op, b->task->op) && !strcmp(a->family, b->family);
}

static double seconds_of(const verdict *earlier, const candidate *who) {
    for (int i = 0; earlier && i < earlier->count; i++)
        if (same_candidate(&earlier->trials[i].who, who) && !earlier->trials[i].wrong)
            return earlier->trials[i].seconds;
    return 0;
}

/* The largest timed relative of at most `size`. */
static const verdict *relative_of(const verdict_list *verdicts, const verdict *current, int64_t size) {
    for (const verdict *other = current; other-- > verdicts->items;)
        if (other->trials && other->size && other->size <= size && same_family(other, current))
            return other;
    return NULL;
}

/* A kernel that is far behind at a smaller size, and whose time already grows with the size, cannot catch up.
 * Gives its extrapolated time if its calls are dear, and otherwise 0. */
static double hopeless_time(const verdict_list *verdicts, const verdict *current, const contest *match,
                            const candidate *who) {
    const verdict *near = relative_of(verdicts, current, current->size);
    const verdict *far = near ? relative_of(verdicts, near, near->size / 2) : NULL;
    double at_near = seconds_of(near, who), at_far = seconds_of(far, who);
    if (!far || at_far <= 0 || at_near < dear_seconds ||
        at_near / at_far < 0.8 * (double)near->size / (double)far->size)
        return 0;
    for (int i = 0; i < match->count; i++) {
        double rival = seconds_of(near, &match->trials[i].who);
        if (rival > 0 && hopeless_ratio * rival < at_near)
            return at_near * (double)current->size / (double)near->size;
    }
    return 0;
}

typedef struct tournament {
    contest match;
    trial **ranking; /* those still in the running, fastest first */
    int ranked;
    double deadline;
} tournament;

static int faster_first(const void *a, const void *b) {
    double x = (*(trial *const *)a)->seconds, y = (*(trial *const *)b)->seconds;
    return (x > y) - (x < y);
}

static void rank(tournament *play) {
    qsort((void *)play->ranking, (size_t)play->ranked, sizeof(trial *), faster_first);
}

static int probe_everyone(tournament *play, const verdict_list *verdicts, const verdict *current) {
    contest *match = &play->match;
    for (int i = 0; i < match->count && (i == 0 || now() < play->deadline); i++) {
        trial *entry = &match->trials[i];
        entry->seconds = i > 0 ? hopeless_time(verdicts, current, match, &entry->who) : 0;
        if (entry->seconds > 0)
            continue;
        TRY(probe_trial(match, entry));
        play->ranking[play->ranked++] = entry;
    }
    rank(play);
    return 0;
}

/* Only a kernel that passes its check here stays in the running. */
static int screen(tournament *play) {
    contest *match = &play->match;
    double best = INFINITY;
    int kept = 0;
    for (int i = 0; i < play->ranked; i++) {
        trial *entry = play->ranking[i];
        bool out_of_reach = entry->seconds > loser_ratio * best + launch_seconds;
        bool out_of_time = kept && now() > play->deadline;
        /* The incumbent gets a fair time for the table, unless its one call was long enough to be that. */
        if (entry == match->trials ? out_of_reach && entry->seconds > 0.1 : out_of_reach || out_of_time)
            continue;
        TRY(check_trial(match, entry));
        if (entry->wrong)
            continue;
        TRY(time_trials(match, &entry, 1, SCREENING_REPLAYS));
        best = fmin(best, entry->seconds);
        play->ranking[kept++] = entry;
    }
    play->ranked = kept;
    rank(play);
    return kept ? 0 : fail("no kernel gives a right result for %s", match->task->brief);
}

/* One burst of noise must not unseat the incumbent, so it is left out only when it is slow and far behind. */
static int play_final(tournament *play) {
    double best = play->ranking[0]->seconds;
    int kept = 0, challengers = 0;
    for (int i = 0; i < play->ranked; i++) {
        trial *entry = play->ranking[i];
        bool qualifies = entry->seconds * (1 - entry->spread) <= finalist_ratio * best;
        if (entry == play->match.trials)
            qualifies = entry->seconds < dear_seconds || entry->seconds < hopeless_ratio * best;
        else if (qualifies)
            qualifies = ++challengers < MAX_TIMED_TOGETHER;
        if (qualifies)
            play->ranking[kept++] = entry;
    }
    play->ranked = kept;
    if (kept > 1)
        TRY(time_trials(&play->match, play->ranking, kept, MAX_REPLAYS));
    rank(play);
    return 0;
}

static void name_winners(const tournament *play, verdict *result) {
    const trial *best = play->ranking[0], *incumbent = play->match.trials;
    double noise = fmax(least_gain, (best->spread + incumbent->spread) / 2);
    bool incumbent_stays = false;
    for (int i = 0; i < play->ranked; i++)
        incumbent_stays |= play->ranking[i] == incumbent && incumbent->seconds <= best->seconds * (1 + noise);
    if (incumbent_stays)
        result->winners[result->winner_count++] = incumbent;
    for (int i = 0; !incumbent_stays && i < play->ranked; i++)
        if (play->ranking[i]->seconds <= best->seconds * (1 + tie))
            result->winners[result->winner_count++] = play->ranking[i];
    result->chosen = result->winners[0];
}

static int decide(tournament *play, const verdict_list *verdicts, verdict *current) {
    contest *match = &play->match;
    play->ranking = (trial **)resize(NULL, (size_t)match->count, sizeof(trial *));
    TRY(probe_everyone(play, verdicts, current));
    TRY(screen(play));
    TRY(play_final(play));
    name_winners(play, current);
    current->trials = match->trials;
    current->count = match->count;
    match->trials = NULL;
    return 0;
}

static int smaller_first(const void *a, const void *b) {
    const verdict *x = a, *y = b;
    if (x->size != y->size)
        return x->size < y->size ? -1 : 1;
    if (x->task->calls != y->task->calls)
        return x->task->calls > y->task->calls ? -1 : 1;
    return (x->task > y->task) - (x->task < y->task);
}

/* Small problems go first: they are a server's decode steps, and the most that a short budget can buy. */
static void line_up(const problem_list *problems, verdict_list *verdicts) {
    *verdicts = (verdict_list){resize(NULL, (size_t)problems->count, sizeof(verdict)), problems->count};
    for (int i = 0; i < problems->count; i++) {
        char *family;
        int64_t size = strtoll(strchr(problems->items[i].full, '=') + 1, &family, 10);
        verdicts->items[i] = (verdict){.task = &problems->items[i], .family = family, .size = size};
    }
    qsort(verdicts->items, (size_t)verdicts->count, sizeof(verdict), smaller_first);
}

int search(const session *on, const problem_list *problems, double budget, verdict_list *verdicts) {
    line_up(problems, verdicts);
    double start = now(), deadline = budget > 0 ? start + budget : INFINITY;
    int done = 0, skipped = 0;
    for (; done < verdicts->count && now() < deadline; done++) {
        verdict *current = &verdicts->items[done];
        tournament play = {.deadline = deadline};
        /* A problem that does not fit beside a running server is left as it is. */
        bool opened = open_contest(on, current->task, true, &play.match) == 0;
        int status = opened ? decide(&play, verdicts, current) : 0;
        close_contest(&play.match);
        free((void *)play.ranking);
        TRY(status);
        skipped += !opened;
        fprintf(stderr, "[%d/%d, %.0f s] %s: %s\n", done + 1, verdicts->count, now() - start,
                current->task->brief, opened ? name_of(&current->chosen->who).text : "skipped");
    }
    if (skipped && skipped == done)
        return fail("no problem could be timed");
    if (now() >= deadline)
        warn("the budget of %g s ran out; %d of %d problems were not reached, and keep their rules", budget,
             verdicts->count - done, verdicts->count);
    return 0;
}

void free_verdicts(verdict_list *verdicts) {
    for (int i = 0; i < verdicts->count; i++)
        free(verdicts->items[i].trials);
    free(verdicts->items);
}
