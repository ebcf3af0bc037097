#include "tune/checkpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdlib.h>
#include <unistd.h>

#define TRIAL_FORMAT "[ssfb]"

void open_checkpoint(const session *on, const char *output, checkpoint *saved) {
    const char *name = basename(output);
    saved->path = formatted("%.*s.%.200s.progress", (int)(name - output), output, name);
    saved->setup =
        formatted("%s %s %s %d", api->version, on->device.id, on->device.name, on->device.compute_units);
    saved->records = json_object();
    FILE *file = fopen(saved->path, "r");
    char *line = NULL;
    for (size_t capacity = 0; file && getline(&line, &capacity, file) > 0;) {
        json_t *record = json_loads(line, 0, NULL); /* a torn line costs one problem's timing */
        const char *setup, *full;
        if (!json_unpack(record, "{ss ss}", "setup", &setup, "problem", &full) &&
            !strcmp(setup, saved->setup))
            json_object_set(saved->records, full, record);
        json_decref(record);
    }
    free(line);
    if (file)
        fclose(file);
}

void close_checkpoint(checkpoint *saved) {
    free(saved->path);
    free(saved->setup);
    json_decref(saved->records);
}

static bool read_trial(json_t *record, trial *entry) {
    const char *kernel, *params;
    int wrong;
    *entry = (trial){0};
    if (json_unpack(record, TRIAL_FORMAT, &kernel, &params, &entry->seconds, &wrong))
        return false;
    snprintf(entry->who.kernel, sizeof entry->who.kernel, "%s", kernel);
    snprintf(entry->who.params, sizeof entry->who.params, "%s", params);
    entry->wrong = wrong;
    return true;
}

static bool selects(const session *on, const problem *task, const candidate *forced, const trial *expected) {
    kd_choice choice;
    if (choose(on, task->full, forced, &choice) != KD_OK)
        return false;
    candidate chosen = candidate_of(&choice);
    return same_candidate(&chosen, &expected->who);
}

bool restore_verdict(const session *on, const checkpoint *saved, verdict *result) {
    const json_t *record = json_object_get(saved->records, result->task->full);
    const json_t *trials = json_object_get(record, "trials"), *winners = json_object_get(record, "winners");
    verdict read = *result;
    read.count = (int)json_array_size(trials);
    read.winner_count = (int)json_array_size(winners);
    read.trials = resize(NULL, (size_t)read.count, sizeof(trial));
    bool valid = read.count && read.winner_count && read.winner_count <= MAX_TIMED_TOGETHER;
    for (int i = 0; valid && i < read.count; i++)
        valid = read_trial(json_array_get(trials, (size_t)i), &read.trials[i]);
    for (int i = 0; valid && i < read.winner_count; i++) {
        json_int_t index = json_integer_value(json_array_get(winners, (size_t)i));
        valid = index >= 0 && index < read.count &&
                selects(on, read.task, &read.trials[index].who, &read.trials[index]);
        read.winners[i] = valid ? &read.trials[index] : NULL;
    }
    if (!valid || !selects(on, read.task, NULL, read.trials)) {
        free(read.trials);
        return false;
    }
    read.chosen = read.winners[0];
    *result = read;
    return true;
}

int save_verdict(const checkpoint *saved, const verdict *result) {
    json_t *trials = json_array(), *winners = json_array();
    for (const trial *entry = result->trials; entry < result->trials + result->count; entry++)
        json_array_append_new(trials, json_pack(TRIAL_FORMAT, entry->who.kernel, entry->who.params,
                                                entry->seconds, entry->wrong));
    for (int i = 0; i < result->winner_count; i++)
        json_array_append_new(winners, json_integer(result->winners[i] - result->trials));
    json_t *record = json_pack("{ss ss so so}", "setup", saved->setup, "problem", result->task->full,
                               "trials", trials, "winners", winners);
    char *line = json_dumps(record, JSON_COMPACT);
    json_decref(record);

    int descriptor = open(saved->path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW, 0666);
    int status = line && descriptor >= 0 && dprintf(descriptor, "%s\n", line) > 0
                     ? 0
                     : fail("cannot write %s: %s", saved->path, strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    free(line);
    return status;
}
