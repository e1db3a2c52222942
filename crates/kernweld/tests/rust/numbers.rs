//! Operators, casts and methods mean what they mean in Rust.

use kernweld::prelude::*;
use kernweld::{Backend, bf16, f16};

use crate::agree::{agree, filled, result};
use crate::{ALL, Outcome, REFERENCE};

crate::cases! {
    integer_methods on ALL,
    casts on ALL,
    exact_float_methods on ALL,
    float_functions on ALL,
    literals_infer_their_types on ALL,
    halves on ALL,
    bfloats on ALL,
    narrow_types_in_every_memory on ALL,
    check_traces_a_nan_of_a_bfloat on REFERENCE,
    what_would_panic_has_a_value on ALL,
}

/// Graphics drivers promise nothing about NaN and infinity.
fn special_floats(device: &Device) -> Vec<f32> {
    let is_exact = matches!(device.info().backend, Backend::Reference | Backend::Cpu | Backend::Cuda);
    if is_exact { vec![f32::NAN, f32::INFINITY, f32::NEG_INFINITY] } else { Vec::new() }
}

fn integer_methods(device: &Device) -> Outcome {
    macro_rules! edges {
        ($ty:ty) => {
            [0, 1, 2, 3, 7, 64, 100, !0, !1, !6, <$ty>::MIN, <$ty>::MIN + 1, <$ty>::MAX, <$ty>::MAX / 2 + 1]
        };
    }
    macro_rules! common {
        ($($ty:ty),*) => {$(
            agree!(device, edges!($ty), |a: $ty, b| -> [$ty; 28] {
                let (by, divisor) = (b as u32, if b == 0 || b == !0 { 5 } else { b });
                let ((sum, carry), (difference, borrow)) = (a.overflowing_add(b), a.overflowing_sub(b));
                [
                    a.wrapping_add(b), a.wrapping_sub(b), a.wrapping_mul(b), a.wrapping_neg(), a / divisor, a % divisor,
                    a.div_euclid(divisor), a.rem_euclid(divisor), a.saturating_add(b), a.saturating_sub(b),
                    a.wrapping_shl(by), a.wrapping_shr(by), a.rotate_left(by), a.rotate_right(by), (a >> 3) ^ (b << 2),
                    a.min(b) | !a.max(b), a.clamp(2, 90), a.abs_diff(b) as $ty, a.wrapping_pow(by) ^ b.wrapping_pow(3),
                    a.reverse_bits(), a.swap_bytes(), sum ^ carry as $ty, difference ^ borrow as $ty,
                    (a.count_ones() + b.count_zeros()) as $ty, (a.leading_zeros() + b.leading_ones()) as $ty,
                    (a.trailing_zeros() + b.trailing_ones()) as $ty, a.max(1).ilog2() as $ty, <$ty>::from(a <= b),
                ]
            })?;
        )*};
    }
    common!(i8, u8, i16, u32, i32, i64);
    agree!(device, edges!(u32), |a: u32, b| -> [u32; 7] {
        [
            a.div_ceil(b.max(1)),
            (a / 2).next_multiple_of(b % 9 + 1),
            (a / 2).next_power_of_two(),
            a.is_power_of_two().into(),
            a.is_multiple_of(b).into(),
            a.saturating_add_signed(b.cast_signed()),
            a.wrapping_add_signed(b as i32),
        ]
    })?;
    agree!(device, edges!(i32), |a: i32, b| -> [i32; 4] {
        [a.wrapping_abs(), a.signum(), (a.unsigned_abs() / 2) as i32, i32::from(a.is_negative() & b.is_positive())]
    })
}

fn casts(device: &Device) -> Outcome {
    let floats =
        [vec![0.0, -0.9, 1.5, -200.7, 300.2, 7e4, -7e4, 3e9, -3e9, 5e9, 1e30], special_floats(device)].concat();
    agree!(device, floats, |a: f32, _b| -> [i64; 8] {
        let small = [a as u8 as i64, a as i16 as i64, a as u16 as i64, a as i32 as i64];
        [
            small[0],
            small[1],
            small[2],
            small[3],
            a as u32 as i64,
            a as i64,
            (a as u64 / 2) as i64,
            a.cast::<u8>().cast(),
        ]
    })?;
    agree!(device, [0, 1, -1, 200, -40_000, i32::MIN, i32::MAX], |a: i32, b| -> [i64; 8] {
        [
            a as u8 as i64,
            a as i16 as i64,
            a as u16 as i16 as u32 as i64,
            a as u64 as i64,
            a as u32 as i64,
            (a < b) as i64,
            a as u32 as f32 as i64,
            f32::from_bits(0x4000_0000 | a as u32 & 0xFF).to_bits().into(),
        ]
    })
}

fn exact_float_methods(device: &Device) -> Outcome {
    let floats = [vec![0.0, -0.0, 0.5, -0.5, 0.49999997, 1.5, 2.5, -7.25, 3.0, 100.0], special_floats(device)].concat();
    let alike =
        |host: [f32; 20], kernel| host.iter().zip(kernel).all(|(a, b): (_, f32)| *a == b || a.is_nan() && b.is_nan());
    agree!(
        device,
        floats,
        |a: f32, b| -> [f32; 20] {
            let divisor = if b == 0.0 { 0.25 } else { b };
            [
                a.round(),
                a.round_ties_even(),
                a.floor(),
                a.ceil(),
                a.trunc(),
                a.fract(),
                a.signum(),
                a.copysign(b),
                a.min(b),
                f32::max(a, b),
                a.clamp(-1.0, 2.0),
                (a * 1e9) % divisor,
                a.rem_euclid(divisor),
                a.div_euclid(if divisor.abs() == 0.49999997 { 0.25 } else { divisor }),
                a.powi(2),
                -a.abs(),
                f32::from(a.is_nan()),
                f32::from(a.is_finite() || b.is_infinite()),
                f32::from(a.is_sign_negative()),
                f32::from(a != b && !a.is_sign_positive()),
            ]
        },
        alike
    )
}

fn float_functions(device: &Device) -> Outcome {
    let close = |host: [f32; 27], kernel| {
        host.iter().zip(kernel).all(|(a, b): (_, f32)| (a - b).abs() <= 1e-3 * a.abs().max(0.1))
    };
    agree!(
        device,
        [0.001, 0.3, 0.9, 2.0, 7.5],
        |a: f32, b| -> [f32; 27] {
            let ((sin, cos), unit) = (a.sin_cos(), a / 8.0);
            [
                sin,
                cos,
                a.tan(),
                unit.asin(),
                unit.acos(),
                a.atan(),
                a.atan2(-b),
                a.sinh(),
                a.cosh(),
                a.tanh(),
                a.asinh(),
                (a + 1.5).acosh(),
                unit.atanh(),
                a.exp() + b.exp2(),
                a.exp_m1(),
                a.ln() + a.log2(),
                a.ln_1p(),
                a.log10(),
                a.log(b + 2.0),
                a.powf(b),
                a.powi(-3),
                a.powi(b as i32),
                a.sqrt().recip(),
                (-a).cbrt(),
                (a * 1e30).hypot(b * 1e30),
                a.mul_add(b, 1.0),
                a.to_degrees() + b.to_radians(),
            ]
        },
        close
    )
}

#[allow(clippy::unnecessary_cast)]
fn literals_infer_their_types(device: &Device) -> Outcome {
    const SEED: u64 = 0x9E37_79B9_7F4A_7C15;
    agree!(device, [0, 1, 77], |a: u32, b| -> [u64; 7] {
        const LOCAL: u8 = 200;
        let (wide, mut byte, fallback) = (1 << 40, 250, -7 / 2);
        byte = u8::wrapping_add(byte, LOCAL);
        let third = 1.0 / 3.0;
        let narrow: f32 = third;
        [
            wide + a as u64,
            byte as u64,
            fallback as u64,
            narrow.to_bits() as u64,
            (0xFFFF_FFFF as u32 ^ b) as u64,
            SEED.wrapping_mul(u64::from(a)),
            const { u16::MAX as u64 * 2 } + b'a' as u64,
        ]
    })
}

fn halves(device: &Device) -> Outcome {
    agree!(device, [0.1, -3.0, 100.7].map(f16::from_f32), |a: f16, b| -> [f16; 4] {
        [a * b, f16::from_f32(a.to_f32() + 0.5), a.max(b), -a.abs() + f16::ONE]
    })
}

fn bfloats(device: &Device) -> Outcome {
    let floats = [vec![0.1, -3.0, 100.7, 255.0, 1e15], special_floats(device)].concat();
    let alike =
        |host: [bf16; 6], kernel| host.iter().zip(kernel).all(|(a, b): (_, bf16)| *a == b || a.is_nan() && b.is_nan());
    let values = Vec::from_iter(floats.iter().copied().map(bf16::from_f32));
    agree!(
        device,
        values,
        |a: bf16, b| -> [bf16; 6] {
            let flipped = bf16::from_bits(a.to_bits() ^ 0x8000);
            [
                a * b + a,
                bf16::from_f32(a.to_f32() + 0.5),
                -a.abs() + bf16::ONE,
                flipped,
                a.floor(),
                a.cast::<i8>().cast(),
            ]
        },
        alike
    )?;
    // Halfway cases, the largest that stays finite, and a NaN whose payload is in the half that is dropped.
    let mut words = vec![0x3f80_8000, 0x3f81_8000, 0x3f80_8001, 0xbf80_7fff, 0x7f7f_7fff];
    words.extend(special_floats(device).first().map(|_| [0x7f7f_8000, 0x7f80_0001, 0x0000_8001]).into_iter().flatten());
    agree!(device, words, |a: u32, _b| -> u16 { bf16::from_f32(f32::from_bits(a)).to_bits() })
}

fn narrow_types_in_every_memory(device: &Device) -> Outcome {
    #[derive(Clone, Copy, Debug, PartialEq, Data)]
    #[repr(C)]
    struct Weight {
        scale: bf16,
        levels: [i8; 2],
    }
    #[kernel(workgroup_size(4))]
    fn turn(weights: &mut [Weight], sums: &mut [i16], bias: Weight, step: i8) {
        const SIGNS: [i8; 2] = [1, -1];
        let (shared, i) = (workgroup::shared::<[Weight; 4]>(), thread::x());
        shared[i] = weights[i];
        workgroup::barrier();
        let mut own = shared[3 - i];
        own.levels[i % 2] = own.levels[i % 2] * SIGNS[i % 2] + step;
        own.scale *= bias.scale;
        weights[i] = own;
        sums[i] = i16::from(own.levels[0]) + i16::from(own.levels[1]) + i16::from(bias.levels[1]);
    }
    let weight = |scale: f32, levels| Weight { scale: bf16::from_f32(scale), levels };
    let start = [weight(1.0, [1, -2]), weight(3.0, [-128, 4]), weight(1e20, [5, 6]), weight(-0.5, [-127, -100])];
    let mut graph = Graph::new("narrow");
    let (weights, sums) = (filled(&mut graph, "weights", &start), graph.output("sums", 4));
    let bias = graph.param("bias", weight(2.0, [0, -100]));
    graph.launch(4, turn(weights, sums, bias, -2));
    let turned = [weight(-1.0, [127, -100]), weight(2e20, [5, -8]), weight(6.0, [126, 4]), weight(2.0, [1, 0])];
    assert_eq!(result(device, &graph, weights)?, turned);
    assert_eq!(result(device, &graph, sums)?, [-73, -103, 30, -99]);
    Ok(())
}

fn check_traces_a_nan_of_a_bfloat(device: &Device) -> Outcome {
    let mut graph = Graph::new("nan");
    let x = filled(&mut graph, "x", &[bf16::ONE, bf16::ZERO]);
    graph.map(x, x, expr!(|x| x / x + bf16::ONE));
    let check = device.compile(&graph)?.check()?.to_string();
    assert!(check.contains("first to make a NaN, in `x[1]`") && check.contains("makes it"), "{check}");
    Ok(())
}

fn what_would_panic_has_a_value(device: &Device) -> Outcome {
    #[kernel]
    fn edge(x: &[u32], y: &mut [u32]) {
        let (zero, big) = (x[0], x[1]);
        let mut own = [4, 5];
        own[big as usize] = 9;
        y[0] = big + 2;
        y[1] = 7 / zero + 7 % zero;
        y[2] = 1 << (big - 29);
        y[3] = x[big as usize] + own[big as usize] + own[1];
        y[4] = (zero as usize).wrapping_sub(1) as u32 & usize::MAX as u32;
        y[5] = x[1..9].len() as u32;
        y[6] = 1;
    }
    let mut graph = Graph::new("edge");
    let (x, y) = (filled(&mut graph, "x", &[0, u32::MAX]), graph.output("y", 7));
    graph.launch(1, edge(x, y.slice(..6)));
    assert_eq!(result(device, &graph, y)?, [1, 7, 4, 5, u32::MAX, 1, 0]);
    Ok(())
}
