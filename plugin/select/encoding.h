/* From a text file as an editor saved it to the plain UTF-8 that libyaml reads as the author saw it. */
#ifndef KD_SELECT_ENCODING_H
#define KD_SELECT_ENCODING_H

#include "report.h"

/* Takes UTF-8, UTF-16 or UTF-32, with any line ending. Bytes of other encodings, which can only matter in
 * comments, become U+FFFD. Characters keep their lines and columns.
 * Returns a string to free, or NULL after reporting why. */
char *kd_plain_text(kd_word bytes, kd_report *report);

#endif
