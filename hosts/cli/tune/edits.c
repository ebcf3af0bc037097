#include "tune/edits.h"

#include <stdlib.h>
#include <string.h>

typedef struct edit {
    size_t start, end;             /* in the content */
    size_t added_start, added_end; /* in the list's text */
} edit;

void add_edit(edit_list *edits, size_t start, size_t end) {
    size_t from = edits->count ? edits->items[edits->count - 1].added_end : 0;
    edits->items = resize(edits->items, edits->count + 1, sizeof(edit));
    edits->items[edits->count++] = (edit){start, end, from, edits->added.length};
}

void free_edits(edit_list *edits) {
    text_free(&edits->added);
    free(edits->items);
}

static int in_order(const void *a, const void *b) {
    const edit *x = a, *y = b;
    if (x->start != y->start)
        return x->start < y->start ? -1 : 1;
    return (x->added_end > y->added_end) - (x->added_end < y->added_end);
}

static const char *after_character(const char *at) {
    if (!strncmp(at, "\r\n", 2))
        return at + 2;
    for (at += *at != '\0'; (*at & 0xc0) == 0x80;)
        at++;
    return at;
}

/* The same place in the content and in the file. They agree character by character, but for these invisible
 * ones, which the plugin drops. */
typedef struct place {
    const char *content, *file;
} place;

static bool is_dropped(place here) {
    static const char *const invisible[] = {"\ufeff", "\u200b", "\x1a"};
    for (int i = 0; i < COUNT(invisible); i++)
        if (!strncmp(here.file, invisible[i], strlen(invisible[i])))
            return strncmp(here.content, invisible[i], strlen(invisible[i])) != 0;
    return false;
}

static place advanced(place here, const char *until) {
    for (; here.content < until; here.file = after_character(here.file))
        if (!is_dropped(here))
            here.content = after_character(here.content);
    return here;
}

void write_edited(edit_list *edits, const char *content, const char *file, FILE *to) {
    bool utf16 = file && (!strncmp(file, "\xff\xfe", 2) || !strncmp(file, "\xfe\xff", 2));
    place here = {content, file && !utf16 ? file : content};
    const char *first_break = here.file + strcspn(here.file, "\r\n");
    const char *line_break = *first_break != '\r' ? "\n" : first_break[1] == '\n' ? "\r\n" : "\r";
    if (edits->count)
        qsort(edits->items, edits->count, sizeof(edit), in_order);
    for (size_t i = 0; i < edits->count; i++) {
        const edit *change = &edits->items[i];
        place start = advanced(here, content + change->start);
        fwrite(here.file, 1, (size_t)(start.file - here.file), to);
        for (size_t at = change->added_start; at < change->added_end; at++)
            fputs(edits->added.chars[at] == '\n' ? line_break : (char[]){edits->added.chars[at], '\0'}, to);
        here = advanced(start, content + change->end);
    }
    fputs(here.file, to);
}
