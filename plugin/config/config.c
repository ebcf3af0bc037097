#include "config.h"

#include "files.h"
#include "parse.h"
#include "paths.h"
#include "text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_BYTES = 1 << 20 };

/* One attempt to load. It leaves `config` NULL, with KD_OK, if the place has nothing for the target. */
typedef struct loading {
    const kd_target *target; /* NULL takes whichever the file names */
    kd_logger logger;
    bool optional; /* the place need not cover the target */
    kd_config *config;
} loading;

void kd_config_release(kd_config *config) {
    if (config && atomic_fetch_sub(&config->owners, 1) == 1) {
        kd_rules_free(&config->rules);
        free(config->text);
        free(config);
    }
}

/* FNV-1a. */
static uint64_t hash_of(kd_word bytes) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < bytes.length; i++)
        hash = (hash ^ (unsigned char)bytes.at[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static bool is_embedded(const kd_config *config) {
    return config->path[0] != '/';
}

/* For failures that no report has logged. */
static kd_status logged(const loading *load, kd_status status) {
    if (status != KD_OK)
        kd_log(load->logger, KD_LOG_ERROR, "%s", kd_last_error());
    return status;
}

/* Messages call the file `name`, as the user did. */
static kd_status load_bytes(loading *load, const char *name, const char *path, kd_word bytes) {
    kd_config *config = calloc(1, sizeof *config);
    if (!config)
        return logged(load, kd_fail(KD_OUT_OF_MEMORY, "%s: out of memory", name));
    atomic_init(&config->owners, 1);
    config->hash = hash_of(bytes);
    snprintf(config->path, sizeof config->path, "%s", path);

    kd_report report = {.file = name, .logger = load->logger};
    kd_parse parse = {
        .wanted = load->target, .may_be_foreign = load->optional, .fills_unnamed = is_embedded(config)};
    size_t length = 0;
    if (bytes.length > MOST_BYTES)
        kd_report_error(&report, (kd_position){1, 1}, "the file exceeds the size limit of 1 MiB");
    else
        config->text = kd_config_text_of(bytes, &length, &report);
    if (config->text)
        kd_parse_rules(&parse, (kd_word){config->text, length}, &config->rules, &report);

    kd_status status = kd_report_finish(&report);
    if (status == KD_OK && (!load->optional || parse.named == load->target))
        load->config = config;
    else
        kd_config_release(config);
    return report.out_of_memory ? logged(load, status) : status;
}

static kd_status load_file(loading *load, const char *name) {
    if (!*name)
        return logged(load, kd_fail(KD_INVALID_ARGUMENT, "the config's path is empty"));
    char path[PATH_MAX];
    KD_TRY(logged(load, kd_absolute_path(name, path)));
    size_t length;
    char *bytes = kd_read_file(path, MOST_BYTES, &length);
    if (!bytes)
        return logged(load, kd_fail_file(name, "read the config"));
    kd_status status = load_bytes(load, name, path, (kd_word){bytes, length});
    free(bytes);
    return status;
}

static kd_status load_from_folder(loading *load, const char *folder) {
    char path[PATH_MAX + 64];
    kd_word name = kd_word_of(folder);
    snprintf(path, sizeof path, "%s%s%s.yaml", folder, name.at[name.length - 1] == '/' ? "" : "/",
             load->target->name);
    struct stat status;
    if (load->optional && lstat(path, &status) && errno == ENOENT)
        return KD_OK;
    load->optional = false; /* the name is a promise */
    return load_file(load, path);
}

static kd_status load_embedded(loading *load) {
    char name[64];
    snprintf(name, sizeof name, KD_EMBEDDED_CONFIG, load->target->name);
    const kd_embedded *file = kd_embedded_find(load->target, "config.yaml");
    if (!file)
        return kd_fail(KD_BAD_CONFIG, "the plugin was built without configs/%s.yaml", load->target->name);
    load->optional = false;
    return load_bytes(load, name, name, (kd_word){file->begin, (size_t)(file->end - file->begin)});
}

static kd_status load_named(loading *load, const char *named) {
    char embedded[64];
    snprintf(embedded, sizeof embedded, KD_EMBEDDED_CONFIG, load->target->name);
    if (!strcmp(named, embedded))
        return load_embedded(load);
    struct stat status;
    bool is_folder = !stat(named, &status) && S_ISDIR(status.st_mode);
    return is_folder ? load_from_folder(load, named) : load_file(load, named);
}

static kd_status look_up(loading *load) {
    const char *chosen = getenv("KERNDIAL_CONFIG");
    char folder[PATH_MAX];
    load->optional = true;
    if (chosen && *chosen) {
        KD_TRY(load_named(load, chosen));
        if (!load->config)
            kd_log(kd_logger_or_stderr(load->logger), KD_LOG_WARNING,
                   "KERNDIAL_CONFIG=%s does not cover %s, which keeps its default rules", chosen,
                   load->target->name);
    }
    if (!load->config && kd_path_of_configs(folder, sizeof folder))
        KD_TRY(load_from_folder(load, folder));
    return load->config ? KD_OK : load_embedded(load);
}

/* Moves in the shipped rules of each op that the config does not name. */
static kd_status inherit(kd_config *config, const kd_target *target) {
    loading shipped = {target};
    for (int id = 0; id < KD_OP_COUNT; id++) {
        kd_rule_list *list = &config->rules.of_op[id];
        if (list->rules) /* NOLINT(clang-analyzer-core.NullDereference): only an optional load finds nothing
                          */
            continue;
        if (!shipped.config)
            KD_TRY(load_embedded(&shipped));
        *list = shipped.config->rules.of_op[id];
        shipped.config->rules.of_op[id] = (kd_rule_list){0};
        for (int i = 0; i <= list->count; i++)
            list->rules[i].use.inherited = true;
    }
    kd_config_release(shipped.config);
    return KD_OK;
}

kd_status kd_config_load(const char *named, const kd_target *target, kd_logger logger, kd_config **config) {
    loading load = {target, logger};
    KD_TRY(named ? load_named(&load, named) : look_up(&load));
    kd_status status = logged(&load, inherit(load.config, target));
    if (status == KD_OK)
        *config = load.config;
    else
        kd_config_release(load.config);
    return status;
}

uint64_t kd_config_hash_on_disk(const kd_config *config) {
    if (is_embedded(config))
        return config->hash;
    struct stat status;
    size_t length;
    bool regular = !stat(config->path, &status) && S_ISREG(status.st_mode);
    char *bytes = regular ? kd_read_file(config->path, MOST_BYTES, &length) : NULL;
    uint64_t hash = bytes ? hash_of((kd_word){bytes, length}) : 0;
    free(bytes);
    return hash;
}

kd_status kd_config_check_file(const char *path, kd_logger logger) {
    loading load = {.logger = logger};
    kd_status status = load_file(&load, path);
    kd_config_release(load.config);
    return status;
}
