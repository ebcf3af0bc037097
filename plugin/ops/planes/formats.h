/* The block formats, for descriptions and for the hosts that work from those. */
#ifndef KD_OPS_PLANES_FORMATS_H
#define KD_OPS_PLANES_FORMATS_H

#include <kerndial/kerndial.h>

/* Indexed by enum kd_block_format. */
extern const char *const kd_format_words[];

/* A format that does not exist gives zeros. */
kd_format_info kd_format_info_of(int32_t format);

/* How many weights a plane's rows stand for, rounded down to whole blocks; 0 for an absent plane. */
int64_t kd_weights_in_row(int32_t format, const kd_tensor *codes);

#endif
