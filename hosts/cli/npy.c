#include "npy.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_BYTES = sizeof magic - 1, DATA_ALIGNMENT = 64 };

static const char bf16_comment[] = "# bf16";

/* The first of each dtype is the one written. */
static const struct npy_type {
    const char *code;
    int32_t dtype;
    npy_stand_in stand_in;
} types[] = {
    {"f4", KD_F32}, {"f2", KD_F16}, {"u2", KD_BF16, NPY_UINT16}, {"i1", KD_I8},   {"u1", KD_U8},
    {"i4", KD_I32}, {"i8", KD_I64}, {"b1", KD_U8, NPY_BOOL},     {"V2", KD_BF16}, /* as NumPy saves the
                                                                                     bfloat16 of ml_dtypes */
};

/* The header is a Python dict, as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }. */
typedef struct header_reader {
    const char *at, *end;
    npy_array *array;
    npy_error *error;
} header_reader;

__attribute__((format(printf, 2, 3))) static bool refuse(npy_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);
    return false;
}

static bool malformed(const header_reader *reader, const char *expected) {
    return refuse(reader->error, "the .npy header is malformed: expected %s", expected);
}

static void skip_spaces(header_reader *reader) {
    while (reader->at < reader->end && *reader->at && strchr(" \t\r\n", *reader->at))
        reader->at++;
}

static bool take(header_reader *reader, const char *token) {
    skip_spaces(reader);
    size_t length = strlen(token);
    if ((size_t)(reader->end - reader->at) < length || memcmp(reader->at, token, length) != 0)
        return false;
    reader->at += length;
    return true;
}

static bool take_string(header_reader *reader, char *string, size_t capacity) {
    if (!take(reader, "'") && !take(reader, "\""))
        return false;
    char quote = reader->at[-1];
    for (size_t length = 0; length < capacity && reader->at < reader->end; length++) {
        char next = *reader->at++;
        string[length] = next == quote ? '\0' : next;
        if (next == quote)
            return true;
        if (next < ' ' || next > '~')
            return false;
    }
    return false;
}

static bool take_length(header_reader *reader, int64_t *length) {
    skip_spaces(reader);
    const char *first = reader->at;
    for (*length = 0; reader->at < reader->end && *reader->at >= '0' && *reader->at <= '9'; reader->at++)
        if (__builtin_mul_overflow(*length, 10, length) ||
            __builtin_add_overflow(*length, *reader->at - '0', length))
            return false;
    return reader->at > first;
}

static bool read_type(header_reader *reader) {
    char descr[16] = "";
    if (!take_string(reader, descr, sizeof descr))
        return refuse(reader->error, "the .npy type is not a plain number type");
    const char *code = descr[0] && strchr("<>|=", descr[0]) ? descr + 1 : descr;
    reader->array->big_endian = descr[0] == '>';
    for (size_t i = 0; i < sizeof types / sizeof *types; i++) {
        if (!strcmp(code, types[i].code)) {
            reader->array->tensor.dtype = types[i].dtype;
            reader->array->stand_in = types[i].stand_in;
            return true;
        }
    }
    return refuse(
        reader->error,
        "the type '%s'%s is not supported; convert it with astype to float32, float16, int8, uint8, "
        "int32 or int64",
        descr, strcmp(code, "f8") ? "" : " (float64)");
}

static bool read_order(header_reader *reader) {
    reader->array->fortran_order = take(reader, "True");
    return reader->array->fortran_order || take(reader, "False") || malformed(reader, "True or False");
}

static bool read_shape(header_reader *reader) {
    kd_tensor *tensor = &reader->array->tensor;
    if (!take(reader, "("))
        return malformed(reader, "a shape in brackets");
    for (tensor->rank = 0; !take(reader, ")"); tensor->rank++) {
        if (tensor->rank > 0 && !take(reader, ","))
            return malformed(reader, "a comma in the shape");
        if (tensor->rank > 0 && take(reader, ")"))
            break;
        if (tensor->rank == KD_MAX_RANK)
            return refuse(reader->error, "the array has more than %d dimensions", KD_MAX_RANK);
        if (!take_length(reader, &tensor->shape[tensor->rank]))
            return malformed(reader, "a length from 0 to 2^63 - 1 in the shape");
    }
    return true;
}

static bool read_header(header_reader *reader) {
    static const struct {
        const char *key;
        bool (*read)(header_reader *reader);
    } fields[] = {{"descr", read_type}, {"fortran_order", read_order}, {"shape", read_shape}};
    enum { FIELD_COUNT = sizeof fields / sizeof *fields };

    if (!take(reader, "{"))
        return malformed(reader, "{");
    bool seen[FIELD_COUNT] = {false};
    for (int count = 0; count < FIELD_COUNT; count++) {
        char key[16];
        int field = take_string(reader, key, sizeof key) && take(reader, ":") ? 0 : FIELD_COUNT;
        while (field < FIELD_COUNT && (seen[field] || strcmp(key, fields[field].key) != 0))
            field++;
        if (field == FIELD_COUNT)
            return malformed(reader, "descr, fortran_order and shape, once each");
        seen[field] = true;
        if (!fields[field].read(reader))
            return false;
        take(reader, ",");
    }
    if (!take(reader, "}"))
        return malformed(reader, "}");
    if (reader->array->stand_in == NPY_UINT16 && take(reader, bf16_comment))
        reader->array->stand_in = NPY_OWN_TYPE;
    return true;
}

bool npy_lay_out(npy_array *array) {
    kd_tensor *tensor = &array->tensor;
    int64_t stride = 1, bytes;
    bool empty = false;
    for (int step = 0; step < tensor->rank; step++) {
        int axis = array->fortran_order ? step : tensor->rank - 1 - step;
        tensor->strides[axis] = stride;
        if (!tensor->shape[axis])
            empty = true;
        else if (__builtin_mul_overflow(stride, tensor->shape[axis], &stride))
            return false;
    }
    if (__builtin_mul_overflow(stride, kd_dtype_bits(tensor->dtype) / 8, &bytes))
        return false;
    array->data_bytes = empty ? 0 : (size_t)bytes;
    return true;
}

bool npy_parse(const void *file, size_t size, npy_array *array, npy_error *error) {
    const unsigned char *bytes = file;
    *array = (npy_array){0};
    if (size >= 4 && !memcmp(bytes, "PK\3\4", 4))
        return refuse(error, "this is a zip archive (.npz or .pt), not a .npy file");
    if (size < MAGIC_BYTES + 2 || memcmp(bytes, magic, MAGIC_BYTES) != 0)
        return refuse(error, size ? "this is not a .npy file" : "the file is empty");
    int major = bytes[MAGIC_BYTES], minor = bytes[MAGIC_BYTES + 1];
    if (major < 1 || major > 3 || minor != 0)
        return refuse(error, ".npy version %d.%d is not supported; 1.0, 2.0 and 3.0 are", major, minor);

    size_t header_at = MAGIC_BYTES + 2 + (major == 1 ? 2 : 4), header_bytes = 0;
    for (size_t at = header_at; size >= header_at && at > MAGIC_BYTES + 2; at--)
        header_bytes = header_bytes << 8 | bytes[at - 1];
    if (size < header_at || header_bytes > size - header_at)
        return refuse(error, "the file is truncated within its .npy header");
    array->data_offset = header_at + header_bytes;

    const char *chars = file;
    header_reader reader = {chars + header_at, chars + array->data_offset, array, error};
    if (!read_header(&reader))
        return false;
    if (!npy_lay_out(array))
        return refuse(error, "the shape is too large: its size overflows 63 bits");
    size_t present = size - array->data_offset;
    if (present != array->data_bytes)
        return refuse(error, "the file is %s: its shape needs %zu bytes of data, and it has %zu",
                      present < array->data_bytes ? "truncated" : "too long", array->data_bytes, present);
    return true;
}

void npy_make_little_endian(npy_array *array, void *data) {
    size_t width = (size_t)kd_dtype_bits(array->tensor.dtype) / 8;
    unsigned char *bytes = data;
    for (size_t first = 0; array->big_endian && first < array->data_bytes; first += width) {
        for (size_t low = first, high = first + width - 1; low < high; low++, high--) {
            unsigned char kept = bytes[low];
            bytes[low] = bytes[high];
            bytes[high] = kept;
        }
    }
    array->big_endian = false;
}

size_t npy_format_header(const npy_array *array, char header[NPY_HEADER_LIMIT]) {
    enum { PREFIX_BYTES = MAGIC_BYTES + 4 };
    const kd_tensor *tensor = &array->tensor;
    const struct npy_type *type = types;
    while (type->dtype != tensor->dtype)
        type++;
    const char *code = type->code;
    size_t length = PREFIX_BYTES;
    length += (size_t)snprintf(header + length, NPY_HEADER_LIMIT - length,
                               "{'descr': '%c%s', 'fortran_order': %s, 'shape': (",
                               code[1] == '1' ? '|' : '<', code, array->fortran_order ? "True" : "False");
    for (int axis = 0; axis < tensor->rank; axis++)
        length += (size_t)snprintf(header + length, NPY_HEADER_LIMIT - length, "%s%" PRId64, axis ? ", " : "",
                                   tensor->shape[axis]);
    length += (size_t)snprintf(header + length, NPY_HEADER_LIMIT - length, "%s), } %s",
                               tensor->rank == 1 ? "," : "", tensor->dtype == KD_BF16 ? bf16_comment : "");
    while ((length + 1) % DATA_ALIGNMENT)
        header[length++] = ' ';
    header[length++] = '\n';

    size_t dict_bytes = length - PREFIX_BYTES;
    const unsigned char version_and_length[] = {1, 0, dict_bytes & 0xff, (unsigned char)(dict_bytes >> 8)};
    memcpy(header, magic, MAGIC_BYTES);
    memcpy(header + MAGIC_BYTES, version_and_length, sizeof version_and_length);
    return length;
}
