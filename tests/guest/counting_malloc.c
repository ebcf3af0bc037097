#include "counting_malloc.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* glibc's own allocator, or ASan's, by the second names that they export. */
#ifdef KD_OVER_ASAN
#define SYSTEM(name) __asm__("__interceptor_" name)

/* LeakSanitizer excuses the dynamic linker's blocks by their caller, which from here on is this file. */
const char *excused_leaks(void) __asm__("__lsan_default_suppressions");
const char *excused_leaks(void) {
    return "leak:ld-linux";
}
#else
#define SYSTEM(name) __asm__("__libc_" name)
#endif
void *system_malloc(size_t size) SYSTEM("malloc");
void *system_calloc(size_t count, size_t size) SYSTEM("calloc");
void *system_realloc(void *block, size_t size) SYSTEM("realloc");
void *system_memalign(size_t alignment, size_t size) SYSTEM("memalign");
void system_free(void *block) SYSTEM("free");

static atomic_long live;
static _Thread_local struct {
    long countdown;
    const char *library;
    bool failed;
} fault;

long live_blocks(void) {
    return live;
}

void fail_allocation(long nth, const char *library) {
    fault.countdown = nth;
    fault.library = library;
    fault.failed = false;
}

bool stop_failing(void) {
    fault.countdown = 0;
    return fault.failed;
}

static bool must_fail(const void *caller) {
    Dl_info place;
    if (!fault.countdown)
        return false;
    if (fault.library && !(dladdr(caller, &place) && !strcmp(place.dli_fname, fault.library)))
        return false;
    if (--fault.countdown)
        return false;
    errno = ENOMEM;
    fault.failed = true;
    return true;
}

#define MUST_FAIL() must_fail(__builtin_return_address(0))

static void *counted(void *block) {
    live += block != NULL;
    return block;
}

void *malloc(size_t size) {
    return MUST_FAIL() ? NULL : counted(system_malloc(size));
}

void *calloc(size_t count, size_t size) {
    return MUST_FAIL() ? NULL : counted(system_calloc(count, size));
}

void *aligned_alloc(size_t alignment, size_t size) {
    return MUST_FAIL() ? NULL : counted(system_memalign(alignment, size));
}

int posix_memalign(void **block, size_t alignment, size_t size) {
    void *made = MUST_FAIL() ? NULL : counted(system_memalign(alignment, size));
    if (made)
        *block = made;
    return made ? 0 : ENOMEM;
}

void *realloc(void *block, size_t size) {
    if (MUST_FAIL())
        return NULL;
    live -= block && !size;
    return block ? system_realloc(block, size) : counted(system_malloc(size));
}

void free(void *block) {
    live -= block != NULL;
    system_free(block);
}
