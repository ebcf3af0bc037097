/* ggml's structs and op numbers change between releases, sometimes without its version number. */
#ifndef KD_GGML_GUARD_H
#define KD_GGML_GUARD_H

#include <stdbool.h>

/* Whether the ggml in this process is the one the backend was built for. If not, logs what differs. */
bool ggml_is_ours(void);

#endif
