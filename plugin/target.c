#include "target.h"

#include "error.h"

#include <string.h>

const kd_target kd_targets[] = {
#define KD_TARGET(name, kind, wave, compute_units, features, aliases, ...) \
    {#name, KD_DEVICE_##kind, wave, compute_units, features, aliases},
#include "arch/targets.def"
#undef KD_TARGET
};
const int kd_target_count = KD_COUNT(kd_targets);

/* Written by cmake/Embed.cmake; ends with an empty entry. */
extern const kd_embedded kd_embedded_files[];

static bool is_listed(const char *list, const char *word) {
    for (size_t length; *list; list += length + (list[length] == ' ')) {
        length = strcspn(list, " ");
        if (length == strlen(word) && !strncmp(list, word, length))
            return true;
    }
    return false;
}

const kd_target *kd_target_find(const char *name) {
    for (int i = 0; i < kd_target_count; i++)
        if (!strcmp(kd_targets[i].name, name) || is_listed(kd_targets[i].aliases, name))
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
