/* A HIP runtime that runs nothing, with one card. HOLLOW_ARCH and HOLLOW_VERSION say what it claims to be,
 * and every stream but the default one claims to be capturing. With HOLLOW_FAULTED it behaves as HIP 7 does
 * after a kernel's fault. */
#include <hip_api.h>
#include <stdio.h>
#include <stdlib.h>

_Static_assert(hipMemcpyDefault == 4 && hipStreamNonBlocking == 1 && hipStreamCaptureModeThreadLocal == 1 &&
                   hipStreamCaptureStatusNone == 0 && hipErrorOutOfMemory == 2 &&
                   hipErrorECCNotCorrectable == 214 && hipErrorIllegalAddress == 700 &&
                   hipErrorLaunchTimeOut == 702 && hipErrorAssert == 710 && hipErrorLaunchFailure == 719 &&
                   sizeof(hipDeviceProp_t) == 792,
               "as the plugin restates them");

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device) {
    (void)device;
    *properties = (hipDeviceProp_t){
        .name = "Hollow card", .totalGlobalMem = (size_t)32 << 30, .multiProcessorCount = 60};
    snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s:xnack-", getenv("HOLLOW_ARCH"));
    return hipSuccess;
}

hipError_t hipRuntimeGetVersion(int *version) {
    const char *text = getenv("HOLLOW_VERSION");
    *version = text ? (int)strtol(text, NULL, 10) : HIP_VERSION;
    return hipSuccess;
}

hipError_t hipGetDeviceCount(int *count) {
    *count = 1;
    return hipSuccess;
}

hipError_t hipGetLastError(void) {
    return getenv("HOLLOW_FAULTED") ? hipErrorInvalidValue : hipSuccess;
}

hipError_t hipGetDevice(int *device) {
    *device = 0;
    return getenv("HOLLOW_FAULTED") ? hipErrorInvalidValue : hipSuccess;
}

const char *hipGetErrorString(hipError_t error) {
    return error ? "a hollow error" : "no error";
}

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus *status) {
    *status = stream ? hipStreamCaptureStatusActive : hipStreamCaptureStatusNone;
    return hipSuccess;
}

#define SUCCEEDS(function)                                 \
    hipError_t hollow_##function(void) __asm__(#function); \
    hipError_t hollow_##function(void) {                   \
        return hipSuccess;                                 \
    }

/* clang-format off */
SUCCEEDS(hipInit) SUCCEEDS(hipSetDevice)
SUCCEEDS(hipModuleLoadData) SUCCEEDS(hipModuleUnload) SUCCEEDS(hipModuleGetFunction) SUCCEEDS(hipModuleLaunchKernel)
SUCCEEDS(hipMalloc) SUCCEEDS(hipFree) SUCCEEDS(hipMemGetInfo) SUCCEEDS(hipMemcpyAsync) SUCCEEDS(hipMemsetAsync)
SUCCEEDS(hipStreamCreateWithFlags) SUCCEEDS(hipStreamDestroy) SUCCEEDS(hipStreamSynchronize)
SUCCEEDS(hipStreamWaitEvent) SUCCEEDS(hipStreamBeginCapture) SUCCEEDS(hipStreamEndCapture)
SUCCEEDS(hipEventCreate) SUCCEEDS(hipEventDestroy) SUCCEEDS(hipEventRecord) SUCCEEDS(hipEventSynchronize)
SUCCEEDS(hipEventElapsedTime)
SUCCEEDS(hipGraphInstantiate) SUCCEEDS(hipGraphDestroy) SUCCEEDS(hipGraphLaunch) SUCCEEDS(hipGraphExecDestroy)
