/* The calling thread's error message. */
#ifndef KD_ERROR_H
#define KD_ERROR_H

#include "kernel.h"

enum { KD_ERROR_BYTES = 2048 };

const char *kd_last_error(void);

#endif
