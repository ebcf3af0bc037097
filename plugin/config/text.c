#include "text.h"

#include <iconv.h>
#include <stdlib.h>
#include <string.h>

/* What editors and web pages leave in a file, unseen. No replacement is longer than what it replaces. */
static const struct {
    const char *found, *meant;
    bool in_comments_too; /* since libyaml would refuse it there, or end the comment */
} blanks[] = {{"\r\n", "\n", true}, {"\r", "\n", true},      {"\f", " ", true},     {"\x1a", "", true},
              {"\ufeff", "", true}, {"\xc2\x85", " ", true}, {"\u2028", " ", true}, {"\u2029", " ", true},
              {"\u00a0", " "},      {"\u2000", " "},         {"\u2001", " "},       {"\u2002", " "},
              {"\u2003", " "},      {"\u2004", " "},         {"\u2005", " "},       {"\u2006", " "},
              {"\u2007", " "},      {"\u2008", " "},         {"\u2009", " "},       {"\u200a", " "},
              {"\u202f", " "},      {"\u3000", " "},         {"\u200b", ""}};

static size_t replace_blanks(char *text, size_t length) {
    size_t kept = 0;
    bool in_comment = false;
    for (const char *at = text; at < text + length;) {
        kd_word next = {at, 1};
        size_t taken = 1;
        for (int i = 0; (*at < ' ' || *at > '~') && next.at == at && i < KD_COUNT(blanks); i++) {
            if ((!in_comment || blanks[i].in_comments_too) &&
                !strncmp(at, blanks[i].found, strlen(blanks[i].found))) {
                next = kd_word_of(blanks[i].meant);
                taken = strlen(blanks[i].found);
            }
        }
        in_comment = *next.at == '#' || (in_comment && *next.at != '\n');
        if (next.length)
            text[kept++] = *next.at;
        at += taken;
    }
    text[kept] = '\0';
    return kept;
}

/* libyaml refuses tabs on a line without content, and after a dash. Those that indent are left to it. */
static void replace_harmless_tabs(char *line) {
    while (*line) {
        char *content = line + strspn(line, " \t"), *end = content + strspn(content, " \t-");
        for (char *at = strchr("#\n", *content) ? line : content; at < end; at++)
            if (*at == '\t')
                *at = ' ';
        line = strchrnul(end, '\n');
        line += *line == '\n';
    }
}

static bool convert_utf16(kd_word file, char *text, size_t *length) {
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return false;
    char *from = (char *)file.at, *to = text;
    bool converted = !iconv(converter, &from, &file.length, &to, &(size_t){2 * file.length});
    iconv_close(converter);
    *length = (size_t)(to - text);
    return converted;
}

char *kd_config_text_of(kd_word file, size_t *length, kd_report *report) {
    char *text = calloc(2 * file.length + 1, 1);
    if (!text) {
        report->out_of_memory = true;
        return NULL;
    }
    *length = file.length;
    if (strncmp(file.at, "\xff\xfe", 2) != 0 && strncmp(file.at, "\xfe\xff", 2) != 0) {
        memcpy(text, file.at, file.length);
    } else if (!convert_utf16(file, text, length)) {
        kd_report_error(report, (kd_position){1, 1},
                        "the file cannot be read as UTF-16; " KD_ENCODING_ADVICE);
        free(text);
        return NULL;
    }
    *length = replace_blanks(text, *length);
    replace_harmless_tabs(text);
    return text;
}
