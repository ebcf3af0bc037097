#include "isa/access.h"

#include <pthread.h>

typedef enum atomic_kind {
    ADD,
    SUBTRACT,
    SWAP,
    AND,
    OR,
    XOR,
    MINIMUM,
    MAXIMUM,
    ADD_F32,
    COMPARE_SWAP
} atomic_kind;

// `names` is a list of words, each followed by a space.
static bool is_listed(const char *names, const char *name) {
    const size_t length = strlen(name);
    for (; *names; names = strchr(names, ' ') + 1)
        if (strncmp(names, name, length) == 0 && names[length] == ' ')
            return true;
    return false;
}

bool sim_parse_data_type(sim_syntax *suffix, sim_access *access) {
    static const struct {
        const char *names;
        uint8_t bytes;
        bool is_signed;
    } types[] = {
        {"ubyte byte u8 b8 ", 1, false}, {"sbyte i8 ", 1, true},       {"ushort short u16 b16 ", 2, false},
        {"sshort i16 ", 2, true},        {"dword b32 ", 4, false},     {"dwordx2 b64 ", 8, false},
        {"dwordx3 b96 ", 12, false},     {"dwordx4 b128 ", 16, false}, {"dwordx8 b256 ", 32, false},
        {"dwordx16 b512 ", 64, false},
    };
    if (sim_rename(suffix, "_d16_hi", "") || sim_rename(suffix, "d16_hi_", ""))
        access->half = SIM_HIGH_HALF;
    else if (sim_rename(suffix, "_d16", "") || sim_rename(suffix, "d16_", ""))
        access->half = SIM_LOW_HALF;
    for (size_t i = 0; i < SIM_COUNT_OF(types); i++) {
        if (is_listed(types[i].names, suffix->name)) {
            access->bytes = types[i].bytes;
            access->is_signed = types[i].is_signed;
            return true;
        }
    }
    return false;
}

bool sim_parse_atomic(const sim_syntax *suffix, sim_access *access) {
    static const struct {
        const char *names[2]; // of the 32-bit and 64-bit forms
        atomic_kind kind;
        bool is_signed;
    } atomics[] = {
        {{"add add_u32 ", "add_x2 add_u64 "}, ADD, false},
        {{"sub sub_u32 ", "sub_x2 sub_u64 "}, SUBTRACT, false},
        {{"swap swap_b32 ", "swap_x2 swap_b64 "}, SWAP, false},
        {{"and and_b32 ", "and_x2 and_b64 "}, AND, false},
        {{"or or_b32 ", "or_x2 or_b64 "}, OR, false},
        {{"xor xor_b32 ", "xor_x2 xor_b64 "}, XOR, false},
        {{"umin min_u32 ", "umin_x2 min_u64 "}, MINIMUM, false},
        {{"smin min_i32 ", "smin_x2 min_i64 "}, MINIMUM, true},
        {{"umax max_u32 ", "umax_x2 max_u64 "}, MAXIMUM, false},
        {{"smax max_i32 ", "smax_x2 max_i64 "}, MAXIMUM, true},
        {{"cmpswap cmpswap_b32 ", "cmpswap_x2 cmpswap_b64 "}, COMPARE_SWAP, false},
        {{"add_f32 ", ""}, ADD_F32, false},
    };
    for (size_t i = 0; i < SIM_COUNT_OF(atomics); i++) {
        for (size_t wide = 0; wide < 2; wide++) {
            if (is_listed(atomics[i].names[wide], suffix->name)) {
                access->bytes = wide ? 8 : 4;
                access->atomic = (uint8_t)atomics[i].kind;
                access->is_signed = atomics[i].is_signed;
                return true;
            }
        }
    }
    return false;
}

static uint64_t combine(const sim_access *access, uint64_t old, uint64_t data, uint64_t expected) {
    const uint64_t sign = (uint64_t)access->is_signed << ((8 * access->bytes) - 1);
    switch ((atomic_kind)access->atomic) {
    case ADD: return old + data;
    case SUBTRACT: return old - data;
    case SWAP: return data;
    case AND: return old & data;
    case OR: return old | data;
    case XOR: return old ^ data;
    case MINIMUM: return MIN(old ^ sign, data ^ sign) ^ sign;
    case MAXIMUM: return MAX(old ^ sign, data ^ sign) ^ sign;
    case ADD_F32: return f32_bits(as_f32((uint32_t)old) + as_f32((uint32_t)data));
    case COMPARE_SWAP: return old == expected ? data : old;
    }
    return old;
}

static uint64_t lane_value(sim_wave *wave, size_t reg, size_t lane, size_t dwords) {
    return sim_row(wave, reg)[lane] | (dwords == 2 ? (uint64_t)sim_row(wave, reg + 1)[lane] << 32 : 0);
}

void sim_atomic_lane(sim_wave *wave, const sim_step *step, size_t lane, uint8_t *memory,
                     const sim_operand *data) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const size_t dwords = step->access.bytes / 4;
    const uint64_t value = lane_value(wave, data->reg, lane, dwords);
    const uint64_t expected = lane_value(wave, data->reg + data->dwords - dwords, lane, dwords);
    uint64_t old = 0;
    pthread_mutex_lock(&lock);
    memcpy(&old, memory, step->access.bytes);
    memcpy(memory, &(uint64_t){combine(&step->access, old, value, expected)}, step->access.bytes);
    pthread_mutex_unlock(&lock);
    for (size_t i = 0; i < step->dst.dwords; i++)
        sim_row(wave, step->dst.reg + i)[lane] = (uint32_t)(old >> (32 * i));
}
