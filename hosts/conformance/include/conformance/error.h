#ifndef KD_CONFORMANCE_LAST_ERROR_H
#define KD_CONFORMANCE_LAST_ERROR_H

/* Why this thread's latest call into this library failed. */
const char *kd_conformance_error(void);

#endif
