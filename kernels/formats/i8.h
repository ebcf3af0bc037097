/* i8: a weight is a byte, in two's complement. For formats.h. */
#ifndef KD_FORMATS_I8_H
#define KD_FORMATS_I8_H

#define kd_i8_decode(byte, index) ((int8_t)(byte))

#define kd_i8_unpack_word(word, part) (word)
#define kd_i8_match_word(activations, part) (activations)[0]
#define kd_i8_unpack_in_order(word, part) (word)

#define kd_i8_unpack_vector(from) kd_load_words(from)
#define kd_i8_unpack_unsigned(packed, part) ((packed) ^ 0x80808080)

#endif
