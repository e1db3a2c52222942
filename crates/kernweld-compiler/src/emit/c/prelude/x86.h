// AVX2 with FMA and F16C, and AVX-512 F, DQ, BW and VL.

#define UNARY(name, Result, T, instruction)                     \
    INLINE Result name(T a) {                                   \
        Result result;                                          \
        __asm__(instruction " %1, %0" : "=v"(result) : "v"(a)); \
        return result;                                          \
    }
#define BINARY(name, T, instruction)                                        \
    INLINE T name(T a, T b) {                                               \
        T result;                                                           \
        __asm__(instruction " %2, %1, %0" : "=v"(result) : "v"(a), "v"(b)); \
        return result;                                                      \
    }

#if LANES == 16
#define ROUND "vrndscale"
#define FMA(suffix, a, b, c) __builtin_ia32_vfmadd##suffix##512_mask(a, b, c, -1, 4)
#else
#define ROUND "vround"
#define FMA(suffix, a, b, c) __builtin_ia32_vfmadd##suffix##256(a, b, c)
#endif
// Newer versions of clang drop the built-ins above for this one.
#ifdef __has_builtin
#if __has_builtin(__builtin_elementwise_fma)
#undef FMA
#define FMA(suffix, a, b, c) __builtin_elementwise_fma(a, b, c)
#endif
#endif

#define FLOAT_INSTRUCTIONS(T, suffix)                                                         \
    INLINE T fma_##T(T a, T b, T c) { return FMA(suffix, a, b, c); }                          \
    UNARY(sqrt_##T, T, T, "vsqrt" #suffix)                                                    \
    UNARY(round_##T, T, T, ROUND #suffix " $8,") UNARY(floor_##T, T, T, ROUND #suffix " $9,") \
    UNARY(ceil_##T, T, T, ROUND #suffix " $10,") UNARY(trunc_##T, T, T, ROUND #suffix " $11,")
FLOAT_INSTRUCTIONS(vf32, ps) FLOAT_INSTRUCTIONS(hf64, pd)

BINARY(min_vi32, vi32, "vpminsd") BINARY(max_vi32, vi32, "vpmaxsd")
BINARY(min_vu32, vu32, "vpminud") BINARY(max_vu32, vu32, "vpmaxud")
BINARY(words_at, vu32, "vpermd")
INLINE vu32 permute_words(vu32 words, vu32 lanes) { return words_at(lanes, words); }
// Each gives its second operand if either is NaN.
BINARY(at_most, vf32, "vminps") BINARY(at_least, vf32, "vmaxps")
UNARY(pack_halves, vu16, vf32, "vcvtps2ph $0,") UNARY(unpack_halves, vf32, vu16, "vcvtph2ps")

// gcc converts a vector to one of wider or narrower integers lane by lane.
#define HAS_NARROW_CELLS
#define WIDEN(Cell, instruction)                                    \
    INLINE vu32 widen_##Cell(v##Cell cells) {                       \
        vu32 words;                                                 \
        __asm__(instruction " %1, %0" : "=v"(words) : "m"(cells));  \
        return words;                                               \
    }
WIDEN(u8, "vpmovzxbd") WIDEN(u16, "vpmovzxwd")
#if LANES == 16
UNARY(narrow_u8, vu8, vu32, "vpmovdb") UNARY(narrow_u16, vu16, vu32, "vpmovdw")
#else
BINARY(bytes_at, vu32, "vpshufb")
// Each half of the vector gathers its own bytes first.
#define NARROW(Cell, low, high, ...)                                                                        \
    INLINE v##Cell narrow_##Cell(vu32 words) {                                                              \
        vu32 packed = permute_words(bytes_at(words, (vu32){low, high, 0, 0, low, high}), (vu32){__VA_ARGS__}); \
        v##Cell cells;                                                                                      \
        __builtin_memcpy(&cells, &packed, sizeof cells);                                                    \
        return cells;                                                                                       \
    }
NARROW(u8, 0x0c080400, 0, 0, 4) NARROW(u16, 0x05040100, 0x0d0c0908, 0, 1, 4, 5)
#endif

#define HAS_STREAMS
INLINE void stream_words(u32 *cells, vu32 value) { __asm__("vmovntdq %1, %0" : "=m"(*(vu32 *)cells) : "v"(value)); }
INLINE void finish_streams(void) { __asm__ volatile("sfence" ::: "memory"); }

// The gathers take signed indices, so they start from the middle of the range.
#define MIDDLE(cells) ((__UINTPTR_TYPE__)(cells) + ((u64)4 << 31))
#define FROM_MIDDLE(index) ((index) ^ 0x80000000u)
#define HAS_MASKED_WORDS

// `mask_in` is the constraint for a mask's register, and the others are instructions.
#define MASKED_WORDS(mask_in, read, write, gather)                                                            \
    INLINE vu32 read_words(const u32 *cells, vtruth mask) {                                                   \
        vu32 value;                                                                                           \
        __asm__(read : [value] "=v"(value) : [cells] "m"(*(const u32(*)[LANES])cells), [mask] mask_in(mask)); \
        return value;                                                                                         \
    }                                                                                                         \
    INLINE void write_words(u32 *cells, vu32 value, vtruth mask) {                                            \
        __asm__(write : [cells] "+m"(*(u32(*)[LANES])cells) : [value] "v"(value), [mask] mask_in(mask));      \
    }                                                                                                         \
    INLINE vu32 gather_u32(const u32 *cells, vu32 index, vtruth mask) {                                       \
        vu32 value = {0};                                                                                     \
        __asm__ volatile(gather                                                                               \
                         : [value] "+&v"(value), [mask] "+&" mask_in(mask)                                    \
                         : [cells] "r"(MIDDLE(cells)), [index] "v"(FROM_MIDDLE(index))                        \
                         : "memory");                                                                         \
        return value;                                                                                         \
    }

#if LANES == 16
MASKED_WORDS("Yk", "vmovdqu32 %[cells], %[value]%{%[mask]%}%{z%}", "vmovdqu32 %[value], %[cells]%{%[mask]%}",
             "vpgatherdd (%[cells],%[index],4), %[value]%{%[mask]%}")
#define HAS_ESTIMATES
BINARY(scale_by_float, vf32, "vscalefps")
UNARY(estimate_inverse_sqrt, vf32, vf32, "vrsqrt14ps")
#else
MASKED_WORDS("v", "vpmaskmovd %[cells], %[mask], %[value]", "vpmaskmovd %[value], %[mask], %[cells]",
             "vpgatherdd %[mask], (%[cells],%[index],4), %[value]")
#endif
