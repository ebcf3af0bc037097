/* Any bytes as a .npy file: an array that is accepted lies within the file, and survives being saved
 * again. */
#include "cli/npy.h"
#include "fuzz.h"

static void require_within_data(const npy_array *array) {
    const kd_tensor *tensor = &array->tensor;
    uint64_t last = 0;
    bool empty = false;
    for (int axis = 0; axis < tensor->rank; axis++) {
        empty |= !tensor->shape[axis];
        last += (uint64_t)(tensor->shape[axis] - 1) * (uint64_t)tensor->strides[axis];
    }
    REQUIRE(array->data_bytes == (empty ? 0 : (last + 1) * kd_dtype_bits(tensor->dtype) / 8));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    npy_array array, saved;
    npy_error error = {""};
    if (!npy_parse(data, size, &array, &error)) {
        REQUIRE(error.text[0]);
        return 0;
    }
    REQUIRE(array.data_offset + array.data_bytes == size);
    require_within_data(&array);

    char *file = malloc(NPY_HEADER_LIMIT + array.data_bytes);
    REQUIRE(file);
    size_t header_bytes = npy_format_header(&array, file);
    memcpy(file + header_bytes, data + array.data_offset, array.data_bytes);
    npy_make_little_endian(&array, file + header_bytes);
    REQUIRE(npy_parse(file, header_bytes + array.data_bytes, &saved, &error));
    REQUIRE(saved.tensor.dtype == array.tensor.dtype && saved.tensor.rank == array.tensor.rank);
    for (int axis = 0; axis < array.tensor.rank; axis++)
        REQUIRE(saved.tensor.shape[axis] == array.tensor.shape[axis] &&
                saved.tensor.strides[axis] == array.tensor.strides[axis]);
    free(file);
    return 0;
}
