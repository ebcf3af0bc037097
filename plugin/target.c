#include "target.h"

#include "error.h"

#include <string.h>

const kd_target kd_targets[] = {
#define KD_TARGET(name, kind, wave, compute_units, features) \
    {#name, KD_DEVICE_##kind, wave, compute_units, features},
#include "arch/targets.def"
#undef KD_TARGET
};
const int kd_target_count = KD_COUNT(kd_targets);

/* Written by cmake/Embed.cmake; ends with an empty entry. */
extern const kd_embedded kd_embedded_files[];

const kd_target *kd_target_find(const char *name) {
    if (!strcmp(name, "sm_86") || !strcmp(name, "sm_87") || !strcmp(name, "sm_89"))
        name = "sm_80";
    for (int i = 0; i < kd_target_count; i++)
        if (!strcmp(kd_targets[i].name, name))
            return &kd_targets[i];
    return NULL;
}

const kd_embedded *kd_embedded_find(const kd_target *target, const char *name) {
    for (const kd_embedded *file = kd_embedded_files; file->name; file++)
        if (!strcmp(file->target, target->name) && !strcmp(file->name, name))
            return file;
    return NULL;
}

bool kd_target_is_built(const kd_target *target) {
    for (const kd_embedded *file = kd_embedded_files; file->name; file++)
        if (!strcmp(file->target, target->name) && strcmp(file->name, "config.yaml") != 0)
            return true;
    return false;
}
