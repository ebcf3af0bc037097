#include "spelling.h"

#include "kernel.h"
#include "message.h"

#include <string.h>

enum { LONGEST_COMPARED = 64, LIST_BYTES = KD_ERROR_BYTES / 2 };

int kd_names_index(kd_names names, kd_word word) {
    const char *name;
    for (int i = 0; (name = names.at(names.subject, i)); i++)
        if (*name && kd_word_is(word, name))
            return i;
    return -1;
}

/* Levenshtein's distance, with a swap of neighbours as one edit. */
static int edit_distance(kd_word a, kd_word b) {
    int rows[3][LONGEST_COMPARED + 1] = {{0}};
    int height = (int)kd_min((int64_t)a.length, LONGEST_COMPARED);
    int width = (int)kd_min((int64_t)b.length, LONGEST_COMPARED);
    for (int i = 0; i <= height; i++) {
        int *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (int j = 0; j <= width; j++) {
            if (!i || !j) {
                row[j] = i + j;
                continue;
            }
            char here = kd_lower(a.at[i - 1]);
            row[j] = (int)kd_min(kd_min(above[j], row[j - 1]) + 1, above[j - 1] + (here != b.at[j - 1]));
            if (i > 1 && j > 1 && here == b.at[j - 2] && kd_lower(a.at[i - 2]) == b.at[j - 1])
                row[j] = (int)kd_min(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[height % 3][width];
}

/* NULL if nothing is near enough to have been meant. */
static const char *nearest(kd_names names, kd_word word) {
    const char *name, *best = NULL;
    int least = LONGEST_COMPARED;
    for (int i = 0; (name = names.at(names.subject, i)); i++) {
        int distance = edit_distance(word, kd_word_of(name));
        int64_t longer = kd_max((int64_t)word.length, (int64_t)strlen(name));
        if (*name && distance < least && 3 * distance <= 2 * longer) {
            least = distance;
            best = name;
        }
    }
    return best;
}

void kd_names_advise(kd_names names, kd_word word) {
    const char *name = nearest(names, word);
    if (name)
        kd_set_error("%s; did you mean '%s'?", kd_last_error(), name);
    char valid[LIST_BYTES] = "";
    bool whole = true;
    for (int i = 0; (name = names.at(names.subject, i)); i++)
        if (*name)
            whole &= kd_append(valid, sizeof valid, "%s%s", *valid ? ", " : "", name);
    if (*valid)
        kd_set_error("%s (valid: %s%s)", kd_last_error(), valid, whole ? "" : "...");
    else
        kd_set_error("%s, which has none", kd_last_error());
}
