#include "cpu_pool.h"

#include "arch/cpu_mode.h"
#include "cpu_machine.h"
#include "error.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    CACHE_LINE = 64,
    /* Waking a thread takes longer than most ops of a token do, so one spins through the gap between two
     * tokens. After the gap between two ops it lets any other thread have its core. */
    SPIN_NANOSECONDS = 2000000,
    YIELD_NANOSECONDS = 50000,
    SPINS_PER_CLOCK = 32,
    SPARE_SCRATCHES = 64
};

/* Where threads sleep. A bare futex has no lock that a fork could catch closed. */
typedef struct wait_queue {
    _Alignas(CACHE_LINE) atomic_uint wakeups;
    atomic_int sleepers;
} wait_queue;

/* Thread 0 is the caller. Each thread has a share of a launch's tasks, so that a repeated op finds its data
 * in the same cores' caches. A share's tasks are claimed by tickets, which count on from launch to launch:
 * the caller resets nothing, and a thread that comes too late for its launch finds the tickets gone. */
typedef struct worker {
    _Alignas(CACHE_LINE) _Atomic int64_t next_ticket; /* of its share */
    _Atomic int64_t finished;                         /* tasks, of any share and launch */
    _Alignas(CACHE_LINE) kd_pool *pool;
    int64_t seen; /* the first ticket of the last launch that it looked at */
    pthread_t thread;
    void *scratch;
} worker;

/* What a thread must know before it can claim a task. */
typedef struct launch {
    int64_t first_ticket, count;
    int threads;
} launch;

struct kd_pool {
    /* The latest launch, under a seqlock. Only a thread that has claimed a task may read `run` and `args`. */
    _Alignas(CACHE_LINE) _Atomic int64_t first_ticket; /* 0 while the others change */
    _Atomic int64_t count;
    atomic_int width; /* its threads */
    atomic_bool closing;
    kd_task_fn *run;
    const void *args;

    wait_queue work, done;
    wait_queue unused; /* for the workers beyond `width`, which do not spin */

    /* The callers'. */
    _Alignas(CACHE_LINE) atomic_bool taken;
    int64_t launched; /* tasks; for whoever has taken the workers */
    void *_Atomic spare[SPARE_SCRATCHES];

    _Alignas(CACHE_LINE) pid_t process;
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

typedef bool condition(const worker *self);

static bool spin_until(const worker *self, condition *ready) {
    for (int64_t start = 0;;) {
        for (int spin = 0; spin < SPINS_PER_CLOCK; spin++) {
            if (ready(self))
                return true;
            kd_spin_pause();
        }
        const int64_t now = nanoseconds();
        if (!start)
            start = now;
        else if (now - start > SPIN_NANOSECONDS)
            return false;
        else if (now - start > YIELD_NANOSECONDS)
            sched_yield();
    }
}

static void sleep_unless(const worker *self, condition *ready, wait_queue *queue) {
    unsigned wakeups = atomic_load(&queue->wakeups);
    atomic_fetch_add(&queue->sleepers, 1);
    if (!ready(self))
        syscall(SYS_futex, &queue->wakeups, FUTEX_WAIT_PRIVATE, wakeups, NULL, NULL, 0);
    atomic_fetch_sub(&queue->sleepers, 1);
}

static void wait_until(const worker *self, condition *ready, wait_queue *queue) {
    while (!spin_until(self, ready))
        sleep_unless(self, ready, queue);
}

static int number_of(const worker *self) {
    return (int)(self - self->pool->workers);
}

static bool has_news(const worker *self) {
    const int64_t first_ticket = atomic_load(&self->pool->first_ticket);
    return (first_ticket && first_ticket != self->seen) || atomic_load(&self->pool->closing);
}

static bool is_in_use(const worker *self) {
    return number_of(self) < atomic_load(&self->pool->width) || atomic_load(&self->pool->closing);
}

static bool all_have_finished(const worker *caller) {
    const kd_pool *pool = caller->pool;
    int64_t finished = 0;
    for (int i = 0; i < pool->threads; i++)
        finished += atomic_load(&pool->workers[i].finished);
    return finished == pool->launched;
}

/* The number of a task within a share of `size`, or -1 if none is left. */
static int64_t claim(worker *owner, int64_t first_ticket, int64_t size) {
    int64_t next = atomic_load_explicit(&owner->next_ticket, memory_order_relaxed), ticket;
    do {
        ticket = kd_max(next, first_ticket);
        if (ticket >= first_ticket + size)
            return -1;
    } while (!atomic_compare_exchange_weak(&owner->next_ticket, &next, ticket + 1));
    return ticket - first_ticket;
}

/* Runs what is left of the thread's own share, and then of the others'. */
static void take_part(worker *self, launch work, void *scratch) {
    kd_pool *pool = self->pool;
    const int shares = (int)kd_min(work.threads, work.count);
    const int64_t least = work.count / shares, longer = work.count % shares;
    for (int i = 0; i < shares; i++) {
        const int share = (number_of(self) + i) % shares;
        const int64_t first = share * least + kd_min(share, longer), size = least + (share < longer);
        int64_t finished = 0;
        for (int64_t task; (task = claim(&pool->workers[share], work.first_ticket, size)) >= 0; finished++)
            pool->run(pool->args, first + task, scratch);
        if (finished) {
            atomic_fetch_add(&self->finished, finished);
            wake(&pool->done, 1);
        }
    }
}

/* False if the caller has begun to announce another. */
static bool read_launch(const kd_pool *pool, launch *work) {
    work->first_ticket = atomic_load(&pool->first_ticket);
    work->count = atomic_load(&pool->count);
    work->threads = atomic_load(&pool->width);
    return work->first_ticket && work->first_ticket == atomic_load(&pool->first_ticket);
}

static void *serve(void *argument) {
    worker *self = argument;
    kd_pool *pool = self->pool;
    kd_float_mode_enter();
    for (;;) {
        while (!is_in_use(self))
            sleep_unless(self, is_in_use, &pool->unused);
        wait_until(self, has_news, &pool->work);
        if (atomic_load(&pool->closing))
            return NULL;
        launch work;
        if (read_launch(pool, &work)) {
            self->seen = work.first_ticket;
            if (number_of(self) < work.threads)
                take_part(self, work, self->scratch);
        }
    }
}

/* In a huge page, it spreads evenly over the second-level cache's sets. */
static kd_status new_scratch(void **scratch) {
    _Static_assert(KD_HUGE_PAGE - KD_CPU_SCRATCH_BYTES >= 0, "scratch must fit in a huge page");
    *scratch = aligned_alloc(KD_HUGE_PAGE, KD_HUGE_PAGE);
    if (!*scratch)
        return kd_fail(KD_OUT_OF_MEMORY, "cpu: no memory for a thread's %d bytes of scratch", KD_HUGE_PAGE);
    madvise(*scratch, KD_HUGE_PAGE, MADV_HUGEPAGE);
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

static void announce(kd_pool *pool, const kd_tasks *tasks, launch work) {
    const int earlier_width = atomic_load_explicit(&pool->width, memory_order_relaxed);
    atomic_store_explicit(&pool->first_ticket, 0, memory_order_relaxed);
    pool->run = tasks->run;
    pool->args = tasks->args;
    atomic_store_explicit(&pool->count, work.count, memory_order_release);
    if (work.threads != earlier_width)
        atomic_store(&pool->width, work.threads);
    atomic_store(&pool->first_ticket, work.first_ticket);
    if (work.threads > earlier_width)
        wake(&pool->unused, INT_MAX);
    wake(&pool->work, work.threads < earlier_width ? INT_MAX : work.count - 1);
}

static void run_together(kd_pool *pool, const kd_tasks *tasks, void *scratch) {
    const launch work = {pool->launched + 1, tasks->count, (int)kd_min(tasks->threads, pool->threads)};
    pool->launched += tasks->count;
    announce(pool, tasks, work);
    take_part(pool->workers, work, scratch);
    wait_until(pool->workers, all_have_finished, &pool->done);
}

kd_status kd_pool_run(kd_pool *pool, const kd_tasks *tasks) {
    void *scratch;
    KD_TRY(borrow_scratch(pool, &scratch));
    kd_float_mode hosts = kd_float_mode_enter();
    if (tasks->count > 1 && tasks->threads > 1 && !atomic_exchange(&pool->taken, true)) {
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
    pool->workers[0].pool = pool;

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
    wake(&pool->unused, INT_MAX);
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
