/* The one export: opens the plugin and lists its devices. */
#include "backend.h"
#include "device_slots.h"
#include "exchange.h"
#include "formats.h"
#include "guard.h"

#include <ggml-impl.h>
#include <kerndial/loader.h>
#include <limits.h>
#include <unistd.h>

enum { MAX_DEVICES = 16 }; /* as many as ggml's scheduler takes */

static gg_device devices[MAX_DEVICES];
static int device_count;

static const char *get_name(ggml_backend_reg_t registry) {
    (void)registry;
    return "kerndial";
}

static size_t get_device_count(ggml_backend_reg_t registry) {
    (void)registry;
    return (size_t)device_count;
}

static ggml_backend_dev_t get_device(ggml_backend_reg_t registry, size_t index) {
    (void)registry;
    return index < (size_t)device_count ? &devices[index].handle : NULL;
}

static void *get_proc_address(ggml_backend_reg_t registry, const char *name) {
    (void)registry;
    if (!strcmp(name, "ggml_backend_set_n_threads"))
        return (void *)backend_set_threads;
    if (!strcmp(name, "ggml_backend_comm_init"))
        return (void *)communicator_create;
    if (!strcmp(name, "ggml_backend_comm_free"))
        return (void *)communicator_free;
    if (!strcmp(name, "ggml_backend_comm_allreduce_tensor"))
        return (void *)communicator_all_reduce;
    return NULL;
}

static struct ggml_backend_reg registry = {
    .api_version = GGML_BACKEND_API_VERSION,
    .iface = {.get_name = get_name,
              .get_device_count = get_device_count,
              .get_device = get_device,
              .get_proc_address = get_proc_address},
};

/* KERNDIAL_LIBRARY, or else the plugin beside this library, or else the one on the search path. */
static const kd_api *open_plugin(void) {
    static kd_plugin plugin;
    char beside[PATH_MAX] = "";
    Dl_info self;
    const char *slash = dladdr(&registry, &self) ? strrchr(self.dli_fname, '/') : NULL;
    if (slash && !is_set("KERNDIAL_LIBRARY"))
        snprintf(beside, sizeof beside, "%.*s/libkerndial.so", (int)(slash - self.dli_fname), self.dli_fname);
    if (!kd_plugin_open(&plugin, access(beside, F_OK) == 0 ? beside : NULL)) {
        GGML_LOG_ERROR("kerndial: %s\n", plugin.error);
        return NULL;
    }
    if (plugin.api->size < sizeof(kd_api)) {
        GGML_LOG_ERROR("kerndial: the plugin, version %s, is older than its ggml backend\n",
                       plugin.api->version);
        return NULL;
    }
    return plugin.api;
}

/* llama.cpp uses one device for each id, whichever backends list the card. A card that KERNDIAL_DEVICES
 * repeats is meant to count again, and gets a suffix, as in ggml's CUDA backend. */
static void identify(gg_device *device, const char *bus_id) {
    int repeats = 0;
    for (const gg_device *earlier = devices; *bus_id && earlier < device; earlier++)
        repeats += !strcmp(earlier->info.pci_bus_id, bus_id);
    if (repeats)
        snprintf(device->id, sizeof device->id, "%s-v%d", bus_id, repeats);
    else
        snprintf(device->id, sizeof device->id, "%s", bus_id);
}

/* llama.cpp spreads a model over all devices, so the CPU joins GPUs only when it is asked for by name. */
static bool list_devices(void) {
    for (int index = 0;; index++) {
        kd_device_info info = {.size = sizeof info};
        kd_status status = kd->device_info(index, &info);
        if (status == KD_END)
            break;
        if (status != KD_OK) {
            GGML_LOG_ERROR("kerndial: %s\n", kd->last_error());
            return false;
        }
        bool is_last_resort = info.kind == KD_DEVICE_CPU && !is_set("KERNDIAL_DEVICES");
        if (is_last_resort && device_count)
            continue;
        if (device_count == MAX_DEVICES) {
            GGML_LOG_WARN("kerndial: only the first %d devices are listed; KERNDIAL_DEVICES chooses others\n",
                          MAX_DEVICES);
            break;
        }
        gg_device *device = &devices[device_count];
        device_init(device, &registry, device_count++, &info);
        identify(device, info.pci_bus_id);
        device->is_last_resort = is_last_resort;
        if (is_last_resort) /* now, so that even a list of devices comes with the reason */
            device_open(device);
    }
    return true;
}

static void close_devices(void) {
    for (int index = 0; index < device_count; index++)
        device_close(&devices[index]);
}

static void start(void) {
    kd = ggml_is_ours() ? open_plugin() : NULL;
    if (kd)
        formats_find();
    if (kd && !list_devices())
        kd = NULL;
    if (kd) /* after the vendor runtimes have registered their handlers, so as to run before them */
        atexit(close_devices);
}

__attribute__((visibility("default"))) ggml_backend_reg_t ggml_backend_init(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return kd ? &registry : NULL;
}
