#include "tune/output.h"

#include "tune/splice.h"

#include <stdlib.h>
#include <sys/stat.h>

enum { CONFIG_LIMIT = 4 << 20 }; /* what config_text may need */

/* Leaves the content empty unless there is a regular file. */
static int read_if_present(const char *path, blob *content) {
    struct stat about;
    return !stat(path, &about) && S_ISREG(about.st_mode) ? read_file(path, CONFIG_LIMIT, content) : 0;
}

static int load_source(kd_context *context, config_source *source) {
    kd_config_info config = {.size = sizeof config};
    TRY(checked(api->config_info(context, &config)));
    if (config.path[0] == '/')
        TRY(read_if_present(config.path, &source->file));
    source->content = resize(NULL, CONFIG_LIMIT, 1);
    TRY(checked(api->config_text(context, source->content, CONFIG_LIMIT)));
    return parse_tree(source->content, &source->tree);
}

static void free_source(config_source *source) {
    free_tree(&source->tree);
    free(source->content);
    free(source->file.bytes);
}

/* A session that can explain for an architecture, under its shipped rules. */
static kd_status open_absent_card(const char *arch, session *absent) {
    char *shipped = formatted("embedded:%s.yaml", arch);
    kd_context_options options = {.size = sizeof options, .arch = arch, .config = shipped};
    kd_status status = api->context_create(&options, &absent->context);
    free(shipped);
    return status;
}

static int load_shipped(const session *on, config_source *shipped) {
    session absent = {0};
    TRY(checked(open_absent_card(on->device.arch, &absent)));
    int status = load_source(absent.context, shipped);
    api->context_destroy(absent.context);
    return status;
}

/* In a folder of configs, gfx906.yaml is read for that card alone, whatever it holds. */
static int check_name(const session *on, const char *path) {
    const char *name = basename(path), *suffix = strrchr(name, '.');
    char *stem = formatted("%.*s", suffix && !strcmp(suffix, ".yaml") ? (int)(suffix - name) : 0, name);
    session absent = {0};
    bool foreign = *stem && strcmp(stem, on->device.arch) != 0 && open_absent_card(stem, &absent) == KD_OK;
    api->context_destroy(absent.context);
    free(stem);
    return foreign ? fail("%s is named for another architecture: the device is %s (%s). Give --device, or "
                          "another name",
                          path, on->device.id, on->device.arch)
                   : 0;
}

static int adopt_existing(const session *on, const command_line *line, tune_output *output) {
    kd_config_info config = {.size = sizeof config};
    TRY(checked(api->config_info(on->context, &config)));
    if (api->config_reload(on->context, output->name) != KD_OK)
        return fail(
            "tune adds to its output, but %s is not a valid config for %s, and is left as it is: %.*s",
            output->name, on->device.arch, (int)strcspn(api->last_error(), "\n"), api->last_error());
    char *given = realpath(config.path, NULL);
    if (line->flags[FLAG_CONFIG] && !(given && !strcmp(given, output->path)))
        warn("%s exists, so tune adds to its rules; remove it to start from %s", output->name,
             line->flags[FLAG_CONFIG]);
    free(given);
    return 0;
}

int open_output(const session *on, const command_line *line, tune_output *output) {
    output->name = line->flags[FLAG_OUTPUT];
    if (!output->name)
        return fail("tune needs -o FILE, the config to write");
    struct stat about;
    bool exists = !stat(output->name, &about);
    if (exists && !S_ISREG(about.st_mode))
        return fail("%s is not a regular file", output->name);
    if (exists && about.st_size > CONFIG_LIMIT)
        return fail("tune adds to its output, but %s is too large for a config, and is left as it is",
                    output->name);
    TRY(check_name(on, output->name));
    TRY(atomic_open(&output->file, output->name));
    output->path = formatted("%s", output->file.destination);
    atomic_discard(&output->file);

    TRY(read_if_present(output->path, &output->at_start));
    if (output->at_start.size)
        TRY(adopt_existing(on, line, output));
    TRY(load_source(on->context, &output->base));
    return load_shipped(on, &output->shipped);
}

static int check_selection(const session *tuned, const verdict_list *verdicts) {
    for (int i = 0; i < verdicts->count; i++) {
        const verdict *result = &verdicts->items[i];
        kd_choice choice;
        TRY(checked(choose(tuned, result->task->full, NULL, &choice)));
        candidate selected = candidate_of(&choice);
        if (result->chosen && !same_candidate(&selected, &result->chosen->who))
            return fail("the tuned rules give %s to %s, and not to %s", result->task->brief,
                        name_of(&selected).text, name_of(&result->chosen->who).text);
    }
    return 0;
}

int stage_output(const session *on, tune_output *output, const rule_list *rules,
                 const verdict_list *verdicts) {
    TRY(atomic_open(&output->file, output->name));
    edit_list edits = {0};
    splice_rules(&output->base.tree, &output->shipped.tree, rules, on->device.name, &edits);
    write_edited(&edits, output->base.content, output->base.file.bytes, output->file.stream);
    free_edits(&edits);
    TRY(atomic_close(&output->file));

    kd_context_options options = {
        .size = sizeof options, .device = on->device.id, .config = output->file.temporary};
    session tuned = {0};
    if (api->context_create(&options, &tuned.context) != KD_OK)
        return fail("%s would not load with the new rules, and is left as it is: %s", output->name,
                    api->last_error());
    int status = check_selection(&tuned, verdicts);
    api->context_destroy(tuned.context);
    return status;
}

int commit_output(tune_output *output) {
    const blob *before = &output->at_start;
    blob present = {0};
    int status = read_if_present(output->file.destination, &present);
    if (!status && (present.size != before->size ||
                    (before->size && memcmp(present.bytes, before->bytes, before->size) != 0)))
        status = fail("%s changed while tune ran, and is left as it is. The timings are saved: run tune "
                      "again to add their rules",
                      output->name);
    free(present.bytes);
    return status ? status : atomic_commit(&(atomic_file *){&output->file}, 1);
}

void close_output(tune_output *output) {
    atomic_discard(&output->file);
    free_source(&output->base);
    free_source(&output->shipped);
    free(output->at_start.bytes);
    free(output->path);
}
