// In plain C, what the other instruction sets have instructions for.

#define FMA_LANE(lane, T, fma) opaque_##T(fma(a[lane], b[lane], c[lane]))
INLINE vf32 fma_vf32(vf32 a, vf32 b, vf32 c) { return (vf32){LIST_LANES(FMA_LANE, f32, __builtin_fmaf)}; }
INLINE hf64 fma_hf64(hf64 a, hf64 b, hf64 c) {
    return (hf64){FMA_LANE(0, f64, __builtin_fma), FMA_LANE(1, f64, __builtin_fma)};
}

#define SQRT_LANE(lane, sqrt) sqrt(a[lane])
INLINE vf32 sqrt_vf32(vf32 a) { return (vf32){LIST_LANES(SQRT_LANE, __builtin_sqrtf)}; }
INLINE hf64 sqrt_hf64(hf64 a) { return (hf64){SQRT_LANE(0, __builtin_sqrt), SQRT_LANE(1, __builtin_sqrt)}; }

// Floats of at least `whole` have no fraction, so adding it rounds. Every result has its operand's sign.
#define ROUNDING(T, Bits, whole)                                                                      \
    INLINE T signed_like_##T(T magnitude, T a) {                                                      \
        return (T)((Bits)magnitude | ((Bits)a & (Bits)-(T){0}));                                      \
    }                                                                                                 \
    INLINE T round_##T(T a) {                                                                         \
        T size = (T)((Bits)a & ~(Bits)-(T){0}), shift = (T)((Bits)((T){0} + whole) & (size < whole)); \
        return signed_like_##T(size + shift - shift, a);                                              \
    }                                                                                                 \
    INLINE T floor_##T(T a) { return round_##T(a) - (T)((Bits)((T){0} + 1) & (round_##T(a) > a)); }   \
    INLINE T ceil_##T(T a) { return -floor_##T(-a); }                                                 \
    INLINE T trunc_##T(T a) { return signed_like_##T(floor_##T((T)((Bits)a & ~(Bits)-(T){0})), a); }
ROUNDING(vf32, vi32, 0x1p23f) ROUNDING(hf64, hi64, 0x1p52)

#define CHOOSE(name, T, condition) INLINE T name(T a, T b) { return (T)select_vu32(condition, (vu32)a, (vu32)b); }
CHOOSE(min_vi32, vi32, a < b) CHOOSE(max_vi32, vi32, a > b)
CHOOSE(min_vu32, vu32, a < b) CHOOSE(max_vu32, vu32, a > b)
CHOOSE(at_most, vf32, a < b) CHOOSE(at_least, vf32, a > b)

INLINE vu16 pack_halves(vf32 a) {
    vu32 size = (vu32)a & 0x7fffffff;
    // Next to one half, an f32's last place is that of a denormal f16.
    vu32 denormal = (vu32)((vf32)size + 0.5f) - 0x3f000000;
    vu32 normal = min_vu32((size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13, splat_vu32(0x7c00));
    vu32 half = select_vu32(size < 113 << 23, denormal, normal);
    half = select_vu32(size > 0x7f800000, 0x7e00 | (size >> 13 & 0x3ff), half);
    return CONVERT(u16, half | ((vu32)a >> 16 & 0x8000));
}

INLINE vf32 unpack_halves(vu16 a) {
    vu32 half = CONVERT(u32, a), size = half & 0x7fff;
    vu32 single = select_vu32(size < 0x400, (vu32)(CONVERT(f32, (vi32)size) * 0x1p-24f), (size << 13) + (112 << 23));
    single |= ((vu32)(size >= 0x7c00) & 0x7f800000) | ((vu32)(size > 0x7c00) & 0x400000);
    return (vf32)(single | (half & 0x8000) << 16);
}
