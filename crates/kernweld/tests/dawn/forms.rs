//! Every operator and built-in function that only computes, as a template. `expression.rs` lists the placeholders.
//!
//! Some operands are scaled or shifted to keep clear of the differences in `known.rs`.

use std::ops::RangeInclusive;

/// How far two correct compilers agree on the result.
#[derive(Clone, Copy, PartialEq)]
pub enum Accuracy {
    /// In every bit.
    Exact,
    /// In every bit, if floats are so short that no step rounds.
    Short,
    /// In every bit in a constant, where each operation rounds correctly. A running kernel only comes close.
    Rounded,
    Close,
}

/// The result's kinds by their letters, its numbers of lanes, and the templates.
pub struct Forms(pub &'static str, pub RangeInclusive<usize>, pub Accuracy, pub &'static [&'static str]);

use Accuracy::*;

#[rustfmt::skip]
pub const FORMS: &[Forms] = &[
    Forms("biufh", 1..=4, Exact, &[
        "select($T, $T, $b)", "select($T, $T, $B)", "$t()", "$t($T)", "$t($S)", "array($T, $T)[$j]", "array<$t, 2>()[$j]",
    ]),
    Forms("biu", 1..=4, Exact, &["$t($A)", "($T & $T)", "($T | $T)"]),
    Forms("biufh", 1..=1, Exact, &["$V.x", "$V.g", "$V[$j]", "$V.yx[$j]"]),
    Forms("biufh", 2..=2, Exact, &["$v($S, $S)", "$v($S)", "$V.yx", "$V.yyx.zy", "$4.wz"]),
    Forms("biufh", 3..=3, Exact, &["$v($2, $S)", "$v($S, $2)", "$v($S, $S, $S)", "$4.bar", "$2.xyx"]),
    Forms("biufh", 4..=4, Exact, &[
        "$v($3, $S)", "$v($S, $3)", "$v($2, $2)", "$v($S, $2, $S)", "$v($2, $S, $S)", "$v($S, $S, $S, $S)", "$3.zzxy",
    ]),
    Forms("b", 1..=4, Exact, &[
        "(!$T)", "($A == $A)", "($A != $A)", "($N < $N)", "($N <= $N)", "($N > $N)", "($N >= $N)",
    ]),
    Forms("b", 1..=1, Exact, &["($b && $b)", "($b || $b)", "all($W)", "any($W)"]),
    Forms("iufh", 1..=4, Exact, &[
        "($T + $T)", "($T - $T)", "($T * $T)", "($S + $T)", "($T - $S)", "($S * $T)", "abs($T)", "min($T, $T)",
        "max($T, $T)",
    ]),
    Forms("ifh", 1..=4, Exact, &["(- $T)", "sign($T)"]),
    Forms("iu", 1..=4, Exact, &[
        "($T / $T)", "($T % $T)", "($T / $S)", "($S % $T)", "($T ^ $T)", "(~$T)", "($T << $K)", "($T >> $K)",
        "clamp($T, $T % 5, abs($T % 9) + 4)", "countOneBits($T)", "countLeadingZeros($T)", "countTrailingZeros($T)",
        "reverseBits($T)",
        "firstLeadingBit($T)", "firstTrailingBit($T)", "extractBits($T, $k, $k)", "insertBits($T, $T, $k, $k)",
        "bitcast<$t>($I)", "bitcast<$t>($U)", "bitcast<$t>(abs($F) + 1)",
    ]),
    Forms("iufh", 1..=1, Short, &["dot($V, $V)"]),
    Forms("i", 1..=4, Exact, &["frexp(abs($F) + 0.25).exp"]),
    Forms("i", 1..=1, Exact, &["dot4I8Packed($u, $u)"]),
    Forms("i", 4..=4, Exact, &["unpack4xI8($u)"]),
    Forms("u", 4..=4, Exact, &["unpack4xU8($u)"]),
    Forms("u", 1..=1, Short, &[
        "dot4U8Packed($u, $u)", "pack4xI8(vec4($i, $i, $i, $i))", "pack4xU8($4)", "pack4xI8Clamp(vec4($i, $i, $i, $i))",
        "pack4xU8Clamp($4)", "pack4x8snorm(vec4($f, $f, $f, $f) * 0.375)", "pack4x8unorm(vec4($f, $f, $f, $f) * 0.375)",
        "pack2x16snorm(vec2($f, $f) * 0.375)", "pack2x16unorm(vec2($f, $f) * 0.375)", "pack2x16float(abs(vec2($e, $e)))",
    ]),
    Forms("fh", 1..=4, Exact, &[
        "floor($T)", "ceil($T)", "round($T)", "trunc($T)", "saturate($T)", "step($T, $T)", "modf($T).whole",
        "modf($T).fract", "frexp($T).fract", "clamp($T, -abs($T), abs($T))", "$t($B)", "$t($I % 5)",
    ]),
    Forms("fh", 1..=4, Short, &["fract($T)", "fma($T, $T, $T)", "mix($T, $T, $T)", "ldexp($T, $I % 3)", "($T % 1.5)"]),
    Forms("f", 1..=4, Exact, &["bitcast<$t>(bitcast<$x>($T))"]),
    Forms("fh", 2..=4, Short, &[
        "mix($T, $T, $S)", "faceForward($T, $T, $T)", "($M * $V)", "($V * $m)", "$M[$j]",
    ]),
    Forms("fh", 3..=3, Short, &["cross($T, $T)"]),
    Forms("fh", 1..=4, Rounded, &["($T / $T)", "($S / $T)", "sqrt(abs($T))"]),
    Forms("f", 1..=4, Close, &["quantizeToF16($T)", "$t($A)"]),
    Forms("fh", 1..=4, Close, &[
        "sqrt($T)", "inverseSqrt($T)", "exp($T)", "exp2($T)", "log($T)", "log2($T)", "pow(abs($T) + 0.25, $T)",
        "sin($T)", "cos($T)", "tan($T / 16)", "asin($T / 8)", "acos($T / 8)", "atan($T)", "atan2($T + 0.03125, $T)",
        "sinh($T)", "cosh($T)", "tanh($T)", "asinh($T)", "acosh($T)", "atanh($T / 8)", "radians($T)", "degrees($T)",
        "smoothstep($T, $T + 0.03125, $T)",
    ]),
    Forms("fh", 1..=1, Close, &["length($W)", "distance($W, $W)", "determinant($Q)"]),
    Forms("fh", 2..=4, Close, &["normalize($T)", "reflect($T, $T)"]),
    Forms("f", 2..=4, Close, &["refract($T, $T, $S)"]),
    Forms("f", 4..=4, Close, &["unpack4x8snorm($u)", "unpack4x8unorm($u)"]),
    Forms("f", 2..=2, Close, &["unpack2x16snorm($u)", "unpack2x16unorm($u)", "unpack2x16float($u & 0xBFFFBFFF)"]),
    Forms("h", 2..=2, Close, &["bitcast<$t>($u & 0xBFFFBFFFu)"]),
];
