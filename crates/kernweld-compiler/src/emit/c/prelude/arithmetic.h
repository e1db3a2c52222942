// The exact operations that no C operator computes. Each is named for its type: min_i32, min_vi32.

// ---- Comparing and selecting

#define SCALAR_CHOICES(T)                                                                             \
    INLINE truth eq_##T(T a, T b) { return a == b; } INLINE truth ne_##T(T a, T b) { return a != b; } \
    INLINE truth lt_##T(T a, T b) { return a < b; } INLINE truth le_##T(T a, T b) { return a <= b; }  \
    INLINE T select_##T(truth condition, T a, T b) { return condition ? a : b; }
SCALAR_CHOICES(i32) SCALAR_CHOICES(u32) SCALAR_CHOICES(i64) SCALAR_CHOICES(u64) SCALAR_CHOICES(f32) SCALAR_CHOICES(f64)

// gcc compares a vector that is wider than a register one lane at a time.
#define WIDE_COMPARE(name, T, operator)                                                             \
    INLINE vtruth name##_v##T(v##T a, v##T b) {                                                     \
        HALVES(T) x = {a}, y = {b};                                                                 \
        HALVES(i64) holds = {.half = {x.half[0] operator y.half[0], x.half[1] operator y.half[1]}}; \
        return mask_from_words(CONVERT(i32, holds.whole));                                          \
    }
#define WIDE_CHOICES(T)                                                                            \
    WIDE_COMPARE(eq, T, ==) WIDE_COMPARE(ne, T, !=) WIDE_COMPARE(lt, T, <) WIDE_COMPARE(le, T, <=) \
    INLINE v##T select_v##T(vtruth mask, v##T a, v##T b) {                                         \
        vi64 first = CONVERT(i64, words_from_mask(mask));                                          \
        return (v##T)(((vi64)a & first) | ((vi64)b & ~first));                                     \
    }
WIDE_CHOICES(i64) WIDE_CHOICES(u64) WIDE_CHOICES(f64)

INLINE vi32 select_vi32(vtruth mask, vi32 a, vi32 b) { return (vi32)select_vu32(mask, (vu32)a, (vu32)b); }
INLINE vf32 select_vf32(vtruth mask, vf32 a, vf32 b) { return (vf32)select_vu32(mask, (vu32)a, (vu32)b); }
INLINE vtruth select_vtruth(vtruth mask, vtruth a, vtruth b) { return (mask & a) | (~mask & b); }

// The scalar form of a vector function. It gives the same bits, because it is the same code.
#define SCALAR_FORM(name, Result, T) INLINE Result name##_##T(T a) { return name##_v##T(splat_v##T(a))[0]; }

// ---- Integers

#define MIN_MAX(T)                                                        \
    INLINE T min_##T(T a, T b) { return select_##T(lt_##T(b, a), b, a); } \
    INLINE T max_##T(T a, T b) { return select_##T(lt_##T(a, b), b, a); }
MIN_MAX(i32) MIN_MAX(u32) MIN_MAX(i64) MIN_MAX(u64) MIN_MAX(vi64) MIN_MAX(vu64)

// Where a division has no answer, WGSL's results are those of dividing by one.
#define DIVISION(T, overflows, quotient)                                      \
    INLINE T div_##T(T a, T b) {                                              \
        b = select_##T(eq_##T(b, splat_##T(0)) | overflows, splat_##T(1), b); \
        return quotient;                                                      \
    }                                                                         \
    INLINE T rem_##T(T a, T b) { return select_##T(eq_##T(b, splat_##T(0)), b, a - div_##T(a, b) * b); }
#define SIGNED(T, width, quotient)                                                                  \
    DIVISION(T, (eq_##T(a, splat_##T((u64)1 << (width - 1))) & eq_##T(b, splat_##T(-1))), quotient) \
    INLINE T abs_##T(T a) { return max_##T(a, -a); }
// No vector unit divides integers, but an f64 quotient of 32-bit ones truncates to the right answer.
#define THROUGH_F64(T) CONVERT(T, CONVERT(f64, a) / CONVERT(f64, b))
#define QUOTIENTS(T)                                                 \
    OUTLINE v##T quotients_##T(v##T a, v##T b) {                     \
        for (u32 lane = 0; lane < LANES; lane++) a[lane] /= b[lane]; \
        return a;                                                    \
    }
QUOTIENTS(i64) QUOTIENTS(u64)
SIGNED(i32, 32, a / b) SIGNED(vi32, 32, THROUGH_F64(i32))
SIGNED(i64, 64, a / b) SIGNED(vi64, 64, quotients_i64(a, b))
DIVISION(u32, 0, a / b) DIVISION(vu32, 0, THROUGH_F64(u32))
DIVISION(u64, 0, a / b) DIVISION(vu64, 0, quotients_u64(a, b))

// Ones in the low half of every field of twice this width: 0x55.., 0x33.., 0x0f.. and so on.
#define LOW_FIELDS(Word, width) (Word)((Word)-1 / (((Word)1 << width) + 1))
#define BIT_COUNTS(T, Word)                                                                                \
    INLINE T count_ones_##T(T a) {                                                                         \
        a -= a >> 1 & LOW_FIELDS(Word, 1);                                                                 \
        a = (a & LOW_FIELDS(Word, 2)) + (a >> 2 & LOW_FIELDS(Word, 2));                                    \
        return ((a + (a >> 4)) & LOW_FIELDS(Word, 4)) * ((Word)-1 / 255) >> (8 * sizeof(Word) - 8);        \
    }                                                                                                      \
    INLINE T leading_zeros_##T(T a) {                                                                      \
        _Pragma("GCC unroll 6") for (u32 width = 1; width < 8 * sizeof(Word); width *= 2) a |= a >> width; \
        return count_ones_##T(~a);                                                                         \
    }                                                                                                      \
    INLINE T reverse_bits_##T(T a) {                                                                       \
        _Pragma("GCC unroll 6") for (u32 width = 1; width < 8 * sizeof(Word); width *= 2)                  \
            a = (a >> width & LOW_FIELDS(Word, width)) | (a & LOW_FIELDS(Word, width)) << width;           \
        return a;                                                                                          \
    }
BIT_COUNTS(u32, u32) BIT_COUNTS(vu32, u32) BIT_COUNTS(u64, u64) BIT_COUNTS(vu64, u64)

// ---- Floats

#define FLOAT_MIN_MAX(T)                                                                 \
    INLINE T min_##T(T a, T b) { return select_##T(lt_##T(b, a) | ne_##T(a, a), b, a); } \
    INLINE T max_##T(T a, T b) { return select_##T(lt_##T(a, b) | ne_##T(a, a), b, a); }
FLOAT_MIN_MAX(f32) FLOAT_MIN_MAX(vf32) FLOAT_MIN_MAX(f64) FLOAT_MIN_MAX(vf64)

#define FLOAT(T, Bits, suffix)                                                             \
    INLINE T abs_##T(T a) { return __builtin_fabs##suffix(a); }                            \
    INLINE T sqrt_##T(T a) { return __builtin_sqrt##suffix(a); }                           \
    INLINE T fma_##T(T a, T b, T c) { return opaque_##T(__builtin_fma##suffix(a, b, c)); } \
    INLINE v##T abs_v##T(v##T a) { return (v##T)((v##Bits)a & (Bits)-1 >> 1); }
FLOAT(f32, u32, f) FLOAT(f64, u64, )

#define BY_HALVES(name)                                                                           \
    INLINE vf64 name##_vf64(vf64 a) {                                                             \
        HALVES(f64) x = {a}, result = {.half = {name##_hf64(x.half[0]), name##_hf64(x.half[1])}}; \
        return result.whole;                                                                      \
    }
#define ROUNDING_FORMS(name) BY_HALVES(name) SCALAR_FORM(name, f32, f32) SCALAR_FORM(name, f64, f64)
BY_HALVES(sqrt) ROUNDING_FORMS(round) ROUNDING_FORMS(floor) ROUNDING_FORMS(ceil) ROUNDING_FORMS(trunc)

INLINE vf64 fma_vf64(vf64 a, vf64 b, vf64 c) {
    HALVES(f64) x = {a}, y = {b}, z = {c};
    z.half[0] = fma_hf64(x.half[0], y.half[0], z.half[0]);
    z.half[1] = fma_hf64(x.half[1], y.half[1], z.half[1]);
    return z.whole;
}

// C's fmod. Below `whole`, the rounded quotient truncates to the true one or to the next, and in both cases the FMA is
// exact. For 1 % 0.1f the quotient rounds up to 10, which leaves -1.5e-8, and adding the divisor gives 0.099999987.
#define REMAINDER(T, Bits, fmod, whole)                                                                 \
    T fmod(T, T);                                                                                       \
    OUTLINE v##T long_rem_v##T(v##T a, v##T b) {                                                        \
        for (u32 lane = 0; lane < LANES; lane++) a[lane] = fmod(a[lane], b[lane]);                      \
        return a;                                                                                       \
    }                                                                                                   \
    INLINE v##T rem_v##T(v##T a, v##T b) {                                                              \
        v##T size = abs_v##T(a), step = abs_v##T(b), quotient = trunc_v##T(size / step);                \
        if (RARELY(any(le_v##T(splat_v##T(whole), quotient)))) return long_rem_v##T(a, b);              \
        v##T rest = fma_v##T(-quotient, step, size);                                                    \
        rest = select_v##T(lt_v##T(rest, splat_v##T(0)), rest + step, rest);                            \
        return select_v##T(lt_v##T(size, step), a, (v##T)((v##Bits)rest | ((v##Bits)a ^ (v##Bits)size))); \
    }                                                                                                   \
    INLINE T rem_##T(T a, T b) { return fmod(a, b); }
REMAINDER(f32, u32, fmodf, 0x1p24f) REMAINDER(f64, u64, fmod, 0x1p53)

INLINE vu32 to_half_vf32(vf32 a) { return CONVERT(u32, pack_halves(a)); }
INLINE vf32 from_half_vu32(vu32 a) { return unpack_halves(CONVERT(u16, a)); }
SCALAR_FORM(to_half, u32, f32) SCALAR_FORM(from_half, f32, u32)

INLINE vu32 to_bfloat_vf32(vf32 a) {
    vu32 high = (vu32)a >> 16, is_nan = (vu32)(((vi32)a & 0x7fffffff) > 0x7f800000);
    return (is_nan & (high | 0x40)) | (~is_nan & (((vu32)a + 0x7fff + (high & 1)) >> 16));
}
INLINE vf32 from_bfloat_vu32(vu32 a) { return (vf32)(a << 16); }
SCALAR_FORM(to_bfloat, u32, f32) SCALAR_FORM(from_bfloat, f32, u32)

// clang for AArch64 converts these vectors by way of f64, which rounds twice.
#define NARROW(T)                                                        \
    OUTLINE vf32 vf32_from_v##T(v##T a) {                                \
        vf32 result;                                                     \
        for (u32 lane = 0; lane < LANES; lane++) result[lane] = a[lane]; \
        return result;                                                   \
    }
NARROW(i64) NARROW(u64)

// A float outside [low, high) must not reach C's conversion, which leaves it undefined.
#define SATURATE(To, From, low, high, greatest, converted)                                              \
    INLINE To To##_from_##From(From a) {                                                                \
        __auto_type over = le_##From(splat_##From(high), a);                                            \
        __auto_type under = lt_##From(a, splat_##From(low));                                            \
        From inside = select_##From(over | under | ne_##From(a, a), splat_##From(0), a);                \
        return select_##To(over, splat_##To(greatest), select_##To(under, splat_##To(low), converted)); \
    }
#define SATURATE_FROM(From, To, low, high, greatest)    \
    SATURATE(To, From, low, high, greatest, (To)inside) \
    SATURATE(v##To, v##From, low, high, greatest, CONVERT(To, inside))
#define SATURATE_TO(...) SATURATE_FROM(f32, __VA_ARGS__) SATURATE_FROM(f64, __VA_ARGS__)
SATURATE_TO(i32, -0x1p31, 0x1p31, __INT32_MAX__) SATURATE_TO(u32, 0, 0x1p32, __UINT32_MAX__)
SATURATE_TO(i64, -0x1p63, 0x1p63, __INT64_MAX__) SATURATE_TO(u64, 0, 0x1p64, __UINT64_MAX__)
