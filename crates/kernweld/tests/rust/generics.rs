//! Operators and traits of the user's own, and iterators that are added up.

use std::ops::{Add, AddAssign, BitOr, Mul, Neg, Not};

use kernweld::ErrorKind::Unsupported;
use kernweld::math::{Mat2, lerp};
use kernweld::prelude::*;

use crate::agree::{agree, filled, result};
use crate::{ALL, Outcome, REFERENCE, assert_fails};

crate::cases! {
    structs_have_operators on ALL,
    kernels_are_generic_over_traits on ALL,
    traits_extend_numbers_and_vectors on ALL,
    traits_with_no_attribute_still_have_helpers on REFERENCE,
    what_lacks_the_attribute_is_refused on REFERENCE,
    iterators_are_added_up on ALL,
}

#[derive(Clone, Copy, Debug, PartialEq, Value)]
struct Complex<T>(T, T);

#[helper]
impl<T: Scalar> Add for Complex<T> {
    type Output = Complex<T>;
    fn add(self, other: Self) -> Self::Output {
        Self::Output { 0: self.0 + other.0, 1: self.1 + other.1 }
    }
}

#[helper]
impl<T: Scalar> std::ops::Sub for Complex<T> {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Complex(self.0 - other.0, self.1 - other.1)
    }
}

#[helper]
impl<T: Scalar> Mul for Complex<T> {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        Complex(self.0 * other.0 - self.1 * other.1, self.0 * other.1 + self.1 * other.0)
    }
}

#[helper]
impl<T: Scalar> Mul<T> for Complex<T> {
    type Output = Self;
    fn mul(self, factor: T) -> Self {
        Complex(self.0 * factor, self.1 * factor)
    }
}

#[helper]
impl Mul<&Complex<i32>> for i32 {
    type Output = Complex<i32>;
    fn mul(self, other: &Complex<i32>) -> Complex<i32> {
        *other * self
    }
}

#[helper]
impl Neg for Complex<i32> {
    type Output = Self;
    fn neg(self) -> Self {
        Complex(-self.0, -self.1)
    }
}

/// It is not what `+` does, so that the test sees which is called.
#[helper]
impl AddAssign<i32> for Complex<i32> {
    fn add_assign(&mut self, imaginary: i32) {
        self.1 += imaginary;
    }
}

/// A kernel holds it as an `i32`, whose own operators must not be used.
#[derive(Clone, Copy, PartialEq, Value)]
enum Side {
    Left,
    Right,
}

#[helper]
impl Not for Side {
    type Output = Side;
    fn not(self) -> Side {
        if self == Side::Left { Side::Right } else { Side::Left }
    }
}

#[helper]
impl BitOr for Side {
    type Output = i32;
    fn bitor(self, other: Side) -> i32 {
        10 * self as i32 + other as i32
    }
}

#[helper]
fn square<T: Copy + Mul<Output = T>>(x: T) -> T {
    x * x
}

fn structs_have_operators(device: &Device) -> Outcome {
    agree!(device, [-3, 0, 4], |a: i32, b| -> [i32; 6] {
        let mut pair = [Complex(a, 1), Complex(2, b)];
        pair[(a & 1) as usize] += pair[1].0;
        let Complex(real, imaginary) = -(square(pair[0]) + 3 * &pair[1]) * pair[0] * 2;
        let between = lerp(pair[0], pair[1], b);
        let side = if a < b { Side::Left } else { Side::Right };
        [real, imaginary, between.0, between.1, !side | side, square(a) + i32::from(a > 0 && -pair[0] == pair[1])]
    })
}

#[helper]
trait Figure {
    type Measure: Scalar;
    const SIDES: u32;

    fn unit() -> Self;
    fn area(&self) -> Self::Measure;
    fn grow(&mut self, by: Self::Measure);

    fn score(self) -> u32 {
        100 * self.area().cast::<u32>() + Self::SIDES
    }
}

#[derive(Clone, Copy, Data)]
#[repr(C)]
struct Square(u32);

#[derive(Clone, Copy, Data)]
#[repr(C)]
struct Triangle(Vec2);

#[helper]
impl Figure for Square {
    type Measure = u32;
    const SIDES: u32 = 4;

    fn unit() -> Self {
        Square(Self::SIDES / 4)
    }

    fn area(&self) -> Self::Measure {
        self.0 * self.0
    }

    fn grow(&mut self, by: u32) {
        self.0 += by;
    }
}

#[helper]
impl Figure for Triangle {
    type Measure = f32;
    const SIDES: u32 = 3;

    fn unit() -> Self {
        Triangle(Vec2::new(2.0, 1.0))
    }

    fn area(&self) -> f32 {
        0.5 * self.0.x * self.0.y
    }

    fn grow(&mut self, by: f32) {
        self.0 += by;
    }

    fn score(self) -> u32 {
        self.area() as u32
    }
}

fn kernels_are_generic_over_traits(device: &Device) -> Outcome {
    #[kernel]
    fn rate<F: Figure + Data>(figure: &mut F, scores: &mut [u32; 2]) {
        figure.grow(F::unit().area());
        *scores = [figure.score(), Square::unit().score() + <F as Figure>::score(F::unit())];
    }
    let mut graph = Graph::new("figures");
    let square = filled(&mut graph, "square", &[Square(2)]);
    let (triangle, scores) =
        (filled(&mut graph, "triangle", &[Triangle(Vec2::new(3.0, 4.0))]), graph.output("scores", 4));
    graph.launch(1, rate(square, scores));
    graph.launch(1, rate(triangle, scores.slice(2..)));
    assert_eq!(result(device, &graph, scores)?, [904, 208, 10, 105]);
    Ok(())
}

/// Its methods have the names of a vector's, which mean something else.
#[helper]
trait Field: Add<Output = Self> + Mul<f32, Output = Self> {
    fn length(self) -> f32;

    fn xy(self, other: Self) -> f32 {
        (self + other * 2.0).length()
    }
}

#[helper]
impl Field for f32 {
    fn length(self) -> f32 {
        self + 100.0
    }
}

#[helper]
impl Field for Vec2 {
    fn length(self) -> f32 {
        self.length() + 1000.0
    }
}

#[helper]
impl Field for Mat2 {
    fn length(self) -> f32 {
        self.trace()
    }
}

#[helper]
impl Field for Complex<f32> {
    fn length(self) -> f32 {
        self.0 - self.1
    }
}

#[helper]
trait Cube {
    fn cube(self) -> Self;
}

#[helper]
impl<T: Scalar> Cube for T {
    fn cube(self) -> T {
        self * self * self
    }
}

fn traits_extend_numbers_and_vectors(device: &Device) -> Outcome {
    #[helper]
    fn mixed<F: Field>(a: F, b: F) -> f32 {
        a.xy(b)
    }
    agree!(
        device,
        [-3.0, 0.0, 4.0],
        |a: f32, b| -> [f32; 7] {
            let v = Vec2::new(a, 0.0);
            [
                a.length() + a.xy(b),
                v.length() + v.xy().x,
                mixed(a, b),
                mixed(v, v),
                mixed(Mat2::IDENTITY * a, Mat2::IDENTITY),
                mixed(Complex(a, 1.0), Complex(2.0, b)),
                a.cube() + (b as i32).cube() as f32,
            ]
        },
        |host, kernel| host.iter().zip(kernel).all(|(a, b)| (a - b).abs() < 1e-3)
    )
}

#[allow(non_local_definitions)]
fn traits_with_no_attribute_still_have_helpers(device: &Device) -> Outcome {
    trait Double {
        fn double(self) -> u32;
    }
    #[helper]
    impl Double for Square {
        fn double(self) -> u32 {
            2 * self.0
        }
    }
    agree!(device, [1, 5], |a: u32, b| -> u32 { Square(a).double() + b })
}

#[allow(non_local_definitions)]
fn what_lacks_the_attribute_is_refused(_: &Device) -> Outcome {
    impl Field for Vec3 {
        fn length(self) -> f32 {
            0.0
        }

        fn xy(self, _: Self) -> f32 {
            1.0
        }
    }
    #[kernel]
    fn generic<F: Field>(y: &mut f32, field: F) {
        *y = field.xy(field);
    }
    impl Add for Square {
        type Output = u32;
        fn add(self, other: Square) -> u32 {
            self.0 + other.0
        }
    }
    impl Neg for Side {
        type Output = u32;
        fn neg(self) -> u32 {
            7
        }
    }
    let refused = |text: &str, add: fn(&mut Graph, BufferRef<f32>)| {
        let mut graph = Graph::new("unmarked");
        let y = graph.output("y", 1);
        add(&mut graph, y);
        assert_fails(graph.validate(), Unsupported, text);
    };
    refused("this method of `Field`", |graph, y| _ = graph.launch(1, generic::<Vec3>(y, Vec3::ONE)));
    refused("use this operator", |graph, y| _ = graph.map(y, y, expr!(|_| (Square(1) + Square(2)) as f32)));
    refused("use this operator", |graph, y| _ = graph.map(y, y, expr!(|_| -Side::Right as f32)));
    Ok(())
}

fn iterators_are_added_up(device: &Device) -> Outcome {
    agree!(device, [[0, 0, 0], [3, -1, 4], [2, 7, 1]], |a: [i32; 3], b| -> [i32; 6] {
        let mut mapped = 0;
        for (i, square) in b.iter().map(|v| v * v).enumerate().rev() {
            mapped = 2 * mapped + square + i as i32;
        }
        let points = [Vec2::new(a[0], b[1]), Vec2::new(a[2], 5)];
        [
            a.iter().sum(),
            a[1..].iter().zip(b).map(|(x, y)| x * y).sum::<i32>().abs(),
            (1..=b[0]).product(),
            (0..3).map(|i| 1 + if a[i] < 0 { return 100 } else { (0..a[i]).sum::<i32>() }).sum(),
            points.iter().sum::<Vec2<i32>>().dot(Vec2::ONE),
            mapped,
        ]
    })?;
    #[helper]
    fn total<T: Scalar>(items: &[T]) -> T {
        items.iter().sum()
    }
    agree!(device, [[0.5, 2.0], [-3.0, 0.25]], |a: [f32; 2], b| -> [f32; 2] {
        [total(&a), b.into_iter().product::<f32>() + a[..0].iter().sum::<f32>()]
    })
}
