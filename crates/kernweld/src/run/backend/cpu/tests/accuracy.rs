//! The inexact functions against `f64`. `KERNWELD_ULP_SAMPLES` sets how many random operands each gets.

use kernweld_compiler::ir::eval::Bits;
use kernweld_compiler::ir::{Binary, Op, Unary};

use super::*;

/// A free kernel, or a multiple of two vectors, would have each function compiled several times.
const WORKGROUP: u32 = 20;

#[derive(Clone, Copy, Debug)]
enum Function {
    One(Unary),
    Two(Binary),
}

/// With the bounds in ulps that docs/numerics.md states.
const FUNCTIONS: [(Function, f64); 19] = {
    use {Function::*, Unary::*};
    [
        (One(InverseSqrt), 1.5),
        (One(Exp), 1.5),
        (One(Exp2), 1.5),
        (One(Log), 1.5),
        (One(Log2), 2.0),
        (Two(Binary::Pow), 1.0),
        (One(Sin), 2.0),
        (One(Cos), 2.0),
        (One(Tan), 4.0),
        (One(Asin), 2.5),
        (One(Acos), 1.5),
        (One(Atan), 2.0),
        (Two(Binary::Atan2), 2.5),
        (One(Sinh), 2.5),
        (One(Cosh), 2.0),
        (One(Tanh), 2.0),
        (One(Asinh), 2.5),
        (One(Acosh), 3.0),
        (One(Atanh), 2.5),
    ]
};

/// Each pair of special values, and then pairs of every magnitude, of everyday size, and near 1 and multiples of pi/2.
fn operands() -> Vec<[f32; 2]> {
    #[rustfmt::skip]
    let special = [
        0.0, 1e-45, 1e-38, 0.5, 1.0, 2.0, 2.5, 3.0, 88.72, 88.73, 89.41, 89.42, 103.9, 104.0, 128.0, 149.5, 16777215.0,
        7.729179e28, f32::MAX, f32::INFINITY, f32::NAN,
    ];
    let special: Vec<f32> = special.into_iter().flat_map(|x| [x, -x]).collect();
    let mut pairs: Vec<_> = special.iter().flat_map(|&a| special.iter().map(move |&b| [a, b])).collect();
    let mut random = fastrand::Rng::with_seed(2);
    let mut sample = || {
        let signed = 2.0 * random.f64() - 1.0;
        match random.u8(..6) {
            0 => f32::from_bits(random.u32(..)),
            1 => (1.0 + signed * 0.5_f64.powi(random.i32(0..24))) as f32,
            2 => ((signed * 2_f64.powi(random.i32(0..24))).round() * std::f64::consts::FRAC_PI_2) as f32,
            _ => (signed * 2_f64.powi(random.i32(-2..8))) as f32,
        }
    };
    let samples: usize = setting("KERNWELD_ULP_SAMPLES").map_or(20_000, |text| text.parse().unwrap());
    pairs.resize_with((pairs.len() + samples).next_multiple_of(WORKGROUP as usize), || [sample(), sample()]);
    pairs
}

/// Stores each function of the operands to a buffer of its own.
fn case(ty: Type, axis: u8, pairs: &[[f32; 2]]) -> Case {
    let mut builder = Builder::new(Some([if axis == 0 { WORKGROUP } else { 1 }, 1, 1]));
    let memories: [_; 2 + FUNCTIONS.len()] = bindings(&mut builder);
    let row = builder.builtin(Builtin::GlobalId(axis));
    let [a, b] = [0, 1].map(|operand| builder.load(cell(memories[operand], ty, row)));
    for (&output, (function, _)) in memories[2..].iter().zip(FUNCTIONS) {
        let op = match function {
            Function::One(op) => Op::Unary(op, a),
            Function::Two(op) => Op::Binary(op, a, b),
        };
        let result = builder.op(ty, op);
        builder.store(cell(output, ty, row), result);
    }
    let bits = |x: f32| if ty == Type::F32 { x.raw() } else { f64::from(x).raw() };
    let buffers = (0..memories.len()).map(|slot| encode(ty, pairs.iter().map(|pair| bits(pair[slot % 2])))).collect();
    let grid = if axis == 0 { [pairs.len() as u32 / WORKGROUP, 1, 1] } else { [1, pairs.len() as u32, 1] };
    Case { kernel: builder.finish().unwrap(), grid, params: Vec::new(), buffers }
}

/// The error in units of an f32's last place. Zeros, infinities and NaN must be right exactly.
fn ulps(found: f32, exact: f64) -> f64 {
    if found.to_bits() == (exact as f32).to_bits() && !found.is_finite() || found.is_nan() && exact.is_nan() {
        return 0.0;
    }
    if !exact.is_finite()
        || found.is_nan()
        || found.is_sign_negative() != exact.is_sign_negative()
        || exact == 0.0 && found != 0.0
    {
        return f64::INFINITY;
    }
    let exponent = (exact.abs().to_bits() >> 52) as i32 - 1023;
    let overflow = 2_f64.powi(128);
    (f64::from(found).clamp(-overflow, overflow) - exact).abs() / 2_f64.powi(exponent.clamp(-126, 127) - 23)
}

#[test]
fn functions_are_within_their_stated_error_and_the_same_as_scalars() {
    let pairs = operands();
    let few = &pairs[..pairs.len().min(4000)];
    let exact = run(&Reference, &[case(Type::F64, 0, &pairs)]).remove(0);
    let cases = [case(Type::F32, 0, &pairs), case(Type::F32, 1, few), case(Type::F64, 0, few), case(Type::F64, 1, few)];
    let mut failures = Vec::new();
    for (device, cpu) in devices() {
        let found = run(&cpu, &cases);
        for (output, (function, bound)) in (2..).zip(FUNCTIONS) {
            let singles = |case: usize| decode(Type::F32, &found[case][output]).into_iter().map(f32::from_raw);
            let doubles = |buffer: &[u8]| decode(Type::F64, buffer).into_iter().map(f64::from_raw);
            let errors = singles(0).zip(doubles(&exact[output])).map(|(found, exact)| ulps(found, exact));
            let (worst, at) = errors.zip(&pairs).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            let report = format!("{device}: {function:?} is off by {worst:.2} ulps at {at:?}");
            println!("{report}");
            failures.extend((worst > bound).then_some(report));

            let same = |a: f64, b: f64| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
            assert!(singles(0).zip(singles(1)).all(|(a, b)| same(a.into(), b.into())), "{device}: scalar {function:?}");
            for ((vector, scalar), exact) in
                doubles(&found[2][output]).zip(doubles(&found[3][output])).zip(doubles(&exact[output]))
            {
                let is_close = same(vector, exact) || (vector - exact).abs() <= 1e-15 * exact.abs() + 1e-323;
                assert!(
                    same(vector, scalar) && is_close,
                    "{device}: f64 {function:?} gives {vector} and {scalar}, not {exact}"
                );
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}
