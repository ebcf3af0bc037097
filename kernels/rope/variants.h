/* rope has one GPU kernel, which gives each pair a thread. */
#ifndef KD_ROPE_VARIANTS_H
#define KD_ROPE_VARIANTS_H

#include "common/plan.h"
#include "rope/args.h"

KD_PLANNED(kd_rope_call, kd_rope_work);

#endif
