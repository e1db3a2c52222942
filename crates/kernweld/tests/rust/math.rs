//! Swizzles, and `kernweld::math`.

use std::f32::consts::FRAC_PI_2;

use kernweld::math::{Mat2, Mat3, Mat4, Quat, Rng, erf, lerp};
use kernweld::prelude::*;
use kernweld::{Backend, bf16, f16};

use crate::agree::{agree, filled, result};
use crate::{ALL, Outcome, REFERENCE};

crate::cases! {
    swizzles on ALL,
    matrices_and_quaternions_agree_with_the_host on ALL,
    matrices_and_quaternions_obey_their_algebra on REFERENCE,
    matrices_are_params_and_reach_wgsl on ALL,
    erf_has_the_bits_of_the_host on ALL,
    erf_is_accurate on REFERENCE,
    streams_start_as_the_operation_does on ALL,
    streams_are_uniform on REFERENCE,
    reports_name_the_caller on REFERENCE,
}

fn is_exact(device: &Device) -> bool {
    matches!(device.info().backend, Backend::Reference | Backend::Cpu | Backend::Cuda)
}

fn is_close<T: Data>(a: T, b: T) -> bool {
    let [a, b] = [a, b].map(|value| bytemuck::pod_collect_to_vec::<T, f32>(&[value]));
    a.iter().zip(b).all(|(a, b)| (a - b).abs() <= 2e-3 * a.abs().max(1.0))
}

fn swizzles(device: &Device) -> Outcome {
    assert_eq!((Vec3::new(1, 2, 3).zxxy(), Vec2::new(1, 2).yx()), (Vec4::new(3, 1, 1, 2), Vec2::new(2, 1)));
    agree!(device, [Vec4::new(1, 2, 3, 4), Vec4::new(-5, 6, 0, 8)], |a: Vec4<i32>, b| -> [Vec4<i32>; 3] {
        let borrowed = &b;
        [a.wzyx() + borrowed.xxzz(), (a.zy() * b.wx()).yxy().extend(7), a.xw().extend(b.y).zzxy()]
    })
}

const MATRIX: Mat4 = Mat4::from_cols(
    Vec4::new(2.0, 1.0, 0.0, 3.0),
    Vec4::new(-1.0, 4.0, 2.0, 0.5),
    Vec4::new(0.0, 1.0, 5.0, -2.0),
    Vec4::new(1.0, -3.0, 1.0, 1.0),
);

#[helper]
fn corner(m: Mat4) -> Mat3 {
    Mat3::from_cols(m.x_axis.xyz(), m.y_axis.xyz(), m.z_axis.xyz())
}

fn matrices_and_quaternions_agree_with_the_host(device: &Device) -> Outcome {
    let values = [MATRIX, MATRIX.transpose() + Mat4::IDENTITY];
    agree!(
        device,
        values,
        |a: Mat4, b| -> [Mat4; 5] {
            let mut c = 0.5 * a * b.inverse() - -a.transpose();
            c += Mat4::from_outer(a.row(1), b.col(a.x_axis.x as usize));
            c *= 0.25;
            c.y_axis[2] = a.determinant() + corner(b).determinant() + a.trace();
            let turn = Mat2::from_angle(a.x_axis.x) * Mat2::from_diagonal(b.x_axis.xw());
            let p = Quat::from_axis_angle(a.x_axis.xyz().normalize(), 1.0);
            let mut q = Quat::from_scaled_axis(b.y_axis.xyz() * 0.3).slerp(p, 0.25);
            q *= p.inverse() * Quat::from_scaled_axis(Vec3::ZERO);
            let moved = Mat4::from_mat3_translation(Mat3::from_quat(q) * corner(a).inverse(), q * b.z_axis.xyz());
            let point = moved.transform_point3(a.w_axis.xyz().lerp(Vec3::ONE, 0.25)).extend(lerp(1.0, 3.0, 0.25));
            let rest = Mat4::from_cols(point, q.to_vec4(), (turn.inverse() * a.x_axis.xy()).xyxy(), a * b.w_axis);
            [c, moved, rest, lerp(a, b, 0.75), Mat4::default()]
        },
        is_close
    )?;
    agree!(device, [Vec2::new(1, 2), Vec2::new(-3, 5)], |a: Vec2<i32>, b| -> Mat2<i32> {
        Mat2::from_cols(a, b) * Mat2::from_diagonal(b).transpose() + Mat2::IDENTITY
    })
}

fn matrices_and_quaternions_obey_their_algebra(_: &Device) -> Outcome {
    let (small, flat) = (corner(MATRIX), Mat2::from_cols(Vec2::new(1.0, 2.0), Vec2::new(3.0, 4.0)));
    assert_eq!((flat.determinant(), small.determinant(), MATRIX.determinant()), (-2.0, 41.0, 99.5));
    assert!(is_close(MATRIX * MATRIX.inverse(), Mat4::IDENTITY) && is_close(small.inverse() * small, Mat3::IDENTITY));
    assert!(is_close(flat * flat.inverse(), Mat2::IDENTITY));
    assert_eq!((flat * Vec2::new(1.0, 10.0), flat.row(0)), (Vec2::new(31.0, 42.0), Vec2::new(1.0, 3.0)));
    assert_eq!(flat * flat.transpose(), Mat2::from_cols(Vec2::new(10.0, 14.0), Vec2::new(14.0, 20.0)));
    assert!(is_close(Mat2::from_angle(FRAC_PI_2) * Vec2::new(1.0, 0.0), Vec2::new(0.0, 1.0)));

    let [x, y, z] = [0, 1, 2].map(|axis| Mat3::<f32>::IDENTITY.col(axis));
    let (p, q) = (Quat::from_axis_angle(z, FRAC_PI_2), Quat::from_scaled_axis(Vec3::new(0.3, -1.0, 2.0)));
    let v = Vec3::new(1.0, 2.0, 3.0);
    assert!(is_close(p * x, y) && is_close(p * q * v, p * (q * v)) && is_close(Mat3::from_quat(q) * v, q * v));
    assert!(is_close((q * 3.0).inverse() * (q * 3.0), Quat::IDENTITY));
    assert!(is_close(Quat::IDENTITY.slerp(-p, 0.2), Quat::from_axis_angle(z, 0.2 * FRAC_PI_2)));
    assert!(is_close(q.slerp(q, 0.3), q));
    let affine = Mat4::from_mat3_translation(Mat3::from_quat(p), v);
    assert!(is_close(affine.transform_point3(x), y + v) && is_close(affine.transform_vector3(x), y));
    Ok(())
}

fn matrices_are_params_and_reach_wgsl(device: &Device) -> Outcome {
    let wgsl = Wgsl::new(
        "k.wgsl",
        "var<storage, read_write> items: array<mat4x4f>; var<uniform> left: mat4x4f; var<uniform> right: mat4x4f;
        @compute @workgroup_size(1) fn main() { items[0] = left * items[0] * right; }",
    );
    let mut graph = Graph::new("matrices");
    let (items, left) = (filled(&mut graph, "items", &[MATRIX]), graph.param("m", Mat4::<f32>::IDENTITY));
    graph.launch(1, wgsl.entry("main").arg("left", left).arg("right", MATRIX.transpose()));
    graph.map(items, items, expr!(|m| m + left));
    let mut program = device.compile(&graph)?;
    program.set(left, MATRIX)?;
    program.run()?;
    assert_eq!(program.read(items)?, [MATRIX * MATRIX * MATRIX.transpose() + MATRIX]);
    Ok(())
}

fn erf_has_the_bits_of_the_host(device: &Device) -> Outcome {
    fn compare<T: Float>(device: &Device, values: &[f32], tolerance: f64) -> Outcome {
        let (mut graph, values) = (Graph::new("erf"), Vec::from_iter(values.iter().map(|x| x.cast::<T>())));
        let items = filled(&mut graph, "items", &values);
        graph.map(items, items, expr!(|x| erf(x)));
        for (x, found) in values.into_iter().zip(result(device, &graph, items)?) {
            let (found, host) = (found.cast::<f64>(), erf(x).cast::<f64>());
            let is_same = found.to_bits() == host.to_bits() || found.is_nan() && x.is_nan();
            assert!(is_same || !is_exact(device) && (found - host).abs() <= tolerance * host.abs(), "{x:?}: {found}");
        }
        Ok(())
    }
    let mut values: Vec<f32> = (-700..700).map(|n| n as f32 / 101.0).chain([1.0, 1e-20, 1e4]).collect();
    if is_exact(device) {
        values.extend([-0.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN]);
        compare::<f64>(device, &values, 0.0)?;
    }
    compare::<f32>(device, &values, 1e-6)?;
    compare::<bf16>(device, &values, 1e-2)?;
    compare::<f16>(device, &values, 1e-3)
}

fn erf_is_accurate(_: &Device) -> Outcome {
    let error = |x: f32| {
        let exact = libm::erf(x.into());
        let below = f32::from_bits((exact as f32).to_bits() - u32::from(f64::from(exact as f32) > exact));
        (f64::from(erf(x)) - exact).abs() / f64::from(below.next_up() - below)
    };
    let near_one = (0.5_f32.to_bits()..4_f32.to_bits()).step_by(1009);
    let worst = (1..=f32::MAX.to_bits())
        .step_by(100_003)
        .chain(near_one)
        .map(|bits| error(f32::from_bits(bits)))
        .max_by(f64::total_cmp);
    let steps_apart = |x: f64| erf(x).to_bits().abs_diff(libm::erf(x).to_bits());
    let apart = (0..20_000).map(|n| steps_apart(f64::from(n) / 3001.0)).max();
    assert!(worst < Some(1.5) && apart <= Some(2), "{worst:?} ULP in f32, and {apart:?} from libm in f64");
    assert_eq!([erf(4.0_f32), erf(f32::NEG_INFINITY), erf(6.0_f64) as f32, erf(-0.5)], [1.0, -1.0, 1.0, -erf(0.5_f32)]);
    assert!(erf(f32::NAN).is_nan() && erf(-0.0_f32).is_sign_negative() && erf(f64::MAX) == 1.0);
    Ok(())
}

fn streams_start_as_the_operation_does(device: &Device) -> Outcome {
    const SEED: u64 = 0x1234_5678_9abc_def0;
    #[helper]
    fn later(mut rng: Rng) -> [u32; 4] {
        [rng.bits(), rng.below(1000), rng.uniform().to_bits(), rng.skipped(7).bits()]
    }
    #[kernel]
    fn draw(uniform: &mut [f32], normal: &mut [f32], more: &mut [[u32; 4]], seed: u64) {
        let (i, mut rng) = (thread::x(), Rng::new(seed, thread::x()));
        uniform[i] -= rng.uniform();
        normal[i] -= Rng::new(seed, i).normal();
        more[i] = later(rng);
    }
    let mut graph = Graph::new("streams");
    let (uniform, normal, more) = (graph.output("uniform", 99), graph.output("normal", 99), graph.output("more", 99));
    let seed = graph.param("seed", SEED);
    graph.random(uniform, seed);
    graph.random_normal(normal, seed);
    graph.launch(99, draw(uniform, normal, more, seed));
    let mut program = device.compile(&graph)?;
    program.run()?;
    assert_eq!(program.read(uniform)?, [0.0; 99]);
    assert!(program.read(normal)?.iter().all(|difference| difference.abs() < 1e-5));
    assert_eq!(program.read(more)?, Vec::from_iter((0..99).map(|i| later(Rng::new(SEED, i).skipped(1)))));
    Ok(())
}

fn streams_are_uniform(_: &Device) -> Outcome {
    // Two of Random123's known answers for Threefry-2x32 with 20 rounds.
    assert_eq!(Rng::new(0, 0).bits(), 0x6b20_0159);
    assert_eq!(Rng::new(0x0370_7344_1319_8a2e, 0x243f_6a88).skipped(0x85a3_08d3).bits(), 0xc492_3a9c);

    let (mut rng, mut counts) = (Rng::new(7, 1), [0_u32; 6]);
    (0..6000).for_each(|_| counts[rng.below(6) as usize] += 1);
    // A count deviates by 29, and the mean of the squares by 0.018.
    assert!(counts.iter().all(|count| count.abs_diff(1000) < 120), "{counts:?}");
    let variance = (0..6000).map(|_| rng.normal().powi(2)).sum::<f32>() / 6000.0;
    assert!((variance - 1.0).abs() < 0.075, "{variance}");
    Ok(())
}

fn reports_name_the_caller(device: &Device) -> Outcome {
    let mut graph = Graph::new("singular");
    let m = graph.state::<Mat2>("m", 1);
    graph.map(m, m, expr!(|m| m.inverse()));
    let check = device.compile(&graph)?.check()?.to_string();
    assert!(check.contains("first to make a NaN") && !check.contains("matrix.rs"), "{check}");
    Ok(())
}

#[cfg(feature = "glam")]
pub mod with_glam {
    use super::*;

    crate::cases! { conversions_keep_the_meaning on REFERENCE }

    fn conversions_keep_the_meaning(_: &Device) -> Outcome {
        let (m, q) = (glam::Mat4::from(MATRIX), glam::Quat::from_scaled_axis(glam::vec3(0.3, -1.0, 2.0)));
        assert!(is_close(MATRIX.inverse(), m.inverse().into()) && MATRIX == m.into());
        assert!(is_close(Quat::from_scaled_axis(Vec3::new(0.3, -1.0, 2.0)), q.into()));
        assert!(is_close(Mat3::from_quat(q.into()), glam::Mat3A::from_quat(q).into()));
        assert!(is_close(Quat::IDENTITY.slerp(q.into(), 0.3), glam::Quat::IDENTITY.slerp(q, 0.3).into()));
        assert_eq!(glam::IVec3::from(Vec3::new(1, 2, 3)), glam::ivec3(1, 2, 3));
        assert_eq!(Vec2::from(glam::dvec2(1.0, 2.0)), Vec2::new(1.0, 2.0));
        Ok(())
    }
}
