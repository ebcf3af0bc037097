#include "drivers/faults.h"

#include <stdatomic.h>

void kd_faults_add_stream(kd_faults *faults, kd_stream stream) {
    for (int record = 1; record < KD_FAULT_RECORDS; record++)
        if (atomic_compare_exchange_strong(&faults->owners[record], &(kd_stream){NULL}, stream))
            return;
}

int kd_faults_record_of(const kd_faults *faults, kd_stream stream) {
    for (int record = 1; stream && record < KD_FAULT_RECORDS; record++)
        if (atomic_load(&faults->owners[record]) == stream)
            return record;
    return 0;
}

static kd_index_fault take(kd_index_fault *record) {
    if (!__atomic_load_n(&record->rows_plus_one, __ATOMIC_RELAXED))
        return (kd_index_fault){0};
    int64_t rows_plus_one = __atomic_exchange_n(&record->rows_plus_one, 0, __ATOMIC_ACQUIRE);
    return (kd_index_fault){__atomic_load_n(&record->index, __ATOMIC_RELAXED), rows_plus_one};
}

void kd_faults_remove_stream(kd_faults *faults, kd_stream stream) {
    int record = kd_faults_record_of(faults, stream);
    if (!record)
        return;
    kd_index_fault untold = take(&faults->on_host[record]);
    if (untold.rows_plus_one) {
        __atomic_store_n(&faults->on_host->index, untold.index, __ATOMIC_RELAXED);
        __atomic_store_n(&faults->on_host->rows_plus_one, untold.rows_plus_one, __ATOMIC_RELEASE);
    }
    atomic_store(&faults->owners[record], NULL);
}

kd_status kd_faults_take(kd_faults *faults, int record) {
    kd_index_fault own = take(&faults->on_host[record]), shared = take(faults->on_host);
    kd_index_fault fault = own.rows_plus_one ? own : shared;
    if (!fault.rows_plus_one)
        return KD_OK;
    return kd_fail(KD_INVALID_ARGUMENT, "in an earlier scatter, " KD_INDEX_FAULT_FORMAT,
                   (long long)fault.index, (long long)fault.rows_plus_one - 1);
}
