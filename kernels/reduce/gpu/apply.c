/* reduce. Where a line has several parts, a second launch of the strided kernel merges what they left. */
#include "reduce/gpu/running.h"
#include "reduce/variants.h"
#include "rows/gpu/prefetch.h"

/* The work and its op's family, which may be a constant. */
typedef struct task {
    const kd_reduce_work *work;
    enum kd_family family;
} task;

/* What stands in for elements beyond the line. A neutral element would take an index that skipped NaNs left
 * free, so there it is one more NaN. */
KD_INLINE float padding(task of) {
    if (of.family == KD_SUMS)
        return 0;
    return of.family == KD_EXTREMES && of.work->nan == KD_NAN_SKIP ? __builtin_nanf("")
                                                                   : kd_neutral(of.work->op);
}

KD_INLINE void skip_nans(task of, kd_running *own, float *values, int count) {
    float neutral = of.family == KD_SUMS ? 0 : kd_neutral(of.work->op);
    int32_t skipped = 0;
    KD_EACH (i, count) {
        skipped += __builtin_isnan(values[i]);
        values[i] = __builtin_isnan(values[i]) ? neutral : values[i];
    }
    own->tally += of.family == KD_SUMS ? skipped : 0;
}

/* Adds the values of a chunk that belong to one line, of which each pack has `width`. */
KD_INLINE void add(task of, const kd_chunk *chunk, int width, float *values, kd_running *own) {
    int count = chunk->form.packs * width;
    if (of.family != KD_EXTREMES && __builtin_expect(of.work->nan == KD_NAN_SKIP, false))
        skip_nans(of, own, values, count);
    kd_exp_sum sum = {own->level, own->sum};
    switch (of.family) {
    case KD_SUMS: kd_sums_add(of.work->op, own, values, count); break;
    case KD_SQUARES: kd_squares_add(own, values, count); break;
    case KD_LOGSUMEXP:
        kd_exp_sum_add(&sum, values, count);
        *own = (kd_running){sum.base, sum.sum};
        break;
    case KD_PRODUCT: kd_product_add(own, values, count); break;
    default: kd_extremes_add(of.work, own, values, count, chunk->col, width, chunk->step_log2);
    }
}

KD_INLINE void merge(enum kd_family family, kd_running *own, kd_partial part) {
    kd_exp_sum sum = {own->level, own->sum};
    switch (family) {
    case KD_SUMS:
    case KD_SQUARES:
        kd_unit_raise(family, own, part.first);
        kd_sum_add(&own->sum, part.second * kd_unit_factor(family, part.first, own->level));
        own->tally += part.tally;
        break;
    case KD_LOGSUMEXP:
        kd_exp_sum_merge(&sum, part.first, part.second);
        *own = (kd_running){sum.base, sum.sum};
        break;
    case KD_PRODUCT:
        kd_product_add(own, &part.second, 1);
        own->tally += part.tally;
        break;
    default: kd_extremes_merge(own, part.first, part.tally);
    }
}

KD_INLINE kd_running across_team(task of, kd_team *team, kd_running own) {
    if (of.family == KD_EXTREMES)
        return kd_team_extreme(team, own, of.work->space.cols.count);
    if (of.family == KD_PRODUCT) {
        own = kd_team_running_product(team, own);
    } else {
        float level = kd_team_max(team, own.level);
        float factor = of.family == KD_LOGSUMEXP ? kd_exp(own.level - level)
                                                 : kd_unit_factor(of.family, own.level, level);
        own = (kd_running){level, {kd_team_sum(team, own.sum.total * factor)}, own.tally};
    }
    if (of.family == KD_PRODUCT || (of.family == KD_SUMS && of.work->nan == KD_NAN_SKIP))
        own.tally = kd_team_tally(team, own.tally);
    return own;
}

KD_INLINE float result_of(task of, kd_running all) {
    switch (of.family) {
    case KD_SUMS:
    case KD_SQUARES: return kd_sums_result(of.work->op, all, of.work->space.cols.count);
    case KD_LOGSUMEXP: return kd_logsumexp_result(all);
    case KD_PRODUCT: return kd_product_result(all);
    default: return all.tally == KD_NOWHERE ? kd_neutral(of.work->op) : kd_key_of(of.work->op, all.level);
    }
}

KD_INLINE void write_result(task of, const kd_line *line, kd_running all) {
    kd_view y = line->space->operand[KD_REDUCE_Y], indices = line->space->operand[KD_REDUCE_INDICES];
    kd_offsets at =
        kd_line_start(line->space, line->index); /* anew, so that no register holds it until now */
    float result = result_of(of, all) * of.work->blend.alpha;
    if (of.work->blend.beta != 0)
        result = __builtin_fmaf(of.work->blend.beta, kd_load(y, at.of[KD_REDUCE_Y]), result);
    kd_store(y, at.of[KD_REDUCE_Y], result);
    if (indices.data)
        ((KD_GLOBAL int64_t *)indices.data)[at.of[KD_REDUCE_INDICES]] =
            all.tally == KD_NOWHERE ? -1 : all.tally;
}

KD_INLINE void conclude(task of, kd_line *line, kd_running own) {
    kd_running all = across_team(of, &line->team, own);
    if (!(line->plan->phases & KD_WRITE))
        kd_leave_partial(line, (kd_partial){all.level, all.sum.total, all.tally});
    else if (kd_line_leads(line))
        write_result(of, line, all);
}

/* The lines that one thread has: those that a pack crosses. */
KD_INLINE int lines_of(kd_form form) {
    return form.schedule == KD_COLUMNS ? KD_COLUMNS_PACK : 1;
}

KD_INLINE void add_chunk(task of, const kd_chunk *chunk, kd_running *own) {
    int lines = lines_of(chunk->form);
    uint32_t words[KD_MAX_VALUES];
    kd_fetch(chunk, KD_REDUCE_X, padding(of), words);
    KD_EACH (line, lines) {
        float values[KD_MAX_VALUES], of_line[KD_MAX_VALUES];
        kd_unpack(chunk, KD_REDUCE_X, words, values); /* for each line, which keeps only its own */
        KD_EACH (i, kd_values_of(chunk->form) / lines)
            of_line[i] = values[i * lines + line];
        add(of, chunk, chunk->form.width / lines, of_line, &own[line]);
    }
}

KD_INLINE void gather(task of, const kd_line *line, kd_running *own) {
    KD_EACH (i, lines_of(line->form))
        own[i] = kd_running_empty(of.family);
    if (line->form.schedule == KD_STRIDED && !(line->plan->phases & KD_GATHER))
        KD_SWEEP_PARTIALS(line, part, merge(of.family, own, part));
    else
        KD_SWEEP(line, chunk, {
            /* Late, so that the next kernel's prefetch fills the gap between the two. */
            if (chunk.progress + chunk.form.packs >= line->packs)
                kd_pdl_launch_dependents();
            add_chunk(of, &chunk, own);
        });
}

/* Splits the team into one for each line of the pack, and leaves the thread's state in own[0]. Memory idles
 * while lines conclude, and this way they do it side by side. */
KD_INLINE void split_team(task of, kd_line *line, kd_running *own) {
    KD_SHARED struct { /* a plane for each field, since whole states would share banks */
        float level[KD_SWEEP_THREADS], total[KD_SWEEP_THREADS];
        int64_t tally[KD_SWEEP_THREADS];
    } given[KD_COLUMNS_PACK - 1];
    uint32_t mask = line->team.mask & line->team.mask / KD_COLUMNS_PACK;
    int shift = __builtin_ctz(line->team.mask ^ mask), kept = (int)(kd_thread() >> shift) % KD_COLUMNS_PACK;
    KD_EACH (i, KD_COLUMNS_PACK) {
        if (i == kept) {
            own[0] = own[i];
        } else {
            int slot = (i ^ kept) - 1;
            given[slot].level[kd_thread()] = own[i].level;
            given[slot].total[kd_thread()] = own[i].sum.total;
            given[slot].tally[kd_thread()] = own[i].tally;
        }
    }
    kd_barrier();
    KD_EACH (i, KD_COLUMNS_PACK - 1) {
        uint32_t from = kd_thread() ^ (i + 1) << shift;
        merge(of.family, own, (kd_partial){given[i].level[from], given[i].total[from], given[i].tally[from]});
    }
    line->team.mask = mask;
    line->index += kept;
}

KD_INLINE void reduce_lines(task of, kd_line *line) {
    kd_running own[KD_COLUMNS_PACK];
    gather(of, line, own);
    int turns = lines_of(line->form);
    if (turns > 1 && kd_team_size(&line->team) >= KD_COLUMNS_PACK) {
        split_team(of, line, own);
        turns = 1;
    }
    /* Moving the states down keeps this loop rolled without indexing registers. */
    KD_ROLLED
    for (int turn = 0; turn < turns; turn++, line->index++) {
        conclude(of, line, own[0]);
        KD_EACH (i, lines_of(line->form) - 1)
            own[i] = own[i + 1];
    }
}

KD_INLINE void reduce(const kd_reduce_call *call, kd_form form) {
    const kd_reduce_work *work = &call->work;
    kd_line line = kd_line_find(&work->space, &call->plan, form);
    kd_use_the_wait(&line);
    kd_pdl_wait();
    enum kd_family family = kd_family_of(work->op);
    if (family == KD_SUMS) /* they have so little arithmetic that the others' branches would show */
        reduce_lines((task){work, KD_SUMS}, &line);
    else
        reduce_lines((task){work, family}, &line);
}

#define DEFINE(name, schedule, values, registers, summary) \
    KD_LINE_KERNELS(reduce, kd_reduce_call, name, schedule, values, registers)
KD_REDUCE_VARIANTS(DEFINE)
