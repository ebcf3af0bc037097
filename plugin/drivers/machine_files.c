#include "drivers/machine_files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *kd_read_field(const char *folder, const char *name, const char *key) {
    char *path, *line = NULL, *field = NULL;
    if (asprintf(&path, "%s/%s", folder, name) < 0)
        return NULL;
    FILE *file = fopen(path, "re");
    free(path);
    if (!file)
        return NULL;
    for (size_t capacity = 0; !field && getline(&line, &capacity, file) > 0;)
        if (!strncmp(line, key, strlen(key)))
            field = strndup(line + strlen(key), strcspn(line + strlen(key), "\n"));
    free(line);
    fclose(file);
    return field;
}

int64_t kd_read_number(const char *folder, const char *name, const char *key) {
    char *field = kd_read_field(folder, name, key);
    int64_t number = field ? strtoll(field, NULL, 0) : 0;
    free(field);
    return number;
}
