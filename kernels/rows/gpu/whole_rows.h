/* KD_STAGE_WHOLE: the teams of a workgroup take the rows of its tile in turns. A team lies within a wave. */
#ifndef KD_ROWS_GPU_WHOLE_ROWS_H
#define KD_ROWS_GPU_WHOLE_ROWS_H

#include "rows/gpu/fragment.h"

enum { KD_MOST_ROWS = KD_SHORT_VALUES / 4 };

/* What a thread works on in a turn: form.rows rows of the tile. */
typedef struct kd_turn {
    kd_team team;
    uint32_t row[KD_MOST_ROWS];
    kd_row_fragment fragment[KD_MOST_ROWS];
} kd_turn;

KD_INLINE kd_row_tile kd_open_whole_rows(const kd_space *space, const kd_tiling *tiling,
                                         kd_staged_form form) {
    kd_row_tile tile = kd_find_tile(space, tiling, form);
    kd_prefetch_first_tile(&tile);
    kd_pdl_sync();
    kd_load_tile(&tile);
    return tile;
}

KD_INLINE uint32_t kd_rows_in(const kd_row_tile *tile) {
    return tile->slabs * tile->width;
}

KD_INLINE uint32_t kd_wave_team_log2(const kd_row_tile *tile) {
    return tile->form.rows > 1 ? 0 : tile->tiling->team_log2;
}

/* The first row of this wave's first turn. Where its teams are spread, other waves take the rows between. */
KD_INLINE uint32_t kd_first_turn(const kd_row_tile *tile) {
    uint32_t wave = kd_readfirstlane(kd_wave()), between = wave & ((1u << tile->tiling->spread_log2) - 1);
    return (wave - between) * (KD_WAVE >> kd_wave_team_log2(tile)) + between;
}

/* A team without a row reads the wave's first, since it must join the reductions. */
KD_INLINE kd_turn kd_turn_from(const kd_row_tile *tile, uint32_t first) {
    uint32_t team_log2 = kd_wave_team_log2(tile);
    kd_turn turn = {{kd_team_of(team_log2, 0).mask % KD_WAVE}};
    KD_EACH (i, tile->form.rows) {
        uint32_t row =
            first + (kd_lane() >> team_log2 << tile->tiling->spread_log2) + i * tile->tiling->teams;
        turn.row[i] = row;
        turn.fragment[i] =
            kd_fragment_of(tile, row < kd_rows_in(tile) ? row : first, kd_team_member(&turn.team));
    }
    return turn;
}

KD_INLINE bool kd_turn_has(const kd_row_tile *tile, const kd_turn *turn, int index) {
    return turn->row[index] < kd_rows_in(tile);
}

/* Runs the statement with `turn` as each of the thread's. */
#define KD_SWEEP_TURNS(tile, turn, ...)                                    \
    KD_ROLLED                                                              \
    for (uint32_t first_ = kd_first_turn(tile); first_ < kd_rows_in(tile); \
         first_ += (tile)->form.rows * (tile)->tiling->teams) {            \
        kd_turn turn = kd_turn_from(tile, first_);                         \
        __VA_ARGS__;                                                       \
    }

/* Writes the chunks of the rows that exist. */
KD_INLINE void kd_write_turn(const kd_row_tile *tile, kd_turn *turn, const float *values) {
    KD_EACH (i, tile->form.rows - 1)
        if (!kd_turn_has(tile, turn, i + 1))
            turn->fragment[i + 1].end = 0;
    if (kd_turn_has(tile, turn, 0))
        kd_write_fragments(tile, turn->fragment, values);
}

#endif
