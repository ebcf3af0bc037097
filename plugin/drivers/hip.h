/* The calls of libamdhip64 5, 6 and 7, shared by the drivers of AMD cards and of the simulator. */
#ifndef KD_DRIVERS_HIP_H
#define KD_DRIVERS_HIP_H

#include "drivers/gpu.h"

/* What the unsuffixed hipGetDeviceProperties fills: HIP 6 and 7 keep the struct of HIP 5 for that symbol. */
typedef struct kd_hip_properties {
    char name[256];
    size_t memory_bytes;
    char unused_1[72];
    int compute_units;
    int cache_bytes;
    char unused_2[52];
    char arch[256];
    int integrated;
    char unused_3[136];
} kd_hip_properties;
_Static_assert(sizeof(kd_hip_properties) == 792 && offsetof(kd_hip_properties, compute_units) == 336 &&
                   offsetof(kd_hip_properties, arch) == 396,
               "hipDeviceProp_t of HIP 5");

#define KD_HIP_CALLS(X)                                                                              \
    X(const char *, error_text, hipGetErrorString, (int error))                                      \
    X(int, take_last_error, hipGetLastError, (void))                                                 \
    X(int, version, hipRuntimeGetVersion, (int *version))                                            \
    X(int, properties, hipGetDeviceProperties, (kd_hip_properties * properties, int device))         \
    X(int, get_device, hipGetDevice, (int *device))                                                  \
    X(int, set_device, hipSetDevice, (int device))                                                   \
    X(int, launch, hipModuleLaunchKernel,                                                            \
      (void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,          \
       unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **params,       \
       void **extra))                                                                                \
    X(int, copy, hipMemcpyAsync, (void *to, const void *from, size_t bytes, int kind, void *stream)) \
    X(int, fill, hipMemsetAsync, (void *to, int byte, size_t bytes, void *stream))                   \
    X(int, enable_peer, hipDeviceEnablePeerAccess, (int peer, unsigned flags))                       \
    X(int, instantiate, hipGraphInstantiate,                                                         \
      (void **graph, void *recording, void **bad_node, char *log, size_t log_bytes))

typedef struct kd_hip_device {
    kd_gpu gpu;
#define X(result, field, name, parameters) KD_GPU_FUNCTION(result, field, parameters);
    KD_HIP_CALLS(X)
#undef X
} kd_hip_device;

extern const kd_gpu_vendor kd_hip_vendor;

/* Those of the device at info.ordinal, with the architecture's bare name. */
kd_status kd_hip_read_properties(const kd_gpu *gpu, kd_hip_properties *properties);

/* Completes the device at info.ordinal. */
kd_status kd_hip_identify(kd_gpu *gpu);

#endif
