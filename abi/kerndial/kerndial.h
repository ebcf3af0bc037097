/* kerndial's ABI: one exported function, which returns a table. This header is the specification.
 * It is C99 and C++; loader.h opens the plugin.
 *
 * Threads    Every function may be called from any thread, at the same time as others, on one context too,
 *            unless its comment says otherwise. An event, a graph, a group, or a stream that is being
 *            captured serves one thread at a time.
 * Errors     A failure is a status, and a message from last_error() that names the cause. Outputs are then
 *            untouched, unless the device itself failed between an op's launches, or scatter's indices are to
 *            blame. The plugin never exits or aborts, and prints only warnings for which it has no log.
 * Ownership  Arguments are borrowed for the call. Strings and arrays that the plugin returns are static, and
 *            live until it is closed, unless their comment says otherwise.
 * Structs    Each opens with `size`, which the caller sets to its sizeof; ops.h gives the rules. The plugin
 *            fills a result struct no further than that size, and zeroes what it does not know. kd_tensor,
 *            kd_rank and kd_param_info have no size, and never change.
 * The host   No call leaves the thread's current GPU, locale, signal handlers or floating-point mode changed,
 *            or a HIP or CUDA error of its own pending. Its floating-point mode changes no result. */
#ifndef KERNDIAL_H
#define KERNDIAL_H

#include "attention_ops.h"
#include "expert_ops.h"
#include "layer_ops.h"
#include "ops.h"
#include "quant_ops.h"
#include "recurrent_ops.h"

#ifdef __cplusplus
extern "C" {
#endif

#define KD_ABI_VERSION 1

typedef int32_t kd_status;
enum {
    KD_OK = 0,
    KD_INVALID_ARGUMENT = 1,
    KD_UNKNOWN_NAME = 2, /* no such op, key, value, kernel, parameter, architecture or kind of device */
    KD_UNSUPPORTED = 3,  /* a valid request that this plugin, context or forced kernel cannot serve */
    KD_NO_DEVICE = 4,
    KD_BAD_CONFIG = 5,
    KD_OUT_OF_MEMORY = 6,
    KD_IO_ERROR = 7,
    KD_DEVICE_ERROR = 8, /* the vendor runtime refused one call; the context still works */
    KD_DEVICE_LOST = 9,  /* a kernel faulted; destroy the context */
    KD_END = 10          /* an index is past the end of a list */
};

typedef struct kd_context kd_context; /* one device and one config */
typedef struct kd_event kd_event;
typedef struct kd_graph kd_graph;
typedef struct kd_group kd_group; /* several cards that exchange data */

/* A hipStream_t or cudaStream_t; on the CPU, only one from stream_create. NULL is the default stream. */
typedef void *kd_stream;

/* ---- Devices and contexts ---- */

enum kd_device_kind { KD_DEVICE_CPU = 0, KD_DEVICE_HIP = 1, KD_DEVICE_CUDA = 2, KD_DEVICE_ABSENT = 3 };

typedef struct kd_device_info {
    uint64_t size;
    char id[32];   /* "cpu", "hip:0", "cuda:0" or "sim:gfx906" */
    char arch[32]; /* names the kernels and the config file: "sm_80" on an sm_86 card too */
    char name[128];
    char runtime[512]; /* the vendor library that was opened, as dlopen takes it; empty for the CPU */
    uint64_t memory_bytes;
    uint64_t cache_bytes;     /* of the last level */
    uint64_t workspace_bytes; /* the most that a call can use; fixed per device, at most 64 MiB */
    int32_t kind;             /* enum kd_device_kind */
    int32_t ordinal;          /* the vendor runtime's number for it */
    int32_t compute_units;    /* threads for the CPU; nominal for an absent card */
    int32_t simulated;        /* 1: results are real, but nothing about it can be timed */
    char pci_bus_id[32];      /* as "0000:03:00.0", in lower case; empty for the CPU */
    int32_t integrated;       /* 1: a GPU whose memory is the host's */
    int32_t reserved;
} kd_device_info;

/* A member of a group. The group's work for it is ordered on this stream. */
typedef struct kd_rank {
    kd_context *context;
    kd_stream stream;
} kd_rank;

enum kd_log_level { KD_LOG_ERROR = 0, KD_LOG_WARNING = 1, KD_LOG_INFO = 2 };

/* Called on the caller's thread, or on the thread that watches the config. It must not call the plugin. */
typedef void kd_log_fn(void *user, int32_t level, const char *message);

typedef struct kd_context_options {
    uint64_t size;
    /* An id; NULL for the first that device_info lists. If that is the CPU although a GPU or its runtime is
     * installed, and KERNDIAL_DEVICES is not set, one warning says why: to `log`, or else to stderr. */
    const char *device;
    const char *arch; /* instead of a device: the context explains and makes dry runs, but runs nothing */
    /* A file, a folder of <arch>.yaml, or "embedded:<arch>.yaml". NULL takes the first of: KERNDIAL_CONFIG,
     * where it covers this architecture; the plugin's configs folder; the embedded copy. */
    const char *config;
    kd_log_fn *log; /* optional; must stay callable until the context is destroyed */
    void *log_user;
    int32_t threads;  /* of the CPU device; 0 for KERNDIAL_THREADS, or else every core it may use */
    int32_t reserved; /* zero */
} kd_context_options;

typedef struct kd_config_info {
    uint64_t size;
    char path[4096]; /* of the rules in force; "embedded:<arch>.yaml" for the built-in copy */
} kd_config_info;

/* ---- Calls ---- */

/* What selection chose. */
typedef struct kd_choice {
    uint64_t size;
    char kernel[64];
    char params[128];  /* every parameter of the kernel, as "split_k=4" */
    char problem[256]; /* as "op key=value ...", with every key */
    uint64_t workspace_bytes;
    int32_t rule; /* counted from 1 within the op; 0 if forced, or for generic after the last rule */
    int32_t line; /* of that rule in its file */
    /* Empty if that file is the config in force. An op that the config does not name keeps the shipped rules,
     * and this is then "embedded:<arch>.yaml", which the `config` option also takes. */
    char inherited_from[48];
} kd_choice;

enum kd_call_flags { KD_CALL_DRY_RUN = 1 /* validate and choose, but run and trace nothing */ };

/* How to run an op. NULL stands for the default stream and no workspace. */
typedef struct kd_call {
    uint64_t size;
    kd_stream stream;
    /* Device memory that the op may overwrite; its content does not matter. Calls or graph replays that may
     * overlap need different ones. It counts from its first multiple of 256 bytes, and kernels that need more
     * than is given are passed over. */
    void *workspace;
    uint64_t workspace_bytes;
    const char *kernel; /* optional: bypass the rules; KD_UNSUPPORTED if this kernel declines the call */
    const char *params; /* optional, with `kernel`: "name=value ..." */
    kd_choice *choice;  /* optional result */
    uint64_t flags;     /* enum kd_call_flags */
    /* The most threads of the CPU device that run the call, in a captured graph too; 0 for all. GPUs ignore
     * it. */
    int32_t threads;
    int32_t reserved; /* zero */
} kd_call;

/* ---- Looking inside ---- */

typedef struct kd_op_info {
    uint64_t size;
    const char *name;
    int32_t key_count;
    int32_t reserved;
} kd_op_info;

/* A key of an op's problem notation, and of `when` in its rules. */
typedef struct kd_key_info {
    uint64_t size;
    const char *name;
    /* The valid words, ending in NULL; NULL for a number. The array lasts to the thread's next key_info. */
    const char *const *values;
    int32_t required;
    int32_t reserved;
} kd_key_info;

typedef struct kd_param_info {
    const char *name;
    const char *summary;
    int32_t min, max;
    int32_t fallback; /* when a rule leaves it out */
    int32_t candidate_count;
    const int32_t *candidates; /* the values worth timing */
} kd_param_info;

typedef struct kd_kernel_info {
    uint64_t size;
    const char *name;
    const char *summary;
    const char *constraints; /* the calls it accepts, in words */
    const kd_param_info *params;
    int32_t param_count;
    int32_t available; /* 0 if this processor lacks its instructions */
} kd_kernel_info;

/* Told about each rule that lost, in order. The strings live for the callback. */
typedef void kd_lost_rule_fn(void *user, int32_t rule, int32_t line, const char *kernel, const char *reason);

typedef struct kd_explain_args {
    uint64_t size;
    const char *problem; /* "gemm_i8 m=1 n=4096 k=14336"; the full workspace is assumed */
    const char *kernel;  /* optional, as in kd_call */
    const char *params;
    kd_choice *choice;
    kd_lost_rule_fn *lost_rule; /* optional */
    void *user;
} kd_explain_args;

/* ---- The table. It only ever grows at its end. ---- */

typedef struct kd_api {
    uint64_t size;       /* set by the plugin: a function exists if its slot lies within this */
    const char *version; /* of the plugin, as "1.0.0" */

    /* The message of this thread's latest failure. It lives until the thread's next call. */
    const char *(*last_error)(void);

    /* Lists usable devices, best first: those of KERNDIAL_DEVICES if it is set, else GPUs and then the CPU.
     * Gives KD_END after the last. A GPU that cannot be seen, or that the build has no kernels for, is left
     * out; to learn why, create a context for it. */
    kd_status (*device_info)(int32_t index, kd_device_info *info);

    /* Loads all kernels and the config. Not during a graph capture. `options` may be NULL. */
    kd_status (*context_create)(const kd_context_options *options, kd_context **context);
    /* No other call on the context may be running, and its streams must be idle. Not during a graph capture.
     * Free what was made from it first, and destroy every context before closing the plugin. NULL is
     * ignored. */
    void (*context_destroy)(kd_context *context);
    kd_status (*context_device)(kd_context *context, kd_device_info *info);

    /* Ops are asynchronous on the call's stream (the CPU device finishes before it returns). They never
     * allocate on the device, synchronise, load a module or wait for a reload, so even the first call can be
     * captured in a graph. The same call on the same kernel gives the same bits every time. */
    kd_status (*softmax)(kd_context *context, const kd_softmax_args *args, const kd_call *call);
    kd_status (*softmax_backward)(kd_context *context, const kd_softmax_backward_args *args,
                                  const kd_call *call);
    kd_status (*reduce)(kd_context *context, const kd_reduce_args *args, const kd_call *call);
    kd_status (*gelu)(kd_context *context, const kd_gelu_args *args, const kd_call *call);
    kd_status (*gelu_backward)(kd_context *context, const kd_gelu_backward_args *args, const kd_call *call);
    kd_status (*quantize)(kd_context *context, const kd_quantize_args *args, const kd_call *call);
    kd_status (*gemm_i8)(kd_context *context, const kd_gemm_i8_args *args, const kd_call *call);

    /* Swaps the rules atomically for those of `path` (as in kd_context_options; NULL reads the present source
     * again). A bad file leaves the old rules in force. Calls in flight and captured graphs stay valid. */
    kd_status (*config_reload)(kd_context *context, const char *path);
    /* Moves with each successful reload. A captured graph keeps its kernels: recapture when this moves. */
    uint64_t (*config_generation)(kd_context *context);
    kd_status (*config_info)(kd_context *context, kd_config_info *info);
    /* Copies the text of the config in force, without the rules that it inherits, as UTF-8 with a final NUL.
     * 4 MiB always suffices. */
    kd_status (*config_text)(kd_context *context, char *text, uint64_t capacity);
    /* Checks a file against the architecture that it names. Each error and warning goes to `log`, as
     * "file:line:column: text". Warnings alone give KD_OK. */
    kd_status (*config_check)(const char *path, kd_log_fn *log, void *user);

    /* Starts recording each distinct problem with its count, kernel and rule, in bounded memory. trace_stop
     * or context_destroy adds the counts to those in the file, whole or not at all. If trace_stop fails, the
     * recording goes on. A forked child counts into the same trace. */
    kd_status (*trace_start)(kd_context *context, const char *path);
    kd_status (*trace_stop)(kd_context *context);

    /* Lists; each gives KD_END after its last entry. `op` is an op's name. */
    kd_status (*arch_name)(int32_t index, const char **name);
    kd_status (*op_info)(int32_t index, kd_op_info *info);
    kd_status (*key_info)(const char *op, int32_t index, kd_key_info *info);
    kd_status (*kernel_info)(kd_context *context, const char *op, int32_t index, kd_kernel_info *info);
    kd_status (*explain)(kd_context *context, const kd_explain_args *args);

    /* For hosts that have no GPU headers. Memory and streams from the vendor runtime work equally well.
     * Release or destroy a thing only once the work that uses it has finished; NULL is ignored. Neither
     * allocate nor release during a graph capture. */
    kd_status (*allocate)(kd_context *context, uint64_t bytes, void **memory); /* aligned to 256 bytes */
    kd_status (*release)(kd_context *context, void *memory);
    kd_status (*memory_free)(kd_context *context, uint64_t *bytes);
    /* Either side may be host or device memory. Host memory must stay valid until the stream has run it. */
    kd_status (*copy)(kd_context *context, void *to, const void *from, uint64_t bytes, kd_stream stream);
    kd_status (*fill)(kd_context *context, void *to, uint8_t byte, uint64_t bytes, kd_stream stream);

    /* A new stream does not synchronise with the default one. */
    kd_status (*stream_create)(kd_context *context, kd_stream *stream);
    kd_status (*stream_destroy)(kd_context *context, kd_stream stream);
    kd_status (*stream_synchronize)(kd_context *context, kd_stream stream);
    /* The event may be that of another context, if both devices have one `runtime`. */
    kd_status (*stream_wait)(kd_context *context, kd_stream stream, kd_event *event);

    kd_status (*event_create)(kd_context *context, kd_event **event);
    kd_status (*event_destroy)(kd_context *context, kd_event *event);
    kd_status (*event_record)(kd_context *context, kd_event *event, kd_stream stream);
    /* Waits for `end`. KD_UNSUPPORTED on a simulated device. */
    kd_status (*event_elapsed)(kd_context *context, kd_event *start, kd_event *end, double *seconds);

    /* Between these two, called on one thread, the ops, copies and fills of a created stream are recorded
     * instead of run. KD_UNSUPPORTED where the runtime cannot record kernels, as HIP before 5.5.
     * Once a capture has failed, HIP refuses all work on its stream, and another thread's synchronous copy is
     * enough to fail it. So capture on a stream that can be destroyed and replaced; a graph runs on any. */
    kd_status (*capture_begin)(kd_context *context, kd_stream stream);
    kd_status (*capture_end)(kd_context *context, kd_stream stream, kd_graph **graph);
    kd_status (*graph_launch)(kd_context *context, kd_graph *graph, kd_stream stream);
    kd_status (*graph_destroy)(kd_context *context, kd_graph *graph);

    /* The rest of a transformer layer. All that is said of the ops above holds for these. */
    kd_status (*norm)(kd_context *context, const kd_norm_args *args, const kd_call *call);
    kd_status (*elementwise)(kd_context *context, const kd_elementwise_args *args, const kd_call *call);
    kd_status (*rope)(kd_context *context, const kd_rope_args *args, const kd_call *call);
    kd_status (*gather)(kd_context *context, const kd_gather_args *args, const kd_call *call);
    /* An index out of range gives KD_INVALID_ARGUMENT, naming it and the number of rows. On the CPU this call
     * does, or graph_launch. A GPU reports it once: in the stream's next stream_synchronize, or sooner in a
     * later scatter, which still runs. A stream from stream_create reports its own calls. Those of graphs and
     * of the host's streams are reported on whichever stream asks first. */
    kd_status (*scatter)(kd_context *context, const kd_scatter_args *args, const kd_call *call);
    kd_status (*gemm_float)(kd_context *context, const kd_gemm_float_args *args, const kd_call *call);

    /* Pinned host memory, with which every card of the context's runtime copies without blocking the host.
     * The rules of allocate and release hold. */
    kd_status (*host_allocate)(kd_context *context, uint64_t bytes, void **memory);
    kd_status (*host_release)(kd_context *context, void *memory);
    /* Returns at once if the event was never recorded. */
    kd_status (*event_synchronize)(kd_context *context, kd_event *event);

    /* Joins 1 to 64 ranks. Their architectures may differ, and a card may appear twice, but they must have
     * one `runtime`, or this gives KD_UNSUPPORTED. It waits for their streams, and tests peer access from
     * each to each. Where that is missing or garbles data, or if KERNDIAL_PEER_ACCESS is 0, copies go through
     * pinned memory. The first rank's log is told which. */
    kd_status (*group_create)(const kd_rank *ranks, int32_t count, kd_group **group);
    /* Once its work has finished, and before the ranks' streams and contexts. NULL is ignored. */
    void (*group_destroy)(kd_group *group);
    /* 1 if copies between the two ranks, in this direction, go straight from card to card; otherwise 0. */
    int32_t (*group_has_peer_access)(kd_group *group, int32_t to_rank, int32_t from_rank);
    /* These two follow the earlier work of their ranks' streams, and precede the later. They never allocate
     * or make the host wait, and cannot be captured. If a card fails, the message opens with its id, the
     * outputs are undefined, and the group can only be destroyed. */
    kd_status (*group_copy)(kd_group *group, int32_t to_rank, void *to, int32_t from_rank, const void *from,
                            uint64_t bytes);
    /* data[r] is `count` floats on rank r. Each becomes (data[0] + data[1]) + data[2] and so on. */
    kd_status (*group_all_reduce)(kd_group *group, float *const *data, uint64_t count);

    /* Block-quantized weights. format_info lists enum kd_block_format, and gives KD_END after its last. */
    kd_status (*format_info)(int32_t format, kd_format_info *info);
    kd_status (*repack)(kd_context *context, const kd_repack_args *args, const kd_call *call);
    kd_status (*gather_quant)(kd_context *context, const kd_gather_quant_args *args, const kd_call *call);
    kd_status (*gemm_quant)(kd_context *context, const kd_gemm_quant_args *args, const kd_call *call);

    kd_status (*attention)(kd_context *context, const kd_attention_args *args, const kd_call *call);

    /* Recurrent layers. */
    kd_status (*causal_conv)(kd_context *context, const kd_causal_conv_args *args, const kd_call *call);
    kd_status (*recurrence)(kd_context *context, const kd_recurrence_args *args, const kd_call *call);

    /* Mixtures of experts. */
    kd_status (*sort)(kd_context *context, const kd_sort_args *args, const kd_call *call);
    kd_status (*route)(kd_context *context, const kd_route_args *args, const kd_call *call);
    kd_status (*gemm_experts)(kd_context *context, const kd_gemm_experts_args *args, const kd_call *call);
    kd_status (*gemm_glu)(kd_context *context, const kd_gemm_glu_args *args, const kd_call *call);

    kd_status (*rope_append)(kd_context *context, const kd_rope_append_args *args, const kd_call *call);
} kd_api;

/* The one export. Pass KD_ABI_VERSION; gives NULL if the plugin is older than that. */
typedef const kd_api *kd_get_api_fn(uint32_t version);
kd_get_api_fn kd_get_api;

#ifdef __cplusplus
}
#endif

#endif
