/* The vector layer in plain C, for any processor. It is the specification of the others. */
#ifndef KD_ARCH_CPU_GENERIC_H
#define KD_ARCH_CPU_GENERIC_H

/* Without hardware for them these are a libm call per lane, and inlining them only slows the build. */
#if defined(__FP_FAST_FMAF) || defined(__ARM_FEATURE_FMA)
#define KD_BULKY KD_INLINE
#else
#define KD_BULKY static __attribute__((noinline, unused))
#endif

#define KD_EACH_LANE(type, value)      \
    type result = {0};                 \
    KD_UNROLL                          \
    for (int i = 0; i < KD_LANES; i++) \
        result[i] = (value);           \
    return result

KD_BULKY kd_floats kd_fused(kd_floats a, kd_floats b, kd_floats c) {
    KD_EACH_LANE(kd_floats, __builtin_fmaf(a[i], b[i], c[i]));
}

/* These two give b if either is NaN. */
KD_INLINE kd_floats kd_lesser(kd_floats a, kd_floats b) {
    KD_EACH_LANE(kd_floats, a[i] < b[i] ? a[i] : b[i]);
}

KD_INLINE kd_floats kd_greater(kd_floats a, kd_floats b) {
    KD_EACH_LANE(kd_floats, a[i] > b[i] ? a[i] : b[i]);
}

KD_BULKY kd_floats kd_rint(kd_floats x) {
    KD_EACH_LANE(kd_floats, __builtin_rintf(x[i]));
}

/* Lane i becomes lane i ^ distance, for a constant power of two. */
KD_INLINE kd_floats kd_exchange(kd_floats x, int distance) {
    KD_EACH_LANE(kd_floats, x[i ^ distance]);
}

KD_INLINE kd_doubles kd_half_as_doubles(kd_floats x, int half) {
    return (kd_doubles){x[2 * half], x[2 * half + 1]};
}

KD_BULKY kd_floats kd_floats_from_f16(kd_halves x) {
    KD_EACH_LANE(kd_floats, kd_from_f16(x[i]));
}

KD_BULKY kd_halves kd_floats_to_f16(kd_floats x) {
    KD_EACH_LANE(kd_halves, kd_to_f16(x[i]));
}

KD_INLINE kd_words kd_widen(kd_halves x) {
    return __builtin_convertvector(x, kd_words);
}

/* Half a vector of signed bytes, as int16. */
KD_INLINE kd_words kd_widen_bytes(const char *from) {
    int8_t bytes __attribute__((vector_size(KD_VECTOR_BYTES / 2)));
    memcpy(&bytes, from, sizeof bytes);
    return (kd_words) __builtin_convertvector(bytes, kd_shorts);
}

/* Every lane must fit. */
KD_INLINE kd_halves kd_narrow(kd_words x) {
    return __builtin_convertvector(x, kd_halves);
}

/* Every lane must fit. */
KD_INLINE void kd_store_codes(int8_t *to, kd_ints x) {
    for (int i = 0; i < KD_LANES; i++)
        to[i] = (int8_t)x[i];
}

/* Stores to an aligned address, past the caches if the processor can. Other threads see it after the
 * fence. */
KD_INLINE void kd_stream_floats(void *to, kd_floats x) {
    kd_store_floats(to, x);
}

KD_INLINE void kd_stream_halves(void *to, kd_halves x) {
    kd_store_halves(to, x);
}

KD_INLINE void kd_stream_fence(void) {}

/* Adds the dot product of each lane's two int16, of which no pair is -32768 twice. */
KD_INLINE kd_words kd_dot_pairs(kd_words sum, kd_words a, kd_words b) {
    kd_shorts x = (kd_shorts)a, y = (kd_shorts)b;
    KD_EACH_LANE(kd_words, sum[i] + (uint32_t)(x[2 * i] * y[2 * i] + x[2 * i + 1] * y[2 * i + 1]));
}

/* The dot products of neighbouring bytes, as int16. The unsigned ones must be at most 128. */
KD_INLINE kd_words kd_multiply_bytes(kd_words unsigned_bytes, kd_words signed_bytes) {
    kd_ushorts u = (kd_ushorts)unsigned_bytes, s = (kd_ushorts)signed_bytes;
    return (kd_words)((u & 0xff) * (kd_ushorts)((kd_shorts)(s << 8) >> 8) +
                      (u >> 8) * (kd_ushorts)((kd_shorts)s >> 8));
}

/* What kd_dot_bytes is good for: nothing, 8 steps with unsigned bytes below 16, or everything. */
#define KD_FAST_NIBBLES 0
#define KD_FAST_BYTES 0

/* Adds the dot product of each lane's four bytes to a partial sum, whose form is the instruction set's own.
 * Without KD_FAST_BYTES, it is exact only within the limits of KD_FAST_NIBBLES. */
KD_INLINE kd_words kd_dot_bytes(kd_words partial, kd_words unsigned_bytes, kd_words signed_bytes) {
    for (int shift = 0; shift < 32; shift += 8)
        partial +=
            (unsigned_bytes >> shift & 0xff) * (kd_words)((kd_ints)(signed_bytes << (24 - shift)) >> 24);
    return partial;
}

KD_INLINE kd_words kd_partial_total(kd_words partial) {
    return partial;
}

/* The total of each run of `count` lanes, over `count` vectors, which it may overwrite. `count` is a
 * constant: 4, 8 or KD_LANES. */
KD_INLINE kd_words kd_run_totals(kd_words *vectors, int count) {
    kd_words totals = {0};
    for (int i = 0; i < count * KD_LANES; i++)
        totals[i / count] += vectors[i / KD_LANES][i % KD_LANES];
    return totals;
}

/* Reads KD_LANES rows of one vector each: lane i of column j is word j of row i. */
KD_INLINE void kd_load_columns(const char *rows, int64_t pitch, kd_words columns[KD_LANES]) {
    for (int i = 0; i < KD_LANES; i++) {
        kd_words row = kd_load_words(rows + i * pitch);
        for (int j = 0; j < KD_LANES; j++)
            columns[j][i] = row[j];
    }
}

/* Reads KD_LANES records of `count` words: lane i of vector j is word j of record i. `count` is a constant:
 * 1, 2, 4 or 8. */
KD_INLINE void kd_deinterleave(const char *from, int count, kd_words *to) {
    for (int i = 0; i < count * KD_LANES; i++) {
        uint32_t word;
        memcpy(&word, from + i * sizeof word, sizeof word);
        to[i % count][i / count] = word;
    }
}

/* The words that start so many bytes from `base`. */
KD_INLINE kd_words kd_gather_words(const char *base, kd_words offsets) {
    KD_EACH_LANE(kd_words, *(const uint32_t *)memcpy(&(uint32_t){0}, base + offsets[i], sizeof(uint32_t)));
}

/* A byte for each lane. */
KD_INLINE kd_words kd_load_lane_bytes(const char *from) {
    KD_EACH_LANE(kd_words, (uint8_t)from[i]);
}

/* Runs of eight halves, which start `pitch` bytes apart. */
KD_INLINE kd_halves kd_load_runs_of_halves(const char *from, int pitch) {
    (void)pitch;
    return kd_load_halves(from);
}

/* Each byte, which is below 16, picks one of the table's. */
KD_INLINE kd_words kd_lookup_bytes(const uint32_t table[4], kd_words indices) {
    kd_bytes bytes = (kd_bytes)indices;
    for (int i = 0; i < KD_VECTOR_BYTES; i++)
        bytes[i] = ((const uint8_t *)table)[bytes[i]];
    return (kd_words)bytes;
}

#endif
