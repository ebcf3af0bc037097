#include "encoding.h"

#include <stdlib.h>
#include <string.h>

enum { BYTE_ORDER_MARK = 0xfeff, REPLACEMENT = 0xfffd, DOS_END_OF_FILE = 0x1a };
enum { HIGH_SURROGATES = 0xd800, LOW_SURROGATES = 0xdc00, SURROGATES_END = 0xe000 };

typedef struct decoder {
    const unsigned char *at, *end;
    int unit_bytes;
    bool big_endian;
} decoder;

static uint32_t take_unit(decoder *in) {
    if (in->end - in->at < in->unit_bytes) {
        in->at = in->end;
        return REPLACEMENT;
    }
    uint32_t unit = 0;
    for (int i = 0; i < in->unit_bytes; i++)
        unit = unit << 8 | in->at[in->big_endian ? i : in->unit_bytes - 1 - i];
    in->at += in->unit_bytes;
    return unit;
}

/* As YAML 1.2 does it: a file starts with a byte order mark or an ASCII character. */
static decoder decoder_for(kd_word bytes) {
    const unsigned char *start = (const unsigned char *)bytes.at, *end = start + bytes.length;
    for (int unit_bytes = 4; unit_bytes > 1; unit_bytes /= 2) {
        for (int big_endian = 0; big_endian < 2; big_endian++) {
            decoder guess = {start, end, unit_bytes, big_endian}, probe = guess;
            uint32_t first = take_unit(&probe);
            if (first == BYTE_ORDER_MARK || (first && first < 0x80))
                return guess;
        }
    }
    return (decoder){start, end, 1, false};
}

static uint32_t take_utf8_tail(decoder *in, uint32_t lead) {
    int more = lead >= 0xf0 ? 3 : lead >= 0xe0 ? 2 : 1;
    if (lead < 0xc2 || lead > 0xf4 || in->end - in->at < more)
        return REPLACEMENT;
    uint32_t code = lead & (0x3fu >> more);
    for (int i = 0; i < more; i++) {
        if ((in->at[i] & 0xc0) != 0x80)
            return REPLACEMENT;
        code = code << 6 | (in->at[i] & 0x3f);
    }
    in->at += more;
    return code < 0x80 ? REPLACEMENT : code;
}

static uint32_t take_character(decoder *in) {
    uint32_t code = take_unit(in);
    if (in->unit_bytes == 2 && code >> 10 == HIGH_SURROGATES >> 10) {
        decoder pair = *in;
        if (take_unit(&pair) >> 10 == LOW_SURROGATES >> 10)
            *in = pair;
    }
    return in->unit_bytes == 1 && code >= 0x80 ? take_utf8_tail(in, code) : code;
}

static uint32_t peek_character(decoder in) {
    return in.at < in.end ? take_character(&in) : '\n';
}

/* What stands for a character; 0 for nothing. libyaml would end a comment at U+0085, U+2028 and U+2029. */
static uint32_t plain_character(uint32_t code) {
    if (code == BYTE_ORDER_MARK || code == 0x200b || code == DOS_END_OF_FILE)
        return 0;
    if (code == '\f' || code == 0xa0 || (code >= 0x2000 && code <= 0x200a) || code == 0x2028 ||
        code == 0x2029 || code == 0x202f || code == 0x3000)
        return ' ';
    if (code == 0x2018 || code == 0x2019)
        return '\'';
    if (code == 0x201c || code == 0x201d)
        return '"';
    bool unprintable = (code >= 0x7f && code < 0xa0) || (code >= HIGH_SURROGATES && code < SURROGATES_END) ||
                       code > REPLACEMENT;
    return unprintable ? REPLACEMENT : code;
}

/* Takes at most three bytes, as no plain character is above U+FFFD. */
static char *put_utf8(char *out, uint32_t code) {
    int more = code < 0x80 ? 0 : code < 0x800 ? 1 : 2;
    *out++ = (char)((more ? 0xff80u >> more : 0) | code >> 6 * more);
    while (more--)
        *out++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return out;
}

/* libyaml refuses some tabs that change no meaning. Those that indent are left for it to judge. */
static void blank_harmless_tabs(char *line) {
    while (*line) {
        char *content = line + strspn(line, " \t"), *end = strchrnul(content, '\n');
        for (char *at = content == end || *content == '#' ? line : content; at < end; at++)
            if (*at == '\t')
                *at = ' ';
        line = *end ? end + 1 : end;
    }
}

char *kd_plain_text(kd_word bytes, kd_report *report) {
    char *text = malloc(3 * bytes.length + 1), *out = text;
    if (!text) {
        report->out_of_memory = true;
        return NULL;
    }
    kd_position at = {1, 1};
    for (decoder in = decoder_for(bytes); in.at < in.end;) {
        uint32_t code = take_character(&in), plain = plain_character(code == '\r' ? '\n' : code);
        if (!code || (plain && plain < ' ' && plain != '\t' && plain != '\n')) {
            kd_report_error(report, at, "control character 0x%02x; this is not a text file", code);
            free(text);
            return NULL;
        }
        if (!plain || (code == '\r' && peek_character(in) == '\n'))
            continue;
        out = put_utf8(out, plain);
        at = plain == '\n' ? (kd_position){at.line + 1, 1} : (kd_position){at.line, at.column + 1};
    }
    *out = '\0';
    blank_harmless_tabs(text);
    return text;
}
