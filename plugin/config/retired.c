/* Holds the table alone, so that a test can link the plugin with another. */
#include "retired.h"

const kd_retired_kernel kd_retired_kernels[] = {{0}};
