/* Every case has a name, "op/family/number", from which it can be built again. */
#ifndef KD_CONFORMANCE_CATALOG_H
#define KD_CONFORMANCE_CATALOG_H

#include "case.h"

/* The families of random cases. */
typedef enum kd_size { KD_TINY, KD_SMALL, KD_LARGE, KD_SIZES } kd_size;

typedef struct kd_case_id {
    const kd_op *op;
    const kd_family *family; /* NULL for a random case, or for one of the op's model problems */
    bool model;
    kd_size size;
    uint64_t number;
} kd_case_id;

/* By the op's id. */
extern const kd_op_spec *const kd_op_specs[KD_OP_COUNT];

/* The caller frees it. */
char *kd_case_name(kd_case_id id);

kd_status kd_find_case(const char *name, kd_case_id *id);

/* Not for model problems, which are workloads. */
void kd_build_case(kd_case_id id, kd_case *c);

#endif
