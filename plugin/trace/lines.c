#include "lines.h"

#include "config/problem.h"
#include "cost.h"
#include "notation/notation.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_BYTES = 64 << 20, MOST_COUNT_BYTES = sizeof KD_TRACE_DROPPED + 20 };

/* A line, cut at its count. Lines that differ only there are merged. */
typedef struct entry {
    enum { DEVICE, COUNTED, TYPED /* by a person, with no count */ } kind;
    const char *device; /* `before` of the device line that it is or follows; empty before the first */
    const char *before, *after;
    uint64_t count, cost;
    struct entry *device_entry; /* NULL before the first device line */
} entry;

static const char *after_mark(const char *text) {
    return text + (strncmp(text, "\ufeff", strlen("\ufeff")) ? 0 : strlen("\ufeff"));
}

/* In any spacing and letter case. */
static bool is_header(kd_word line) {
    const char *expected = KD_TRACE_HEADER;
    for (size_t i = 0; i < line.length; i++) {
        expected += *expected == ' ';
        if (!kd_is_space(line.at[i]) && kd_lower(line.at[i]) != *expected++)
            return false;
    }
    return !*expected;
}

bool kd_is_trace(const char *text) {
    bool blank = true;
    for (text = after_mark(text); *text; text += strspn(text, "\r\n")) {
        size_t length = strcspn(text, "\r\n");
        kd_word line = kd_word_trim((kd_word){text, length});
        if (is_header(line))
            return true;
        if (line.length && line.at[0] != '#')
            return false;
        blank &= !line.length;
        text += length;
    }
    return blank;
}

static char *trim(char *text) {
    kd_word word = kd_word_trim(kd_word_of(text));
    text += word.at - text;
    text[word.length] = '\0';
    return text;
}

static bool is_count(kd_item item, const char *name, uint64_t *count) {
    int64_t number;
    if (!item.value.at || !kd_word_is(item.name, name) || kd_word_integer(item.value, &number) || number < 0)
        return false;
    *count = (uint64_t)number;
    return true;
}

static entry cut_line(char *line, const char *device) {
    const char *rest = kd_notation_comment(line);
    uint64_t count = 0;
    kd_item item;
    kd_notation_next(&rest, &item);
    if (*line != '#' && is_count(item, "count", &count)) {
        *strchr(line, '#') = '\0';
        return (entry){COUNTED, device, trim(line), rest, count};
    }
    if (*line != '#' || !item.value.at || !kd_word_is(item.name, "device"))
        return (entry){TYPED, device, line, ""};

    char *fields = line + (item.name.at - line);
    while (kd_notation_next(&rest, &item)) {
        if (is_count(item, "dropped", &count)) {
            line[item.name.at - line] = '\0';
            return (entry){DEVICE, fields, trim(fields), rest, count};
        }
    }
    return (entry){DEVICE, fields, fields, ""};
}

/* Adds to `count` entries, and returns how many there are then. */
static size_t cut_lines(char *text, entry *entries, size_t count, size_t room) {
    const char *device = "";
    text += after_mark(text) - text;
    for (char *line; count < room && (line = strsep(&text, "\r\n"));) {
        line = trim(line);
        if (*line && !is_header(kd_word_of(line))) {
            entries[count] = cut_line(line, device);
            device = entries[count++].device;
        }
    }
    return count;
}

static int compare_texts(const void *a, const void *b) {
    const entry *left = a, *right = b;
    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): it forgets that cut_lines keeps within `room` */
    int order = left->device == right->device ? 0 : strverscmp(left->device, right->device);
    if (!order)
        order = (int)left->kind - (int)right->kind;
    if (!order)
        order = strverscmp(left->before, right->before);
    return order ? order : strcmp(left->after, right->after);
}

static uint64_t cost_of(const entry *line) {
    kd_problem problem;
    bool known = line->kind == COUNTED && kd_problem_read(line->before, 1, &problem) == KD_OK;
    return known ? kd_saturating_mad(line->count, kd_call_cost(&problem), 0) : 0;
}

/* Joins equal lines, and lists those that remain. Returns how many. */
static size_t join_equal(entry *entries, size_t total, entry **list) {
    qsort(entries, total, sizeof *entries, compare_texts);
    size_t count = 0;
    entry *device = NULL;
    for (size_t i = 0; i < total; i++) {
        entry *line = &entries[i];
        if (i + 1 < total && !compare_texts(line, line + 1)) {
            line[1].count = kd_saturating_mad(line->count, 1, line[1].count);
            continue;
        }
        device = line->kind == DEVICE ? line : device;
        line->device_entry = device;
        line->cost = line->kind == DEVICE ? UINT64_MAX : cost_of(line);
        list[count++] = line;
    }
    return count;
}

/* Ties keep the order of compare_texts. */
static int compare_costs(const void *a, const void *b) {
    const entry *left = *(entry *const *)a, *right = *(entry *const *)b;
    if (left->cost != right->cost)
        return left->cost > right->cost ? -1 : 1;
    return (left > right) - (left < right);
}

static int compare_places(const void *a, const void *b) {
    uintptr_t left = (uintptr_t)(*(entry *const *)a)->device_entry;
    uintptr_t right = (uintptr_t)(*(entry *const *)b)->device_entry;
    return left == right ? compare_costs(a, b) : left < right ? -1 : 1;
}

/* Beyond the file's limit, the cheapest lines go into their device's `dropped`. Returns how many remain. */
static size_t drop_cheapest(entry **list, size_t count) {
    qsort((void *)list, count, sizeof *list, compare_costs);
    size_t kept = 0, bytes = sizeof KD_TRACE_HEADER;
    for (size_t i = 0; i < count; i++) {
        entry *line = list[i], *device = line->device_entry;
        bytes += strlen(line->before) + MOST_COUNT_BYTES + strlen(line->after);
        if (bytes > MOST_BYTES && line->kind == COUNTED && device)
            device->count = kd_saturating_mad(line->count, 1, device->count);
        else
            list[kept++] = line;
    }
    return kept;
}

static char *print(entry *const *list, size_t count, size_t *length) {
    char *text = NULL;
    FILE *stream = open_memstream(&text, length);
    bool printed = stream && fputs(KD_TRACE_HEADER "\n", stream) >= 0;
    for (size_t i = 0; printed && i < count; i++) {
        const entry *line = list[i];
        if (line->kind == TYPED)
            printed = fprintf(stream, "%s\n", line->before) >= 0;
        else
            printed = fprintf(stream, "%s%s%s%" PRIu64 "%s\n", line->kind == DEVICE ? "# " : "", line->before,
                              line->kind == DEVICE ? KD_TRACE_DROPPED : KD_TRACE_COUNT, line->count,
                              line->after) >= 0;
    }
    if (stream && !fclose(stream) && printed)
        return text;
    free(text);
    return NULL;
}

static size_t most_lines(const char *text) {
    size_t count = 1;
    for (; (text = strpbrk(text, "\r\n")); text += strspn(text, "\r\n"))
        count++;
    return count;
}

char *kd_trace_merge(char *first, char *second, size_t *length) {
    size_t room = most_lines(first) + most_lines(second);
    entry *entries = calloc(room, sizeof *entries), **list = (entry **)calloc(room, sizeof *list);
    char *text = NULL;
    if (entries && list) {
        size_t count = cut_lines(second, entries, cut_lines(first, entries, 0, room), room);
        count = drop_cheapest(list, join_equal(entries, count, list));
        qsort((void *)list, count, sizeof *list, compare_places);
        text = print(list, count, length);
    }
    free(entries);
    free((void *)list);
    return text;
}
