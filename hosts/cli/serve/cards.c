#include "serve/cards.h"

#include "inspect/remedies.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct listed_device {
    char name[16], description[256];
    uint64_t free_mib;
} listed_device;

/* From a line such as "  KD0: hip:0 (AMD Instinct MI60) (32752 MiB, 32640 MiB free)". */
static bool read_device(const char *line, listed_device *device) {
    if (sscanf(line, " %15[^:]: %255[^\n]", device->name, device->description) != 2)
        return false;
    char *memory = strrchr(device->description, '('), *comma = memory ? strchr(memory, ',') : NULL;
    if (!comma || memory == device->description)
        return false;
    device->free_mib = strtoull(comma + 1, NULL, 10);
    memory[-1] = '\0';
    return true;
}

/* llama.cpp takes a device's name in any case. */
static bool names(const char *list, const char *name) {
    char *padded_list = formatted(",%s,", list), *padded_name = formatted(",%s,", name);
    bool found = strcasestr(padded_list, padded_name);
    free(padded_list);
    free(padded_name);
    return found;
}

static int count_names(const char *list) {
    int count = *list != '\0';
    for (; *list; list++)
        count += *list == ',';
    return count;
}

static void note_missed_card(void *missed, int32_t level, const char *message) {
    static const char opening[] = "using the CPU, as ";
    if (level != KD_LOG_WARNING || strncmp(message, opening, strlen(opening)) != 0)
        return;
    warn("%s", message + strlen(opening));
    print_remedies(message);
    bool has_no_driver =
        strstr(message, "/dev/kfd is missing") || strstr(message, "/dev/nvidiactl is missing");
    *(bool *)missed = strstr(message, "this machine has a card") || !has_no_driver;
}

/* With a card in the machine, ending on the CPU is a slip. A GPU runtime alone is no sign of one. */
static int check_no_card_was_missed(void) {
    bool missed = false;
    kd_context_options options = {.size = sizeof options, .log = note_missed_card, .log_user = &missed};
    kd_context *context = NULL;
    TRY(checked(api->context_create(&options, &context)));
    api->context_destroy(context);
    if (missed)
        return fail("to serve on the CPU all the same, set KERNDIAL_DEVICES=cpu");
    warn("no GPU was found, so THE MODEL RUNS ON THE CPU");
    return 0;
}

static bool user_chose_devices(void) {
    const char *list = getenv("KERNDIAL_DEVICES");
    return list && *list;
}

static int add_card(const listed_device *device, cards *chosen) {
    if (!strncmp(device->description, "cpu ", strlen("cpu ")) && !user_chose_devices())
        TRY(check_no_card_was_missed());
    warn("using %s, %s, with %" PRIu64 " MiB free", device->name, device->description, device->free_mib);
    text_join(&chosen->names, ",", device->name);
    chosen->free_mib += device->free_mib;
    return 0;
}

static int add_cards(const char *listing, const char *wanted, bool with_integrated, cards *chosen) {
    for (const char *line = listing; (line = strstr(line, "\n  KD")); line++) {
        listed_device device;
        if (read_device(line, &device) && (!wanted || names(wanted, device.name)) &&
            (with_integrated || !ends_with(device.description, ", integrated")))
            TRY(add_card(&device, chosen));
    }
    return 0;
}

/* An integrated GPU would slow a card down. As in llama.cpp, it serves if it is asked for, or alone. */
int choose_cards(const char *listing, const char *wanted, cards *chosen) {
    TRY(add_cards(listing, wanted, wanted || user_chose_devices(), chosen));
    if (!chosen->names.length)
        TRY(add_cards(listing, wanted, true, chosen));
    if (!wanted)
        return chosen->names.length ? 0 : fail("cannot read llama-server's list of devices:\n%s", listing);
    chosen->has_others = count_names(wanted) != count_names(text_of(&chosen->names));
    if (!chosen->names.length)
        warn("-dev %s names none of kerndial's devices, so NOTHING of the model runs on them", wanted);
    return 0;
}

void free_cards(cards *chosen) {
    text_free(&chosen->names);
}
