/* AMX in C, after the pseudocode in Intel's manual. It traps where the processor would. */
#ifndef KD_TEST_AMX_EMULATION_H
#define KD_TEST_AMX_EMULATION_H

static _Thread_local struct {
    kd_amx_config config;
    int8_t tile[KD_AMX_TILES][KD_AMX_ROWS][KD_AMX_ROW_BYTES];
} amx;

static inline void kd_amx_get_config(kd_amx_config *config) {
    *config = amx.config;
}

static inline void kd_amx_set_config(const kd_amx_config *config) {
    amx.config = *config;
    memset(amx.tile, 0, sizeof amx.tile);
}

static inline void require_whole_tile(int tile) {
    if (amx.config.palette != 1 || amx.config.rows[tile] != KD_AMX_ROWS ||
        amx.config.row_bytes[tile] != KD_AMX_ROW_BYTES)
        __builtin_trap();
}

static inline void kd_amx_zero(int tile) {
    require_whole_tile(tile);
    memset(amx.tile[tile], 0, sizeof amx.tile[tile]);
}

static inline void kd_amx_load(int tile, const void *from, int64_t pitch) {
    require_whole_tile(tile);
    for (int row = 0; row < KD_AMX_ROWS; row++)
        memcpy(amx.tile[tile][row], (const char *)from + row * pitch, KD_AMX_ROW_BYTES);
}

#define kd_amx_stream kd_amx_load

static inline void kd_amx_store(int tile, void *to, int64_t pitch) {
    require_whole_tile(tile);
    for (int row = 0; row < KD_AMX_ROWS; row++)
        memcpy((char *)to + row * pitch, amx.tile[tile][row], KD_AMX_ROW_BYTES);
}

typedef uint32_t eight_words __attribute__((vector_size(32)));
typedef int32_t eight_ints __attribute__((vector_size(32)));

KD_INLINE eight_ints signed_byte(eight_words words, int byte) {
    return (eight_ints)(words << (24 - 8 * byte)) >> 24;
}

static inline void kd_amx_mma(int acc, int left, int right) {
    require_whole_tile(acc);
    require_whole_tile(left);
    require_whole_tile(right);
    for (int i = 0; i < KD_AMX_ROWS; i++) {
        for (int at = 0; at < KD_AMX_ROW_BYTES; at += sizeof(eight_words)) {
            eight_words sums, words;
            memcpy(&sums, &amx.tile[acc][i][at], sizeof sums);
            for (int k = 0; k < KD_AMX_ROWS; k++) {
                memcpy(&words, &amx.tile[right][k][at], sizeof words);
                for (int byte = 0; byte < 4; byte++)
                    sums += (eight_words)(signed_byte(words, byte) * amx.tile[left][i][4 * k + byte]);
            }
            memcpy(&amx.tile[acc][i][at], &sums, sizeof sums);
        }
    }
}

#endif
