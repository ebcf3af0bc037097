#include "machine/target.h"

// The cards are MI50, MI100, MI210, MI300X, MI355X, RX 7900 XTX and RX 9070 XT.
const sim_target sim_targets[SIM_TARGETS] = {
    {"gfx906", 0x2f, 9, 64, 60, 4, 65536, 10, 256, 4, false, false},
    {"gfx908", 0x30, 9, 64, 120, 4, 65536, 10, 256, 4, false, false},
    {"gfx90a", 0x3f, 9, 64, 104, 4, 65536, 8, 512, 8, true, true},
    {"gfx942", 0x4c, 9, 64, 304, 4, 65536, 8, 512, 8, true, true},
    {"gfx950", 0x4f, 9, 64, 256, 4, 163840, 8, 512, 8, true, true},
    {"gfx1100", 0x41, 11, 32, 96, 2, 65536, 16, 1536, 24, true, false},
    {"gfx1201", 0x4e, 12, 32, 64, 2, 65536, 16, 1536, 24, true, false},
};
