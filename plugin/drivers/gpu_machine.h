/* What Linux shows of a vendor's cards, whatever its runtime says. `root` is "" but in tests. */
#ifndef KD_DRIVERS_GPU_MACHINE_H
#define KD_DRIVERS_GPU_MACHINE_H

#include <kerndial/kerndial.h>
#include <stdbool.h>

bool kd_machine_has_card(const char *root, enum kd_device_kind kind);

/* Puts what hides the cards from this process, if that can be told, before the error message. */
void kd_machine_explain_no_card(const char *root, enum kd_device_kind kind);

#endif
