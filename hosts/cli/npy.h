/* NumPy's .npy format, versions 1 to 3, in memory. It needs nothing else of the command. */
#ifndef KD_CLI_NPY_H
#define KD_CLI_NPY_H

#include <kerndial/tensor.h>
#include <stdbool.h>
#include <stddef.h>

/* A type of the file that the ABI lacks. The tensor then has one of the same width, and the caller decides.
 */
typedef enum npy_stand_in { NPY_OWN_TYPE, NPY_BOOL /* as u8 */, NPY_UINT16 /* as bf16 */ } npy_stand_in;

typedef struct npy_array {
    kd_tensor tensor; /* Fortran order shows in its strides; `data` is left NULL */
    npy_stand_in stand_in;
    bool fortran_order;
    bool big_endian;
    size_t data_offset, data_bytes; /* within the file */
} npy_array;

typedef struct npy_error {
    char text[200];
} npy_error;

/* Reads the header, and checks that the file holds exactly the data that it describes. */
bool npy_parse(const void *file, size_t size, npy_array *array, npy_error *error);

/* Reverses the bytes of each element, if the array is big-endian. */
void npy_make_little_endian(npy_array *array, void *data);

/* Sets the strides and data_bytes from the dtype, shape and order. False if the size overflows. */
bool npy_lay_out(npy_array *array);

enum { NPY_HEADER_LIMIT = 320 };

/* Writes what comes before the data of a little-endian array, and returns its length. NumPy has no bf16, so
 * that is uint16 with a comment in the header, which NumPy passes over and npy_parse reads. */
size_t npy_format_header(const npy_array *array, char header[NPY_HEADER_LIMIT]);

#endif
