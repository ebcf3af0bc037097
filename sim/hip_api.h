// HIP's header, with hipGetDeviceProperties as the plugin calls it. From HIP 6 on, the header gives that name
// to a newer function, while the exported symbol keeps the struct of HIP 5.
#ifndef SIM_HIP_API_H
#define SIM_HIP_API_H

#include <hip/hip_runtime_api.h>

#ifdef hipGetDeviceProperties
#undef hipGetDeviceProperties
#undef hipDeviceProp_t
#include <hip/hip_deprecated.h>
typedef hipDeviceProp_tR0000 hipDeviceProp_t;
hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int device);
#endif

#endif
