/* A CUDA driver that runs nothing, for one thread. It counts what its caller holds, and refuses what the real
 * one documents as an error. Functions that ignore their last arguments leave them out. */
#include "stub_cuda.h"

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1, INVALID_CONTEXT = 201, NO_BINARY = 209, NOT_FOUND = 500, NOT_SUPPORTED = 801 };
enum { MULTIPROCESSORS = 16, INTEGRATED = 18, MAJOR = 75, MINOR = 76 };
enum { MAX_DYNAMIC_SHARED_BYTES = 8, NON_PORTABLE_CLUSTER_SIZE_ALLOWED = 14, CLUSTER_DIMENSION = 4 };
enum { HOST_PORTABLE = 1, HOST_DEVICE_MAP = 2, DEFAULT_SHARED_BYTES = 48 << 10 };
enum { MOST_THREADS = 1024, MOST_FUNCTIONS = 1024 /* of a module */ };

typedef struct function {
    const char *ptx, *entry; /* its module's text and its place in that, if the stub reads PTX */
    unsigned most_threads, most_shared_bytes, largest_cluster;
} function;

typedef struct module {
    char *text; /* NULL unless the stub reads PTX */
    function functions[MOST_FUNCTIONS];
    int function_count;
} module;

typedef struct launch_config {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    struct {
        int id;
        _Alignas(8) unsigned value[16];
    } *attributes;
    unsigned attribute_count;
} launch_config;

stub_cuda_state stub_cuda;
static char primary_context, hosts_context;

static int refusal(const char *name, bool needs_context) {
    if (--stub_cuda.countdown == 0) {
        stub_cuda.failed = name;
        return STUB_CUDA_FAILURE;
    }
    return needs_context && !stub_cuda.pushed ? INVALID_CONTEXT : 0;
}

#define DEFINE(name, parameters, needs_context, result) \
    int name parameters {                               \
        int error = refusal(#name, needs_context);      \
        return error ? error : (result);                \
    }
#define ANYWHERE(name, parameters, effect) DEFINE(name, parameters, false, ((effect), 0))
#define IN_CONTEXT(name, parameters, result) DEFINE(name, parameters, true, result)
#define DOES_NOTHING(name) IN_CONTEXT(name, (void), 0)
#define CREATES(name) IN_CONTEXT(name, (uint64_t *handle), create(handle))
#define DESTROYS(name) IN_CONTEXT(name, (void), (stub_cuda.objects--, 0))

/* As addresses, the handles are far apart and belong to no memory. */
static int create(uint64_t *handle) {
    static uint64_t made;
    *handle = (++made % 1024 + 1) << 48;
    stub_cuda.objects++;
    return 0;
}

static int allocate_on_host(void **memory, size_t bytes, unsigned flags) {
    if ((flags & ~HOST_PORTABLE) != HOST_DEVICE_MAP)
        return INVALID_VALUE;
    *memory = malloc(bytes);
    stub_cuda.objects++;
    return 0;
}

static int attribute(int which) {
    switch (which) {
    case MULTIPROCESSORS: return stub_cuda.card.multiprocessors;
    case INTEGRATED: return stub_cuda.card.integrated;
    case MAJOR: return stub_cuda.card.major;
    case MINOR: return stub_cuda.card.minor;
    default: return 1 << 20;
    }
}

/* A cubin runs on later cards of its major version. Its own is in e_flags, a byte higher from ABI 8 on. */
static bool runs_cubin(const char *image) {
    Elf64_Ehdr header;
    memcpy(&header, image, sizeof header);
    int version = (uint8_t)(header.e_flags >> (header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0));
    return !stub_cuda.reads_ptx && version / 10 == stub_cuda.card.major &&
           version % 10 <= stub_cuda.card.minor;
}

/* PTX runs on any later card, unless its target ends in `a`. */
static bool runs_ptx(const char *text) {
    char *suffix;
    long version = strtol(strstr(text, ".target sm_") + strlen(".target sm_"), &suffix, 10);
    int card = 10 * stub_cuda.card.major + stub_cuda.card.minor;
    return *suffix == 'a' ? card == version : card >= version;
}

static int load_module(module **result, const char *image) {
    bool is_cubin = !strncmp(image, ELFMAG, SELFMAG);
    if (!(is_cubin ? runs_cubin(image) : runs_ptx(image)))
        return NO_BINARY;
    stub_cuda.compiled += !is_cubin;
    *result = malloc(sizeof **result);
    (*result)->text = stub_cuda.reads_ptx ? strdup(image) : NULL;
    (*result)->function_count = 0;
    stub_cuda.objects++;
    return 0;
}

static int unload_module(module *loaded) {
    free(loaded->text);
    free(loaded);
    stub_cuda.objects--;
    return 0;
}

static int find_function(function **result, module *loaded, const char *name) {
    if (loaded->function_count == MOST_FUNCTIONS)
        abort();
    function *kernel = *result = &loaded->functions[loaded->function_count++];
    *kernel = (function){loaded->text, NULL, MOST_THREADS, DEFAULT_SHARED_BYTES, .largest_cluster = 8};
    if (!kernel->ptx)
        return 0;
    char head[256];
    snprintf(head, sizeof head, ".entry %s(", name);
    kernel->entry = strstr(kernel->ptx, head);
    const char *bound = kernel->entry ? strstr(kernel->entry, ".maxntid ") : NULL;
    if (!bound)
        return NOT_FOUND;
    kernel->most_threads = (unsigned)strtoul(bound + strlen(".maxntid "), NULL, 10);
    return 0;
}

/* Of the arrays that the kernel names, which are declared as ".shared .align 16 .b8 name[bytes];". */
static unsigned static_shared_bytes(const function *kernel) {
    const char *end = strstr(kernel->entry, "\n}");
    unsigned bytes = 0;
    for (const char *at = kernel->ptx; (at = strstr(at, ".shared .align")) && at < end; at++) {
        const char *name = strchr(strstr(at, " .b") + 1, ' ') + 1;
        size_t length = strcspn(name, "[;");
        if (memmem(kernel->entry, end - kernel->entry, name, length))
            bytes += strtoul(name + length + 1, NULL, 10);
    }
    return bytes;
}

static int set_attribute(function *kernel, int which, unsigned value) {
    if (which == NON_PORTABLE_CLUSTER_SIZE_ALLOWED && stub_cuda.card.major >= 9) {
        kernel->largest_cluster = value ? 16 : 8;
        return 0;
    }
    unsigned fixed = kernel->ptx ? static_shared_bytes(kernel) : 0;
    if (which != MAX_DYNAMIC_SHARED_BYTES || fixed + value > stub_cuda.card.shared_bytes)
        return INVALID_VALUE;
    kernel->most_shared_bytes = value;
    return 0;
}

static bool is_within(uint64_t value, uint64_t most) {
    return value >= 1 && value <= most;
}

static int launch(const launch_config *config, const function *kernel) {
    bool valid = is_within(config->grid[0], INT32_MAX) && is_within(config->grid[1], 65535) &&
                 is_within(config->grid[2], 65535) && is_within(config->block[0], kernel->most_threads) &&
                 config->shared_bytes <= kernel->most_shared_bytes;
    for (unsigned i = 0; i < config->attribute_count; i++) {
        unsigned value = config->attributes[i].value[0];
        valid &= stub_cuda.card.major >= 9;
        if (config->attributes[i].id == CLUSTER_DIMENSION)
            valid &= is_within(value, kernel->largest_cluster) && config->grid[0] % value == 0;
    }
    stub_cuda.launches += valid;
    return valid ? 0 : INVALID_VALUE;
}

static int encode_map(uintptr_t map, uintptr_t data, uint32_t rank, const uint64_t *sizes,
                      const uint64_t *strides, const uint32_t *box) {
    if (stub_cuda.card.major < 9)
        return NOT_SUPPORTED;
    bool valid = map % 64 == 0 && data % 16 == 0 && is_within(rank, 5);
    for (uint32_t i = 0; valid && i < rank; i++)
        valid = is_within(sizes[i], UINT64_C(1) << 32) && is_within(box[i], 256) &&
                (i == 0 || (strides[i - 1] % 16 == 0 && strides[i - 1] >> 40 == 0));
    return valid ? 0 : INVALID_VALUE;
}

/* These three never fail, as nothing could be done about it. */
int cuGetErrorString(int error, const char **text) {
    *text = error == STUB_CUDA_FAILURE ? "unknown error" : "refused";
    return 0;
}

int cuCtxPopCurrent_v2(void) {
    stub_cuda.pushed--;
    return 0;
}

int cuDevicePrimaryCtxRelease_v2(void) {
    stub_cuda.retained--;
    return 0;
}

/* clang-format off */
ANYWHERE(cuInit, (void), (void)0)
ANYWHERE(cuDeviceGetCount, (int *count), *count = 1)
ANYWHERE(cuDeviceGet, (int *device), *device = 0)
ANYWHERE(cuDeviceGetName, (char *name, int bytes), snprintf(name, bytes, "Stub card"))
ANYWHERE(cuDeviceGetPCIBusId, (char *text, int bytes), snprintf(text, bytes, "0000:AF:00.0"))
ANYWHERE(cuDeviceCanAccessPeer, (int *can), *can = 0)
ANYWHERE(cuDeviceTotalMem_v2, (size_t *bytes), *bytes = (size_t)80 << 30)
ANYWHERE(cuDeviceGetAttribute, (int *value, int which), *value = attribute(which))
ANYWHERE(cuDevicePrimaryCtxRetain, (void **context), (*context = &primary_context, stub_cuda.retained++))
ANYWHERE(cuCtxGetCurrent, (void **context), *context = stub_cuda.pushed ? &primary_context : &hosts_context)
ANYWHERE(cuCtxPushCurrent_v2, (void), stub_cuda.pushed++)

IN_CONTEXT(cuModuleLoadData, (module **loaded, const char *image), load_module(loaded, image))
IN_CONTEXT(cuModuleUnload, (module *loaded), unload_module(loaded))
IN_CONTEXT(cuModuleGetFunction, (function **kernel, module *loaded, const char *name),
           find_function(kernel, loaded, name))
IN_CONTEXT(cuFuncSetAttribute, (function *kernel, int which, int value), set_attribute(kernel, which, value))
IN_CONTEXT(cuLaunchKernelEx, (const launch_config *config, const function *kernel), launch(config, kernel))
IN_CONTEXT(cuTensorMapEncodeTiled, (void *map, int type, uint32_t rank, void *data, const uint64_t *sizes,
                                    const uint64_t *strides, const uint32_t *box),
           type ? NOT_SUPPORTED : encode_map((uintptr_t)map, (uintptr_t)data, rank, sizes, strides, box))
IN_CONTEXT(cuMemHostAlloc, (void **memory, size_t bytes, unsigned flags), allocate_on_host(memory, bytes, flags))
IN_CONTEXT(cuMemHostGetDevicePointer_v2, (void **mapped, void *memory), (*mapped = memory, 0))
IN_CONTEXT(cuMemFreeHost, (void *memory), (free(memory), stub_cuda.objects--, 0))
IN_CONTEXT(cuStreamEndCapture, (void *stream, uint64_t *graph), stream ? create(graph) : INVALID_VALUE)

CREATES(cuMemAlloc_v2) CREATES(cuStreamCreate) CREATES(cuEventCreate) CREATES(cuGraphInstantiateWithFlags)
DESTROYS(cuMemFree_v2) DESTROYS(cuStreamDestroy_v2) DESTROYS(cuEventDestroy_v2)
DESTROYS(cuGraphDestroy) DESTROYS(cuGraphExecDestroy)
DOES_NOTHING(cuMemGetInfo_v2) DOES_NOTHING(cuMemcpyAsync) DOES_NOTHING(cuMemsetD8Async) DOES_NOTHING(cuCtxEnablePeerAccess)
DOES_NOTHING(cuStreamSynchronize) DOES_NOTHING(cuStreamWaitEvent) DOES_NOTHING(cuStreamBeginCapture_v2)
DOES_NOTHING(cuEventRecord) DOES_NOTHING(cuEventSynchronize) DOES_NOTHING(cuEventElapsedTime)
DOES_NOTHING(cuGraphLaunch) DOES_NOTHING(cuStreamIsCapturing) DOES_NOTHING(cuThreadExchangeStreamCaptureMode)
