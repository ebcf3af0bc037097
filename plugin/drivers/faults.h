/* The records in which a GPU's kernels report indices that are out of range.
 *
 * A stream that the plugin created has its own, so that threads do not get each other's errors. Record 0
 * serves the host's streams, graphs, which may be replayed anywhere, and streams that found no record free.
 */
#ifndef KD_DRIVERS_FAULTS_H
#define KD_DRIVERS_FAULTS_H

#include "kernel.h"

enum { KD_FAULT_RECORDS = 256 };

typedef struct kd_faults {
    kd_index_fault *on_host, *on_device; /* one array, at its two addresses */
    _Atomic(kd_stream) owners[KD_FAULT_RECORDS];
} kd_faults;

void kd_faults_add_stream(kd_faults *faults, kd_stream stream);

/* A fault that nobody has been told of moves to record 0. */
void kd_faults_remove_stream(kd_faults *faults, kd_stream stream);

int kd_faults_record_of(const kd_faults *faults, kd_stream stream);

/* Clears `record` and record 0, and gives KD_INVALID_ARGUMENT if either held a fault. */
kd_status kd_faults_take(kd_faults *faults, int record);

#endif
