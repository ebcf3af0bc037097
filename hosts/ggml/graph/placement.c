/* A split shares its graph's hash set, which holds every node, and a node ran where its memory is. The pieces
 * that a tensor split or an RPC client sends have sets of their own, and are not reported. */
#include "graph/placement.h"

#include "graph/support.h"

#include <ggml-impl.h>

/* Why a node is on the CPU. The scheduler leaves others there too, to save a copy, and those are not named.
 */
enum cause { NO_KERNEL, HOST_OPERAND, CAUSE_COUNT };

typedef struct survey {
    bool is_new[CAUSE_COUNT][GGML_OP_COUNT];
    const struct ggml_tensor *host_operand; /* an example */
    bool looks_up_embeddings;               /* which marks a language model's graph */
    bool is_partial;
    uint64_t devices; /* a bit for each that runs a node, as the registry numbers them */
} survey;

static struct {
    pthread_mutex_t lock;
    bool named[CAUSE_COUNT][GGML_OP_COUNT];
    bool saw_model;
    struct ggml_tensor *const *graph_keys, *const *split_nodes; /* of the latest split */
} history = {PTHREAD_MUTEX_INITIALIZER};

/* Weights or a cache, which stay where they were put. */
static const struct ggml_tensor *resident_source(const struct ggml_tensor *node) {
    for (int i = 0; i < GGML_MAX_SRC; i++) {
        ggml_backend_buffer_t buffer = node->src[i] ? buffer_of(node->src[i]) : NULL;
        if (buffer && buffer->usage != GGML_BACKEND_BUFFER_USAGE_COMPUTE)
            return node->src[i]->view_src ? node->src[i]->view_src : node->src[i];
    }
    return NULL;
}

static uint64_t device_bit(const gg_device *device) {
    size_t index = 0;
    while (ggml_backend_reg_dev_get(device->handle.reg, index) != &device->handle)
        index++;
    return UINT64_C(1) << index;
}

static void note(survey *found, enum cause cause, const struct ggml_tensor *node) {
    found->is_partial = true;
    found->is_new[cause][node->op] = !history.named[cause][node->op];
}

/* llama.cpp keeps tables of embeddings in host memory for any backend. */
static void survey_host_node(survey *found, const gg_device *device, const struct ggml_tensor *node) {
    const struct ggml_tensor *resident = resident_source(node);
    if (resident && node->op == GGML_OP_GET_ROWS &&
        resident->buffer->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS) {
        found->looks_up_embeddings = true;
    } else if (!plugin_computes(device, node)) {
        note(found, NO_KERNEL, node);
    } else if (resident) {
        note(found, HOST_OPERAND, node);
        if (!found->host_operand || ggml_nbytes(resident) > ggml_nbytes(found->host_operand))
            found->host_operand = resident;
    }
}

static void survey_node(survey *found, const gg_device *device, const struct ggml_tensor *node) {
    if (memory_of(node)) {
        const gg_device *holder = buffer_of(node)->buft->context;
        found->devices |= device_bit(holder);
        if (!history.saw_model && !plugin_computes(holder, node)) /* fallback.c will name it */
            found->is_partial = true;
    } else if (ggml_backend_buffer_is_host(buffer_of(node))) {
        survey_host_node(found, device, node);
    } else { /* another backend's */
        found->is_partial = true;
    }
}

static survey survey_graph(const gg_device *device, const struct ggml_hash_set *tensors) {
    survey found = {0};
    for (size_t i = 0; i < tensors->size; i++)
        if (ggml_bitset_get(tensors->used, i) && node_computes(tensors->keys[i]) &&
            buffer_of(tensors->keys[i]))
            survey_node(&found, device, tensors->keys[i]);
    return found;
}

/* A list that grows by add_name. */
typedef struct names {
    char text[GGML_OP_COUNT * 32];
} names;

static void add_name(names *list, const char *name) {
    size_t length = strlen(list->text);
    snprintf(list->text + length, sizeof list->text - length, "%s%s", length ? ", " : "", name);
}

static names take_new_ops(const survey *found, enum cause cause) {
    names ops = {""};
    for (enum ggml_op op = 0; op < GGML_OP_COUNT; op++) {
        if (found->is_new[cause][op]) {
            add_name(&ops, ggml_op_name(op));
            history.named[cause][op] = true;
        }
    }
    return ops;
}

static names used_devices(const survey *found, ggml_backend_reg_t registry) {
    names used = {""};
    for (size_t i = 0; i < ggml_backend_reg_dev_count(registry); i++) {
        const gg_device *device = ggml_backend_reg_dev_get(registry, i)->context;
        char name[sizeof device->name + sizeof device->info.id + sizeof " ()"];
        snprintf(name, sizeof name, "%s (%s)", device->name, device->info.id);
        if (found->devices & device_bit(device))
            add_name(&used, name);
    }
    return used;
}

/* As warnings, since llama.cpp hides anything less by default. */
static void report(const survey *found, ggml_backend_reg_t registry) {
    names lacking = take_new_ops(found, NO_KERNEL), stranded = take_new_ops(found, HOST_OPERAND);
    if (*lacking.text)
        GGML_LOG_WARN("kerndial: part of the model stays on the CPU, which is slow, as no kernel takes these "
                      "ops: %s\n",
                      lacking.text);
    if (*stranded.text)
        GGML_LOG_WARN(
            "kerndial: part of the model stays on the CPU, which is slow, as tensors such as %s lie "
            "in host memory: %s\n",
            found->host_operand->name, stranded.text);
    if (found->looks_up_embeddings && !found->is_partial && !history.saw_model)
        GGML_LOG_WARN("kerndial: the whole model runs on %s\n", used_devices(found, registry).text);
    history.saw_model |= found->looks_up_embeddings;
}

void report_placement(const gg_device *device, const struct ggml_cgraph *split) {
    bool is_view = !split->size;
    if (!is_view)
        return;
    pthread_mutex_lock(&history.lock);
    bool is_later_split =
        split->visited_hash_set.keys == history.graph_keys && split->nodes > history.split_nodes;
    history.graph_keys = split->visited_hash_set.keys;
    history.split_nodes = split->nodes;
    if (!is_later_split) {
        survey found = survey_graph(device, &split->visited_hash_set);
        report(&found, device->handle.reg);
    }
    pthread_mutex_unlock(&history.lock);
}
