// Masks with a word of ones or zeros for each lane.

typedef vi32 vtruth;

#ifdef __SSE2__
INLINE u32 bits(vtruth mask) {
#if LANES == 8
    return __builtin_ia32_movmskps256((vf32)mask);
#else
    return __builtin_ia32_movmskps((vf32)mask);
#endif
}
INLINE truth any(vtruth mask) { return bits(mask) != 0; }
INLINE truth all(vtruth mask) { return bits(mask) == (1 << LANES) - 1; }
#else
INLINE u32 bits(vtruth mask) { return (mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8); }
INLINE truth any(vtruth mask) { return (((hu64)mask)[0] | ((hu64)mask)[1]) != 0; }
INLINE truth all(vtruth mask) { return !any(~mask); }
#endif

INLINE vtruth splat_vtruth(truth x) { return splat_vi32(-x); }
INLINE vtruth first_lanes(u32 count) { return (vi32)ramp(0, 1) < (i32)(count < LANES ? count : LANES); }
INLINE vtruth mask_from_words(vi32 words) { return words; }
INLINE vi32 words_from_mask(vtruth mask) { return mask; }

#define COMPARES(T)                                                                                     \
    INLINE vtruth eq_##T(T a, T b) { return a == b; } INLINE vtruth ne_##T(T a, T b) { return a != b; } \
    INLINE vtruth lt_##T(T a, T b) { return a < b; } INLINE vtruth le_##T(T a, T b) { return a <= b; }
COMPARES(vi32) COMPARES(vu32) COMPARES(vf32)

INLINE vu32 select_vu32(vtruth mask, vu32 a, vu32 b) {
#if LANES == 8
    return (vu32)__builtin_ia32_blendvps256((vf32)b, (vf32)a, (vf32)mask);
#else
    return (a & (vu32)mask) | (b & ~(vu32)mask);
#endif
}
