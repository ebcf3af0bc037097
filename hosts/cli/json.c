#include "json.h"

#include "notation/notation.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>

json_t *json_of_text(const char *bytes) {
    text utf8 = {0};
    for (const unsigned char *at = (const unsigned char *)bytes; *at;) {
        size_t length = strnlen((const char *)at, 1u + (*at >= 0xc0) + (*at >= 0xe0) + (*at >= 0xf0));
        json_t *character = json_stringn((const char *)at, length);
        if (character)
            text_add(&utf8, "%s", json_string_value(character));
        else /* not UTF-8, so the byte is taken as Latin-1 */
            text_add(&utf8, "%c%c", 0xc0 | *at >> 6, *at & 0xbf);
        at += character ? length : 1;
        json_decref(character);
    }
    json_t *string = json_string(text_of(&utf8));
    text_free(&utf8);
    return string;
}

json_t *json_of_params(const char *params) {
    json_t *object = json_object();
    for (kd_item item; kd_notation_next(&params, &item);)
        json_object_setn_new(object, item.name.at, item.name.length,
                             json_integer(strtoll(item.value.at, NULL, 10)));
    return object;
}

int print_json_line(json_t *value) {
    if (!value)
        return fail("out of memory");
    json_dumpf(value, stdout, JSON_REAL_PRECISION(6));
    json_decref(value);
    putchar('\n');
    return flush_output();
}
