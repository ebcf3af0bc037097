/* Replaces the C library's allocator in the whole process, to count blocks and to fail on request. */
#ifndef KD_TEST_GUEST_COUNTING_MALLOC_H
#define KD_TEST_GUEST_COUNTING_MALLOC_H

#include <stdbool.h>

long live_blocks(void);

/* Makes this thread's nth allocation from now fail. If `library` is not NULL, only those that it makes
 * directly count. */
void fail_allocation(long nth, const char *library);

/* Tells whether one has failed. */
bool stop_failing(void);

#endif
