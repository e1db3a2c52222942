//! The error function, from operations that are correctly rounded. `fit_erf.py` prints the coefficients.
//!
//! Below 1, `erf(x) = x + x NEAR(x²)`. From there on, `erf(x) = 1 - FAR(x - 1)⁴`: the fourth root of `1 - erf(x)` falls
//! gently enough for a polynomial, so no `exp` is needed, whose last bits differ between devices.

use crate::{Cast, Element, Float, helper};

#[rustfmt::skip]
const NEAR_32: [f32; 7] = [
    7.91386e-05, -0.0008029054, 0.005190576, -0.026855066, 0.112836175, -0.3761263, 0.12837917,
];
#[rustfmt::skip]
const FAR_32: [f32; 9] = [
    -2.2762424e-05, 5.0452354e-06, 0.0013773597, -0.0055647795, -0.003671539, 0.050786443, 0.0043287417, -0.4154857,
    0.6297695,
];
#[rustfmt::skip]
const NEAR_64: [f64; 13] = [
    7.008378991211641e-11, -1.2029441324611007e-09, 1.4840157417963421e-08, -1.637896626667295e-07,
    1.6463910479914784e-06, -1.4925792502418584e-05, 0.00012055340151925076, -0.0008548327258715187,
    0.005223977630378907, -0.026866170645760846, 0.11283791670959543, -0.3761263890318389, 0.1283791670955126,
];
#[rustfmt::skip]
const FAR_64: [f64; 22] = [
    -2.8489251721487246e-15, 7.655352925346597e-14, -6.239726946156141e-13, -2.0535764390778266e-12,
    7.121928619373414e-11, -4.676032955515343e-10, 5.409024795358864e-10, 6.994139325576266e-09,
    -1.7055200146275225e-08, -1.238697390390488e-07, 2.4527579035447065e-07, 3.6442393096288347e-06,
    -9.51647426519341e-06, -7.33942539209648e-05, 0.00029611137173687837, 0.0007767963610014314,
    -0.004930830070967223, -0.004030979447446925, 0.050890549421715656, 0.004315721726978398, -0.415485322161636,
    0.6297695139034098,
];

/// The error function. It has the same bits on the host, and on each device whose `mul_add` rounds once.
///
/// `docs/numerics.md` has its error. A float that is narrower than `f32` is computed as an `f32`, and rounded once.
#[helper]
#[track_caller]
pub fn erf<T: Float>(x: T) -> T {
    if const { matches!(T::ELEMENT, Element::F64) } {
        in_two_parts(x.cast::<f64>(), NEAR_64, FAR_64, 6.0).cast()
    } else {
        in_two_parts(x.cast::<f32>(), NEAR_32, FAR_32, 4.0).cast()
    }
}

/// From `end` on, the result rounds to 1.
#[helper]
#[track_caller]
fn in_two_parts<T: Float, const NEAR: usize, const FAR: usize>(x: T, near: [T; NEAR], far: [T; FAR], end: T) -> T {
    let size = x.abs().clamp(T::ZERO, end);
    let small = size.mul_add(polynomial(near, size * size), size);
    let root = polynomial(far, size - T::ONE);
    let square = root * root;
    let large = square.mul_add(-square, T::ONE);
    (if size < T::ONE { small } else { large }).copysign(x)
}

/// By Horner's rule. The highest power comes first.
#[helper]
#[track_caller]
fn polynomial<T: Float, const N: usize>(coefficients: [T; N], x: T) -> T {
    let mut sum = coefficients[0];
    for coefficient in coefficients.into_iter().skip(1) {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}
