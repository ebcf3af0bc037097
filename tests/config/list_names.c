/* list-names PLUGIN prints the lines of released.txt for all that the plugin offers. */
#include <kerndial/loader.h>

#include <stdbool.h>

enum { LINE_BYTES = 512, MOST_LINES = 4096 };

static const kd_api *api;

static struct {
    char rule[LINE_BYTES], archs[LINE_BYTES];
} lines[MOST_LINES];
static int line_count;

#define APPEND(text, ...) snprintf((text) + strlen(text), LINE_BYTES - strlen(text), __VA_ARGS__)

static _Noreturn void fail(const char *cause) {
    fprintf(stderr, "list-names: %s\n", cause);
    exit(EXIT_FAILURE);
}

static void add(const char *rule, const char *arch) {
    int at = 0;
    while (at < line_count && strcmp(lines[at].rule, rule) != 0)
        at++;
    if (at == MOST_LINES)
        fail("too many names");
    if (at == line_count)
        snprintf(lines[line_count++].rule, LINE_BYTES, "%s", rule);
    APPEND(lines[at].archs, " %s", arch);
}

static void add_keys(const char *op, const char *arch) {
    char rule[LINE_BYTES] = "";
    APPEND(rule, "%s {use: generic, when: {", op);
    kd_key_info key = {.size = sizeof key};
    for (int index = 0; api->key_info(op, index, &key) == KD_OK; index++) {
        APPEND(rule, "%s%s: [%s", index ? ", " : "", key.name, key.values ? key.values[0] : "1");
        for (int word = 1; key.values && key.values[word]; word++)
            APPEND(rule, ", %s", key.values[word]);
        APPEND(rule, "]");
    }
    APPEND(rule, "}}");
    add(rule, arch);
}

/* With its parameters at one end of their ranges. */
static void add_kernel(const char *op, const kd_kernel_info *kernel, bool at_max, const char *arch) {
    char rule[LINE_BYTES] = "";
    APPEND(rule, "%s {use: %s", op, kernel->name);
    for (int i = 0; i < kernel->param_count; i++) {
        const kd_param_info *param = &kernel->params[i];
        APPEND(rule, ", %s%s: %d", i ? "" : "params: {", param->name, at_max ? param->max : param->min);
    }
    APPEND(rule, "%s}", kernel->param_count ? "}" : "");
    add(rule, arch);
}

static void add_arch(const char *arch) {
    kd_context *context;
    if (api->context_create(&(kd_context_options){sizeof(kd_context_options), .arch = arch}, &context) !=
        KD_OK)
        fail(api->last_error());
    kd_op_info op = {.size = sizeof op};
    kd_kernel_info kernel = {.size = sizeof kernel};
    for (int id = 0; api->op_info(id, &op) == KD_OK; id++) {
        add_keys(op.name, arch);
        for (int index = 0; api->kernel_info(context, op.name, index, &kernel) == KD_OK; index++) {
            add_kernel(op.name, &kernel, false, arch);
            if (kernel.param_count)
                add_kernel(op.name, &kernel, true, arch);
        }
    }
    api->context_destroy(context);
}

int main(int argc, char **argv) {
    kd_plugin plugin;
    api = kd_plugin_open(&plugin, argc > 1 ? argv[1] : NULL);
    if (!api)
        fail(plugin.error);
    const char *arch;
    for (int index = 0; api->arch_name(index, &arch) == KD_OK; index++)
        add_arch(arch);
    for (int at = 0; at < line_count; at++)
        printf("%s #%s\n", lines[at].rule, lines[at].archs);
    kd_plugin_close(&plugin);
    return EXIT_SUCCESS;
}
