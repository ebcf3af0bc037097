#ifndef KD_DRIVERS_GUNZIP_H
#define KD_DRIVERS_GUNZIP_H

#include "target.h"

/* Gives an embedded gzip file's contents, which a NUL follows. Each file is unpacked once, and kept until the
 * plugin is unloaded: HIP does not copy the image of a module, and other contexts want it too. */
kd_status kd_gunzip(const kd_embedded *file, const char **contents);

#endif
