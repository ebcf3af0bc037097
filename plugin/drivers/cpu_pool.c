#include "cpu_pool.h"

#include "arch/cpu_mode.h"
#include "error.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    CACHE_LINE = 64,
    SPIN_NANOSECONDS =
        100000, /* spans the gap between two ops of a token, and costs an idle server nothing */
    SPINS_PER_CLOCK = 32,
    SPARE_SCRATCHES = 64
};

/* Where threads sleep. A bare futex has no lock that a fork could catch closed. */
typedef struct wait_queue {
    _Alignas(CACHE_LINE) atomic_uint wakeups;
    atomic_int sleepers;
} wait_queue;

/* Thread 0 is the caller, and has only a share. */
typedef struct worker {
    /* Its share of the launch. A repeated op then finds its data in the same cores' caches. */
    _Alignas(CACHE_LINE) _Atomic int64_t next;
    int64_t end;
    kd_pool *pool;
    pthread_t thread;
    void *scratch;
} worker;

struct kd_pool {
    /* Whoever takes `unclaimed` down from above zero is owed a task, and the launch lasts until it is done.
     */
    _Alignas(CACHE_LINE) _Atomic int64_t unclaimed;
    kd_tasks tasks;
    int shares;
    atomic_bool closing;
    _Alignas(CACHE_LINE) _Atomic int64_t unfinished;
    wait_queue work, done;
    _Alignas(CACHE_LINE) atomic_bool taken;
    void *_Atomic spare[SPARE_SCRATCHES]; /* for callers */
    pid_t process;
    int threads;
    worker workers[];
};

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void wake(wait_queue *queue, int64_t wanted) {
    if (!atomic_load(&queue->sleepers))
        return;
    atomic_fetch_add(&queue->wakeups, 1);
    syscall(SYS_futex, &queue->wakeups, FUTEX_WAKE_PRIVATE, (int)kd_min(wanted, INT_MAX), NULL, NULL, 0);
}

static bool spin_until(kd_pool *pool, bool (*ready)(kd_pool *)) {
    for (int64_t deadline = 0;;) {
        for (int spin = 0; spin < SPINS_PER_CLOCK; spin++) {
            if (ready(pool))
                return true;
            kd_spin_pause();
        }
        if (!deadline)
            deadline = nanoseconds() + SPIN_NANOSECONDS;
        else if (nanoseconds() > deadline)
            return false;
    }
}

static void wait_until(kd_pool *pool, bool (*ready)(kd_pool *), wait_queue *queue) {
    while (!spin_until(pool, ready)) {
        unsigned wakeups = atomic_load(&queue->wakeups);
        atomic_fetch_add(&queue->sleepers, 1);
        if (!ready(pool))
            syscall(SYS_futex, &queue->wakeups, FUTEX_WAIT_PRIVATE, wakeups, NULL, NULL, 0);
        atomic_fetch_sub(&queue->sleepers, 1);
    }
}

static bool is_wanted(kd_pool *pool) {
    return atomic_load(&pool->unclaimed) > 0 || atomic_load(&pool->closing);
}

static bool is_finished(kd_pool *pool) {
    return atomic_load(&pool->unfinished) == 0;
}

/* Takes the task that is owed from `*share`, or moves on to one that has any left. */
static int64_t claim(kd_pool *pool, int *share) {
    for (;; ++*share) {
        worker *owner = &pool->workers[*share % pool->shares];
        if (atomic_load_explicit(&owner->next, memory_order_relaxed) >= owner->end)
            continue;
        int64_t task = atomic_fetch_add_explicit(&owner->next, 1, memory_order_relaxed);
        if (task < owner->end)
            return task;
    }
}

static void run_unclaimed(kd_pool *pool, int thread, void *scratch) {
    int64_t finished = 0;
    for (int share = thread; atomic_fetch_sub(&pool->unclaimed, 1) > 0; finished++)
        pool->tasks.run(pool->tasks.args, claim(pool, &share), scratch);
    if (finished && atomic_fetch_sub(&pool->unfinished, finished) == finished)
        wake(&pool->done, 1);
}

static void *serve(void *argument) {
    worker *self = argument;
    kd_float_mode_enter();
    for (;;) {
        wait_until(self->pool, is_wanted, &self->pool->work);
        if (atomic_load(&self->pool->closing))
            return NULL;
        run_unclaimed(self->pool, (int)(self - self->pool->workers), self->scratch);
    }
}

static kd_status new_scratch(void **scratch) {
    *scratch = aligned_alloc(CACHE_LINE, KD_CPU_SCRATCH_BYTES);
    if (!*scratch)
        return kd_fail(KD_OUT_OF_MEMORY, "cpu: no memory for a thread's %d bytes of scratch",
                       KD_CPU_SCRATCH_BYTES);
    return KD_OK;
}

static kd_status borrow_scratch(kd_pool *pool, void **scratch) {
    for (int slot = 0; slot < SPARE_SCRATCHES; slot++) {
        *scratch = atomic_exchange(&pool->spare[slot], NULL);
        if (*scratch)
            return KD_OK;
    }
    return new_scratch(scratch);
}

static void return_scratch(kd_pool *pool, void *scratch) {
    for (int slot = 0; slot < SPARE_SCRATCHES && scratch; slot++)
        scratch = atomic_exchange(&pool->spare[slot], scratch);
    free(scratch);
}

static void run_together(kd_pool *pool, const kd_tasks *tasks, void *scratch) {
    pool->tasks = *tasks;
    pool->shares = (int)kd_min(pool->threads, tasks->count);
    for (int i = 0; i < pool->shares; i++) {
        atomic_store_explicit(&pool->workers[i].next, tasks->count * i / pool->shares, memory_order_relaxed);
        pool->workers[i].end = tasks->count * (i + 1) / pool->shares;
    }
    atomic_store_explicit(&pool->unfinished, tasks->count, memory_order_relaxed);
    atomic_store(&pool->unclaimed, tasks->count);
    wake(&pool->work, tasks->count - 1);
    run_unclaimed(pool, 0, scratch);
    wait_until(pool, is_finished, &pool->done);
}

kd_status kd_pool_run(kd_pool *pool, const kd_tasks *tasks) {
    void *scratch;
    KD_TRY(borrow_scratch(pool, &scratch));
    kd_float_mode hosts = kd_float_mode_enter();
    if (tasks->count > 1 && pool->threads > 1 && !atomic_exchange(&pool->taken, true)) {
        run_together(pool, tasks, scratch);
        atomic_store_explicit(&pool->taken, false, memory_order_release);
    } else {
        for (int64_t task = 0; task < tasks->count; task++)
            tasks->run(tasks->args, task, scratch);
    }
    kd_float_mode_leave(hosts);
    return_scratch(pool, scratch);
    return KD_OK;
}

static kd_status start_worker(kd_pool *pool) {
    worker *next = &pool->workers[pool->threads];
    next->pool = pool;
    KD_TRY(new_scratch(&next->scratch));
    int error = pthread_create(&next->thread, NULL, serve, next);
    if (error) {
        free(next->scratch);
        return kd_fail(KD_OUT_OF_MEMORY, "cpu: cannot start thread %d: %s", pool->threads + 1,
                       strerror(error));
    }
    pthread_setname_np(next->thread, "kerndial");
    pool->threads++;
    return KD_OK;
}

/* Workers inherit a full signal mask, so the host's handlers run on the host's threads only. */
static kd_status start_workers(kd_pool *pool, int count) {
    sigset_t all, hosts;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &hosts);
    kd_status status = KD_OK;
    while (status == KD_OK && pool->threads < count)
        status = start_worker(pool);
    pthread_sigmask(SIG_SETMASK, &hosts, NULL);
    return status;
}

kd_status kd_pool_create(int threads, kd_pool **created) {
    size_t bytes = kd_ceil_div(sizeof(kd_pool) + threads * sizeof(worker), CACHE_LINE) * CACHE_LINE;
    kd_pool *pool = aligned_alloc(CACHE_LINE, bytes);
    if (!pool)
        return kd_fail(KD_OUT_OF_MEMORY, "cpu: no memory for a pool of %d threads", threads);
    memset(pool, 0, bytes);
    pool->process = getpid();
    pool->threads = 1;

    void *scratch;
    kd_status status = new_scratch(&scratch);
    if (status == KD_OK) {
        return_scratch(pool, scratch);
        status = start_workers(pool, threads);
    }
    if (status == KD_OK)
        *created = pool;
    else
        kd_pool_destroy(pool);
    return status;
}

void kd_pool_destroy(kd_pool *pool) {
    atomic_store(&pool->closing, true);
    wake(&pool->work, INT_MAX);
    bool forked = getpid() != pool->process;
    for (int i = 1; i < pool->threads; i++) {
        if (!forked)
            pthread_join(pool->workers[i].thread, NULL);
        free(pool->workers[i].scratch);
    }
    for (int slot = 0; slot < SPARE_SCRATCHES; slot++)
        free(atomic_load(&pool->spare[slot]));
    free(pool);
}
