/* Where a GPU kernel reports an index that is out of range. It lies in host memory that the device maps. */
#ifndef KD_INDEX_FAULT_H
#define KD_INDEX_FAULT_H

#include <stdint.h>

/* A kernel writes it whole, with one plain store: not every PCIe host has atomics. */
typedef struct kd_index_fault {
    _Alignas(16) int64_t index;
    int64_t rows_plus_one; /* 0 while there is no fault */
} kd_index_fault;

/* The message on every device, of an index and the number of rows. */
#define KD_INDEX_FAULT_FORMAT "index %lld is out of range for y's %lld rows"

#endif
