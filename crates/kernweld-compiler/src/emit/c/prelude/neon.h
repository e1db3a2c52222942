// AArch64's Advanced SIMD.

#define UNARY(name, Result, T, instruction)           \
    INLINE Result name(T a) {                         \
        Result result;                                \
        __asm__(instruction : "=w"(result) : "w"(a)); \
        return result;                                \
    }
#define BINARY(name, T, instruction)                                                 \
    INLINE T name(T a, T b) {                                                        \
        T result;                                                                    \
        __asm__(instruction " %0.4s, %1.4s, %2.4s" : "=w"(result) : "w"(a), "w"(b)); \
        return result;                                                               \
    }

#define LANEWISE(name, T, lanes, instruction) UNARY(name##_##T, T, T, instruction " %0." lanes ", %1." lanes)
#define FLOAT_INSTRUCTIONS(T, lanes)                                                      \
    INLINE T fma_##T(T a, T b, T c) {                                                     \
        __asm__("fmla %0." lanes ", %1." lanes ", %2." lanes : "+w"(c) : "w"(a), "w"(b)); \
        return c;                                                                         \
    }                                                                                     \
    LANEWISE(sqrt, T, lanes, "fsqrt")                                                     \
    LANEWISE(round, T, lanes, "frintn") LANEWISE(floor, T, lanes, "frintm")               \
    LANEWISE(ceil, T, lanes, "frintp") LANEWISE(trunc, T, lanes, "frintz")
FLOAT_INSTRUCTIONS(vf32, "4s") FLOAT_INSTRUCTIONS(hf64, "2d")

BINARY(min_vi32, vi32, "smin") BINARY(max_vi32, vi32, "smax")
BINARY(min_vu32, vu32, "umin") BINARY(max_vu32, vu32, "umax")
// Each gives NaN if its second operand is NaN.
BINARY(at_most, vf32, "fmin") BINARY(at_least, vf32, "fmax")
UNARY(pack_halves, vu16, vf32, "fcvtn %0.4h, %1.4s") UNARY(unpack_halves, vf32, vu16, "fcvtl %0.4s, %1.4h")
