#include "isa/floats.h"

#define SIM_TABLE "isa/vector_float.def"
#define SIM_TABLE_NAME sim_float_rows
#include "isa/rows.h"
