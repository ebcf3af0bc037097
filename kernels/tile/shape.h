/* The shape of a workgroup's tile of a product c[m][n] = a[m][k] . b[n][k]. Launchers include this too. */
#ifndef KD_TILE_SHAPE_H
#define KD_TILE_SHAPE_H

#include <stdbool.h>

enum {
    KD_CHUNK_BYTES = 16, /* of the widest load */
    KD_MMA_K = 32        /* of one MMA, and of a block that shares a scale */
};

/* Every field is a constant in each kernel. */
typedef struct kd_tile {
    int m, n, k;    /* k is tile_k: one step of the mainloop */
    int rows, vecs; /* a thread's fragment of c: so many rows by so many vec4, of four neighbours in a row */
    int unit;       /* the bytes of a row that stay together in LDS */
    int stages;     /* in LDS; a second one saves a barrier in each step */
    bool blocked;   /* each block has scales */
    bool b_skips_lds; /* a wave is the only one to need its rows of b, and keeps them in registers */
} kd_tile;

#define KD_TILE_THREADS(m, n, rows, columns) ((m) * (n) / ((rows) * (columns)))

/* The variants' occupancies suit AMD's register files. On NVIDIA they would make ptxas spill. */
#ifdef __NVPTX__
#define KD_TILED_GROUPS(groups) (((groups) + 1) / 2)
#else
#define KD_TILED_GROUPS(groups) (groups)
#endif

#endif
