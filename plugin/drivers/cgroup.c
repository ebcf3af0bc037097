#include "drivers/cgroup.h"

#include "drivers/driver.h"
#include "drivers/machine_files.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One controller of v1, or with an empty name the single hierarchy of v2. */
typedef struct hierarchy {
    const char *root, *controller;
    char group[PATH_MAX]; /* ours; empty if the machine has no such hierarchy */
    char mount[PATH_MAX];
    size_t hidden; /* the length of the group's start that a container's mount leaves out */
} hierarchy;

static bool is_listed(char *list, const char *word) {
    while (list)
        if (!strcmp(strsep(&list, ","), word))
            return true;
    return false;
}

/* ID:CONTROLLERS:GROUP */
static void parse_membership(hierarchy *h, char *line) {
    strsep(&line, ":");
    if (is_listed(strsep(&line, ":"), h->controller) && line)
        snprintf(h->group, sizeof h->group, "%s/", line);
}

/* ID PARENT DEVICE TOP MOUNT ... - TYPE SOURCE OPTIONS */
static void parse_mount(hierarchy *h, char *line) {
    if (!strstr(line, *h->controller ? " - cgroup " : " - cgroup2 ") ||
        (*h->controller && !is_listed(strrchr(line, ' ') + 1, h->controller)))
        return;
    for (int field = 0; field < 3; field++)
        strsep(&line, " ");
    const char *top = strsep(&line, " ");
    size_t length = strlen(top);
    h->hidden = !strncmp(top, h->group, length) && h->group[length] == '/' ? length : 0;
    snprintf(h->mount, sizeof h->mount, "%s", strsep(&line, " "));
}

static void parse_lines(hierarchy *h, const char *name, void (*parse)(hierarchy *h, char *line)) {
    char path[PATH_MAX], *line = NULL;
    snprintf(path, sizeof path, "%s/proc/self/%s", h->root, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        *strchrnul(line, '\n') = '\0';
        parse(h, line);
    }
    free(line);
    fclose(file);
}

/* A limit binds every group below it, so the least one on the way up counts. */
static int64_t least_in(const char *root, const char *controller, int64_t (*limit_of)(const char *folder)) {
    hierarchy h = {root, controller};
    snprintf(h.mount, sizeof h.mount, "/sys/fs/cgroup/%s", controller);
    parse_lines(&h, "cgroup", parse_membership);
    if (!*h.group)
        return INT64_MAX;
    parse_lines(&h, "mountinfo", parse_mount);

    char folder[2 * PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s%s", root, h.mount, h.group + h.hidden);
    int64_t least = INT64_MAX;
    for (char *slash; (slash = strrchr(folder + strlen(root) + strlen(h.mount), '/'));) {
        *slash = '\0';
        least = kd_min(least, limit_of(folder));
    }
    return least;
}

static int64_t least_limit(const char *root, const char *controller,
                           int64_t (*limit_of)(const char *folder)) {
    return kd_min(least_in(root, controller, limit_of), least_in(root, "", limit_of));
}

/* The rest read the files of both versions, of which a folder has only one. */

static int64_t cores_of(const char *folder) {
    int64_t quota = kd_read_number(folder, "cpu.cfs_quota_us", "");
    int64_t period = kd_read_number(folder, "cpu.cfs_period_us", "");
    char *both = kd_read_field(folder, "cpu.max", ""), *rest;
    if (both) {
        quota = strtoll(both, &rest, 10);
        period = strtoll(rest, NULL, 10);
        free(both);
    }
    return quota > 0 && period > 0 ? kd_ceil_div(quota, period) : INT64_MAX;
}

static int64_t memory_of(const char *folder) {
    int64_t v1 = kd_read_number(folder, "memory.limit_in_bytes", "");
    int64_t limit = v1 ? v1 : kd_read_number(folder, "memory.max", "");
    return limit > 0 ? limit : INT64_MAX;
}

static int64_t free_memory_of(const char *folder) {
    int64_t limit = memory_of(folder);
    if (limit == INT64_MAX)
        return limit;
    int64_t used =
        kd_read_number(folder, "memory.stat", "total_rss ") + kd_read_number(folder, "memory.stat", "anon ");
    return kd_max(limit - used, 0);
}

int64_t kd_cgroup_cores(const char *root) {
    return least_limit(root, "cpu", cores_of);
}

int64_t kd_cgroup_memory_bytes(const char *root) {
    return least_limit(root, "memory", memory_of);
}

int64_t kd_cgroup_free_bytes(const char *root) {
    return least_limit(root, "memory", free_memory_of);
}
