// Masks with one bit for each lane, in AVX-512's mask registers.

typedef u16 vtruth;

INLINE u32 bits(vtruth mask) { return mask; }
INLINE truth any(vtruth mask) { return mask != 0; }
INLINE truth all(vtruth mask) { return mask == 0xffff; }
INLINE vtruth splat_vtruth(truth x) { return -x; }
INLINE vtruth first_lanes(u32 count) { return count < LANES ? (1u << count) - 1 : 0xffff; }

INLINE vtruth mask_from_words(vi32 words) {
    vtruth mask;
    __asm__("vpmovd2m %1, %0" : "=k"(mask) : "v"(words));
    return mask;
}

INLINE vi32 words_from_mask(vtruth mask) {
    vi32 words;
    __asm__("vpmovm2d %1, %0" : "=v"(words) : "k"(mask));
    return words;
}

#define COMPARE(name, T, instruction)                                     \
    INLINE vtruth name##_##T(T a, T b) {                                  \
        vtruth mask;                                                      \
        __asm__(instruction " %2, %1, %0" : "=k"(mask) : "v"(a), "v"(b)); \
        return mask;                                                      \
    }
#define COMPARES(T, prefix, suffix)                                        \
    COMPARE(eq, T, prefix "eq" suffix) COMPARE(ne, T, prefix "neq" suffix) \
    COMPARE(lt, T, prefix "lt" suffix) COMPARE(le, T, prefix "le" suffix)
COMPARES(vi32, "vpcmp", "d") COMPARES(vu32, "vpcmp", "ud") COMPARES(vf32, "vcmp", "ps")

INLINE vu32 select_vu32(vtruth mask, vu32 a, vu32 b) {
    vu32 result;
    __asm__("vpblendmd %2, %3, %0%{%1%}" : "=v"(result) : "Yk"(mask), "v"(a), "v"(b));
    return result;
}
