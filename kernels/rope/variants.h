/* rope has one GPU kernel, which gives each pair a thread. */
#ifndef KD_ROPE_VARIANTS_H
#define KD_ROPE_VARIANTS_H

#include "rope/args.h"
#include "rows/plan.h"

KD_PLANNED(kd_rope_call, kd_rope_work);

#endif
