// The inexact functions. A lane's result depends on that lane's operands alone.
//
// Each has three forms: name_vf32 is inlined, name_vf32_call is not, and name_f32 takes scalars.
// fit.py derives the coefficients.

#define F(x) splat_vf32(x)
#define INFINITE F(__builtin_inff())
#define NOT_A_NUMBER F(__builtin_nanf(""))
#define LOG2_E 1.442695f
#define LN_2 0.6931472f
// The head has 15 bits, so that its product with an exponent is exact.
#define LN_2_HEAD 0x1.62e4p-1f
#define LN_2_TAIL 1.4286068e-6f
#define HALF_PI 0x1.921fb6p0f
#define HALF_PI_TAIL -0x1.777a5cp-25f
#define HALF_PI_REST -0x1.ee59dap-50f
// Adding it rounds to an integer, and leaves that integer in the sum's low bits.
#define ROUNDER 0x1.8p23f

// `mad` may round the product, and `fused` may not.
#if HAS_FMA
#define mad fma_vf32
#define mad_wide fma_vf64
#define fused fma_vf32
#else
INLINE vf32 mad(vf32 a, vf32 b, vf32 c) { return a * b + c; }
INLINE vf64 mad_wide(vf64 a, vf64 b, vf64 c) { return a * b + c; }
INLINE vf32 fused(vf32 a, vf32 b, vf32 c) { return CONVERT(f32, CONVERT(f64, a) * CONVERT(f64, b) + CONVERT(f64, c)); }
#endif

// Horner's rule, from the highest power.
#define HORNER(T, mad, x, ...)                                                      \
    ({                                                                              \
        const T terms[] = {__VA_ARGS__};                                            \
        v##T sum = splat_v##T(terms[0]);                                            \
        _Pragma("GCC unroll 16") for (u32 i = 1; i < sizeof terms / sizeof(T); i++) \
            sum = mad(sum, x, splat_v##T(terms[i]));                                \
        sum;                                                                        \
    })
#define POLYNOMIAL(...) HORNER(f32, mad, __VA_ARGS__)

INLINE vu32 sign_of(vf32 x) { return (vu32)x & 0x80000000; }
INLINE vf32 flip(vf32 x, vu32 sign) { return (vf32)((vu32)x ^ sign); }
INLINE vf32 clamp(vf32 x, f32 limit) { return at_least(F(-limit), at_most(F(limit), x)); }

// ---- Exponentials

// x * 2^n, rounded once, for an x near one and a whole n within 250 of zero.
INLINE vf32 scale(vf32 x, vf32 n) {
    // Intel's processors take microcode to underflow, even to zero, and the far tail of a Gaussian is common.
    x = select_vf32(lt_vf32(n, F(-150)), F(0), x);
#ifdef HAS_ESTIMATES
    return scale_by_float(x, n);
#else
    vi32 whole = (vi32)(n + ROUNDER) - (vi32)F(ROUNDER), half = whole >> 1;
    return x * (vf32)((vu32)(half + 127) << 23) * (vf32)((vu32)(whole - half + 127) << 23);
#endif
}

INLINE vf32 exp_near_zero(vf32 r) {
    return POLYNOMIAL(r, 0.0013820789f, 0.008369248f, 0.04166828f, 0.16666517f, 0.49999994f, 1, 1);
}

// e^x / 2^shift
INLINE vf32 shifted_exp(vf32 x, f32 shift) {
    x = clamp(x, 105);
    vf32 n = mad(x, F(LOG2_E), F(ROUNDER)) - ROUNDER;
    return scale(exp_near_zero(mad(n, F(-LN_2_TAIL), mad(n, F(-LN_2_HEAD), x))), n - shift);
}

INLINE vf32 exp_vf32(vf32 x) { return shifted_exp(x, 0); }

INLINE vf32 exp2_vf32(vf32 x) {
    x = clamp(x, 152);
    vf32 n = x + ROUNDER - ROUNDER;
    return scale(exp_near_zero((x - n) * LN_2), n);
}

INLINE vf32 cosh_vf32(vf32 x) {
    vf32 half = shifted_exp(abs_vf32(x), 1);
    return half + 0.25f / half;
}

INLINE vf32 sinh_vf32(vf32 x) {
    vf32 size = abs_vf32(x), z = x * x, half = shifted_exp(size, 1);
    vf32 small = mad(POLYNOMIAL(z, 0.00020373215f, 0.008330272f, 0.16666716f), z * size, size);
    return flip(select_vf32(lt_vf32(size, F(1)), small, half - 0.25f / half), sign_of(x));
}

INLINE vf32 tanh_vf32(vf32 x) {
    vf32 size = abs_vf32(x), z = x * x;
    vf32 series = POLYNOMIAL(z, -0.005692296f, 0.020628167f, -0.053736515f, 0.13331406f, -0.3333328f);
    vf32 large = 1 - 2 / (exp_vf32(at_most(F(20), size + size)) + 1);
    return flip(select_vf32(lt_vf32(size, F(0.625f)), mad(series, z * size, size), large), sign_of(x));
}

// ---- Logarithms

// A number is (1 + fraction) * 2^exponent, with 1 + fraction within a factor of sqrt(2) of one. Where its logarithm
// is not finite, the exponent is that logarithm.
typedef struct { vf32 fraction, exponent; } Split;

INLINE Split split_normal(vf32 x) {
    vi32 exponent = ((vi32)x - 0x3f3504f3) >> 23;
    return (Split){(vf32)((vu32)x - ((vu32)exponent << 23)) - 1, CONVERT(f32, exponent)};
}

INLINE Split split(vf32 x) {
    if (!RARELY(any(le_vu32(splat_vu32(0x7f000000), (vu32)x - 0x00800000)))) return split_normal(x);
    vtruth denormal = lt_vf32(x, F(0x1p-126f));
    Split parts = split_normal(select_vf32(denormal, x * 0x1p24f, x));
    vf32 exponent = select_vf32(denormal, parts.exponent - 24, parts.exponent);
    exponent = select_vf32(lt_vf32(x, INFINITE), exponent, x);
    exponent = select_vf32(eq_vf32(x, F(0)), -INFINITE, select_vf32(lt_vf32(x, F(0)), NOT_A_NUMBER, exponent));
    return (Split){parts.fraction, exponent};
}

// log(1 + f) - f
INLINE vf32 log_curvature(vf32 f) {
    return f * f * POLYNOMIAL(f, -0.0762317f, 0.12914729f, -0.132475f, 0.14180596f, -0.1660843f, 0.20002013f,
                              -0.2500161f, 0.33333325f, -0.49999988f);
}

INLINE vf32 log_vf32(vf32 x) {
    Split s = split(x);
    return mad(s.exponent, F(LN_2_HEAD), s.fraction + mad(s.exponent, F(LN_2_TAIL), log_curvature(s.fraction)));
}

INLINE vf32 log2_vf32(vf32 x) {
    Split s = split(x);
    return s.exponent + mad(s.fraction, F(LOG2_E), log_curvature(s.fraction) * LOG2_E);
}

// log(1 + x), with what the sum rounds away put back.
INLINE vf32 log_one_plus(vf32 x) {
    vf32 sum = 1 + x;
    return log_vf32(sum) + select_vf32(lt_vf32(x, F(0x1p24f)), (x - (sum - 1)) / sum, F(0));
}

// log(1 + excess), where 1 + excess nears 2x as x grows, and may overflow before x does.
INLINE vf32 inverse_hyperbolic(vf32 x, vf32 excess) {
    vtruth large = lt_vf32(F(0x1p24f), x);
    return log_one_plus(select_vf32(large, x, excess)) + select_vf32(large, F(LN_2), F(0));
}

INLINE vf32 asinh_vf32(vf32 x) {
    vf32 size = abs_vf32(x), z = x * x;
    return flip(inverse_hyperbolic(size, size + z / (1 + sqrt_vf32(1 + z))), sign_of(x));
}

INLINE vf32 acosh_vf32(vf32 x) {
    vf32 t = select_vf32(lt_vf32(x, F(1)), NOT_A_NUMBER, x - 1);
    return inverse_hyperbolic(x, t + sqrt_vf32(mad(t, t, t + t)));
}

INLINE vf32 atanh_vf32(vf32 x) {
    vf32 size = select_vf32(lt_vf32(F(1), abs_vf32(x)), NOT_A_NUMBER, abs_vf32(x));
    return flip(0.5f * log_one_plus((size + size) / (1 - size)), sign_of(x));
}

// ---- Powers

INLINE vf32 inverse_sqrt_vf32(vf32 x) {
#ifdef HAS_ESTIMATES
    // One step of Newton's method. At zero and infinity the error is NaN, and any positive number serves.
    vf32 y = estimate_inverse_sqrt(x), error = at_most(mad(x * y, -y, F(1)), F(1));
    return mad(0.5f * y, error, y);
#else
    return 1 / sqrt_vf32(x);
#endif
}

// Taylor series in f64, so that a result that an f32 can hold, such as pow(3, 2), is exact.
INLINE vf32 pow_vf32(vf32 x, vf32 y) {
    const f64 ln_2 = 0.6931471805599453;
    vf32 size = abs_vf32(x);
    Split parts = split(size);
    vf64 f = CONVERT(f64, parts.fraction), s = f / (f + 2), z = s * s;
    vf64 atanh = s * HORNER(f64, mad_wide, z, 1. / 13, 1. / 11, 1. / 9, 1. / 7, 1. / 5, 1. / 3, 1);
    vf64 power = CONVERT(f64, y) * mad_wide(atanh, splat_vf64(2 / ln_2), CONVERT(f64, parts.exponent));
    vf32 rough = CONVERT(f32, power), n = clamp(rough, 152) + ROUNDER - ROUNDER;
    vf64 r = (power - CONVERT(f64, n)) * ln_2;
    vf64 rest = HORNER(f64, mad_wide, r, 1. / 40320, 1. / 5040, 1. / 720, 1. / 120, 1. / 24, 1. / 6, 1. / 2, 1, 1);
    vf32 result = scale(select_vf32(lt_vf32(F(152), abs_vf32(rough)), F(1), CONVERT(f32, rest)), n);

    vtruth whole = eq_vf32(round_vf32(y), y), odd = whole & ne_vf32(round_vf32(0.5f * y), 0.5f * y);
    result = select_vf32(eq_vf32(y, F(0)) | eq_vf32(x, F(1)) | (eq_vf32(size, F(1)) & whole), F(1), result);
    result = select_vf32(odd, flip(result, sign_of(x)), result);
    return select_vf32(lt_vf32(x, F(0)) & lt_vf32(size, INFINITE) & ~whole, NOT_A_NUMBER, result);
}

// ---- Circular functions

// An angle is quadrant * pi / 2 + rest. Only the quadrant's two low bits count.
typedef struct { vf32 rest; vu32 quadrant; } Angle;

// Payne and Hanek's reduction: the bits of 2 / pi that only add whole turns are skipped.
OUTLINE Angle reduce_large(vf32 size, vtruth large, Angle angle) {
    static const u32 two_over_pi[] = {0,          0xa2f9836e, 0x4e441529, 0xfc2757d1,
                                      0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab};
    FOR_LANES(lane, large) {
        u32 word = ((vu32)size)[lane], skipped = (word >> 23) - 120;
        u64 mantissa = (word & 0x7fffff) | 0x800000, product[3];
        for (u32 i = 0; i < 3; i++) {
            const u32 *pair = two_over_pi + skipped / 32 + i;
            product[i] = mantissa * (((u64)pair[0] << 32 | pair[1]) << skipped % 32 >> 32);
        }
        u64 turns = (product[0] << 32) + product[1] + (product[2] >> 32);
        angle.quadrant[lane] = (turns + ((u64)1 << 61)) >> 62;
        angle.rest[lane] = (i64)(turns << 2) * (1.5707963267948966 * 0x1p-64);
    }
    return angle;
}

INLINE Angle reduce(vf32 size) {
    vf32 rounded = mad(size, F(1 / HALF_PI), F(ROUNDER)), n = rounded - ROUNDER;
    vf32 rest = fused(n, F(-HALF_PI_REST), fused(n, F(-HALF_PI_TAIL), fused(n, F(-HALF_PI), size)));
    Angle angle = {rest, (vu32)rounded};
    vtruth large = lt_vf32(F(0x1p16f), size);
    return RARELY(any(large)) ? reduce_large(size, large & lt_vf32(size, INFINITE), angle) : angle;
}

INLINE vf32 sine(vf32 r, vu32 quadrant) {
    vf32 z = r * r;
    vf32 sin = mad(POLYNOMIAL(z, -0.0001950554f, 0.008332095f, -0.16666654f), z * r, r);
    vf32 cos = POLYNOMIAL(z, 2.441208e-5f, -0.001388713f, 0.04166664f, -0.5f, 1);
    return flip(select_vf32(eq_vu32(quadrant & 1, splat_vu32(0)), sin, cos), (quadrant & 2) << 30);
}

INLINE vf32 sin_vf32(vf32 x) {
    Angle angle = reduce(abs_vf32(x));
    return flip(sine(angle.rest, angle.quadrant), sign_of(x));
}

INLINE vf32 cos_vf32(vf32 x) {
    Angle angle = reduce(abs_vf32(x));
    return sine(angle.rest, angle.quadrant + 1);
}

INLINE vf32 tan_vf32(vf32 x) {
    Angle angle = reduce(abs_vf32(x));
    return flip(sine(angle.rest, angle.quadrant) / sine(angle.rest, angle.quadrant + 1), sign_of(x));
}

// quadrants * pi / 2 - angle
INLINE vf32 short_of(f32 quadrants, vf32 angle) { return quadrants * HALF_PI - (angle - quadrants * HALF_PI_TAIL); }

// asin(size) up to one half, and acos(size) beyond it.
INLINE vf32 arc(vf32 size, vtruth beyond) {
    vf32 z = select_vf32(beyond, 0.5f - 0.5f * size, size * size), s = select_vf32(beyond, 2 * sqrt_vf32(z), size);
    return mad(POLYNOMIAL(z, 0.042158306f, 0.024184778f, 0.04546915f, 0.074953094f, 0.16666752f), z * s, s);
}

INLINE vf32 asin_vf32(vf32 x) {
    vtruth beyond = lt_vf32(F(0.5f), abs_vf32(x));
    vf32 angle = arc(abs_vf32(x), beyond);
    return flip(select_vf32(beyond, short_of(1, angle), angle), sign_of(x));
}

INLINE vf32 acos_vf32(vf32 x) {
    vtruth beyond = lt_vf32(F(0.5f), abs_vf32(x));
    vf32 angle = arc(abs_vf32(x), beyond);
    vf32 outer = select_vf32(lt_vf32(x, F(0)), short_of(2, angle), angle);
    return select_vf32(beyond, outer, short_of(1, flip(angle, sign_of(x))));
}

INLINE vf32 atan2_vf32(vf32 y, vf32 x) {
    vf32 rise = abs_vf32(y), run = abs_vf32(x);
    vtruth steep = lt_vf32(run, rise);
    vf32 t = select_vf32(steep, run, rise) / select_vf32(steep, rise, run);
    // 0 / 0 and infinity / infinity have limits here.
    t = select_vf32(eq_vf32(rise, run), select_vf32(eq_vf32(rise, F(0)), F(0), F(1)), t);
    vf32 z = t * t;
    vf32 series = POLYNOMIAL(z, 0.0029203598f, -0.01636652f, 0.043209426f, -0.075519934f, 0.10665893f, -0.14211024f,
                             0.19993769f, -0.33333153f);
    vf32 angle = mad(series, z * t, t);
    angle = select_vf32(steep, short_of(1, angle), angle);
    return flip(select_vf32(lt_vi32((vi32)x, splat_vi32(0)), short_of(2, angle), angle), sign_of(y));
}

INLINE vf32 atan_vf32(vf32 x) { return atan2_vf32(x, F(1)); }

// ---- The other forms. The f64 functions are the C library's, which -fno-builtin keeps from being folded.

#define ONE(T) (T a)
#define TWO(T) (T a, T b)
#define PASS_ONE(wrap) (wrap(a))
#define PASS_TWO(wrap) (wrap(a), wrap(b))
#define AT_LANE(x) x[lane]
#define FORMS(name, ARITY)                                                                    \
    OUTLINE vf32 name##_vf32_call ARITY(vf32) { return name##_vf32 PASS_##ARITY(); }          \
    INLINE f32 name##_f32 ARITY(f32) { return name##_vf32_call PASS_##ARITY(splat_vf32)[0]; } \
    f64 name ARITY(f64);                                                                      \
    INLINE f64 name##_f64 ARITY(f64) { return name PASS_##ARITY(); }                          \
    OUTLINE vf64 name##_vf64_call ARITY(vf64) {                                               \
        for (u32 lane = 0; lane < LANES; lane++) a[lane] = name PASS_##ARITY(AT_LANE);        \
        return a;                                                                             \
    }
FORMS(exp, ONE) FORMS(exp2, ONE) FORMS(log, ONE) FORMS(log2, ONE) FORMS(pow, TWO)
FORMS(sin, ONE) FORMS(cos, ONE) FORMS(tan, ONE) FORMS(asin, ONE) FORMS(acos, ONE) FORMS(atan, ONE) FORMS(atan2, TWO)
FORMS(sinh, ONE) FORMS(cosh, ONE) FORMS(tanh, ONE) FORMS(asinh, ONE) FORMS(acosh, ONE) FORMS(atanh, ONE)

SCALAR_FORM(inverse_sqrt, f32, f32)
INLINE f64 inverse_sqrt_f64(f64 x) { return 1 / sqrt_f64(x); }
INLINE vf64 inverse_sqrt_vf64(vf64 x) { return 1 / sqrt_vf64(x); }
