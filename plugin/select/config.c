#include "config.h"

#include "encoding.h"
#include "parse.h"
#include "paths.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

/* One attempt to load. It leaves `config` NULL, with KD_OK, if the place has nothing for the target. */
typedef struct loading {
    const kd_target *target; /* NULL takes whichever the file names */
    const kd_logger *logger;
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
    config->hash = kd_word_hash(bytes);
    snprintf(config->path, sizeof config->path, "%s", path);

    kd_report report = {.file = name, .logger = *load->logger};
    kd_parse parse = {.wanted = load->target, .may_be_foreign = load->optional};
    if (bytes.length > KD_MOST_CONFIG_BYTES)
        kd_report_error(&report, (kd_position){1, 1}, "the file exceeds the size limit of 1 MiB");
    else
        config->text = kd_plain_text(bytes, &report);
    if (config->text)
        kd_parse_rules(&parse, config->text, &config->rules, &report);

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
    char *bytes = kd_read_file(path, KD_MOST_CONFIG_BYTES, &length);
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

static kd_status load_named(loading *load, const char *named) {
    struct stat status;
    bool is_folder = !stat(named, &status) && S_ISDIR(status.st_mode);
    return is_folder ? load_from_folder(load, named) : load_file(load, named);
}

static kd_status load_embedded(loading *load) {
    char name[64];
    snprintf(name, sizeof name, "embedded:%s.yaml", load->target->name);
    const kd_embedded *file = kd_embedded_find(load->target, "config.yaml");
    if (!file)
        return kd_fail(KD_BAD_CONFIG, "the plugin was built without configs/%s.yaml", load->target->name);
    load->optional = false;
    return load_bytes(load, name, name, (kd_word){file->begin, (size_t)(file->end - file->begin)});
}

static kd_status look_up(loading *load) {
    const char *chosen = getenv("KERNDIAL_CONFIG");
    char folder[PATH_MAX];
    load->optional = true;
    if (chosen && *chosen) {
        KD_TRY(load_named(load, chosen));
        if (!load->config)
            kd_log(load->logger, KD_LOG_WARNING,
                   "KERNDIAL_CONFIG=%s does not cover %s, which keeps its default rules", chosen,
                   load->target->name);
    }
    if (!load->config && kd_path_of_configs(folder, sizeof folder))
        KD_TRY(load_from_folder(load, folder));
    return load->config ? KD_OK : load_embedded(load);
}

kd_status kd_config_load(const char *named, const kd_target *target, const kd_logger *logger,
                         kd_config **config) {
    loading load = {target, logger};
    kd_status status = named ? load_named(&load, named) : look_up(&load);
    *config = load.config;
    return status;
}

static bool is_embedded(const kd_config *config) {
    return config->path[0] != '/';
}

kd_status kd_config_load_again(const kd_config *present, const kd_target *target, const kd_logger *logger,
                               kd_config **config) {
    loading load = {target, logger};
    kd_status status = is_embedded(present) ? load_embedded(&load) : load_file(&load, present->path);
    *config = load.config;
    return status;
}

uint64_t kd_config_hash_on_disk(const kd_config *config) {
    if (is_embedded(config))
        return config->hash;
    struct stat status;
    size_t length;
    bool regular = !stat(config->path, &status) && S_ISREG(status.st_mode);
    char *bytes = regular ? kd_read_file(config->path, KD_MOST_CONFIG_BYTES, &length) : NULL;
    uint64_t hash = bytes ? kd_word_hash((kd_word){bytes, length}) : 0;
    free(bytes);
    return hash;
}

kd_status kd_config_check(const char *path, kd_log_fn *log, void *user) {
    loading load = {.logger = &(kd_logger){log, user}};
    kd_status status = load_file(&load, path);
    kd_config_release(load.config);
    return status;
}
