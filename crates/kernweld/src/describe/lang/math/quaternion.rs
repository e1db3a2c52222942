//! Quaternions, for rotations in three dimensions.

use std::ops::{Add, AddAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use kernweld_macros::library;

use super::{assignments, data, scaled_from_the_left};
use crate::{Cast, Float, Value, Vec3, Vec4};

/// `w + xi + yj + zk`, laid out as in `glam`. One of length 1 is a rotation.
///
/// `q * v` rotates a [`Vec3`], and `p * q` is the rotation by `q` and then by `p`. It also has `+`, `-`, and `*` by a
/// scalar.
#[derive(Clone, Copy, Debug, PartialEq, Value)]
#[repr(C)]
pub struct Quat<T = f32> {
    /// Along i.
    pub x: T,
    /// Along j.
    pub y: T,
    /// Along k.
    pub z: T,
    /// The real part.
    pub w: T,
}

data!(Quat: Float);

#[library]
impl<T: Float> Quat<T> {
    /// No rotation.
    pub const IDENTITY: Self = Self::from_xyzw(T::ZERO, T::ZERO, T::ZERO, T::ONE);

    /// From its parts.
    pub const fn from_xyzw(x: T, y: T, z: T, w: T) -> Self {
        Self { x, y, z, w }
    }

    /// From its parts.
    pub const fn from_vec4(parts: Vec4<T>) -> Self {
        Self::from_xyzw(parts.x, parts.y, parts.z, parts.w)
    }

    /// The rotation about an axis of length 1 by an angle in radians, by the right-hand rule.
    pub fn from_axis_angle(axis: Vec3<T>, angle: T) -> Self {
        let half = angle * 0.5_f32.cast::<T>();
        Self::from_vec4((axis * half.sin()).extend(half.cos()))
    }

    /// The rotation about a vector by its length, which may be 0. An angular velocity times a time is such a vector.
    pub fn from_scaled_axis(turn: Vec3<T>) -> Self {
        let angle = turn.length();
        if angle == T::ZERO { Self::IDENTITY } else { Self::from_axis_angle(turn / angle, angle) }
    }

    /// Its parts.
    pub const fn to_vec4(self) -> Vec4<T> {
        Vec4::new(self.x, self.y, self.z, self.w)
    }

    /// Its imaginary part.
    pub const fn xyz(self) -> Vec3<T> {
        Vec3::new(self.x, self.y, self.z)
    }

    /// With its imaginary part negated. That of a rotation is the opposite rotation.
    pub fn conjugate(self) -> Self {
        Self::from_vec4((-self.xyz()).extend(self.w))
    }

    /// What it must be multiplied by to give [`Quat::IDENTITY`], whatever its length.
    pub fn inverse(self) -> Self {
        self.conjugate() * self.dot(self).recip()
    }

    /// The sum of the parts' products.
    pub fn dot(self, other: Self) -> T {
        self.to_vec4().dot(other.to_vec4())
    }

    /// Its Euclidean length.
    pub fn length(self) -> T {
        self.to_vec4().length()
    }

    /// With the length 1.
    pub fn normalize(self) -> Self {
        Self::from_vec4(self.to_vec4().normalize())
    }

    /// Goes from one rotation to another at a steady rate as `t` goes from 0 to 1, by the shorter way.
    pub fn slerp(self, other: Self, t: T) -> Self {
        let end = if self.dot(other) < T::ZERO { -other } else { other };
        // Unlike `acos` of the dot product, this keeps its digits for a small angle.
        let angle = (self - end).length().atan2((self + end).length()) * 2.0_f32.cast::<T>();
        let (from, to) = (T::ONE - t, t);
        // For a small angle, the sines are proportional to these within rounding.
        let (from, to) =
            if angle * angle < T::EPSILON { (from, to) } else { ((from * angle).sin(), (to * angle).sin()) };
        (self * from + end * to).normalize()
    }
}

impl<T: Float> Default for Quat<T> {
    fn default() -> Self {
        Self::IDENTITY
    }
}

#[library]
impl<T: Float> Add for Quat<T> {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self::from_vec4(self.to_vec4() + other.to_vec4())
    }
}

#[library]
impl<T: Float> Sub for Quat<T> {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self::from_vec4(self.to_vec4() - other.to_vec4())
    }
}

#[library]
impl<T: Float> Neg for Quat<T> {
    type Output = Self;
    fn neg(self) -> Self {
        Self::from_vec4(-self.to_vec4())
    }
}

#[library]
impl<T: Float> Mul<T> for Quat<T> {
    type Output = Self;
    fn mul(self, factor: T) -> Self {
        Self::from_vec4(self.to_vec4() * factor)
    }
}

#[library]
impl<T: Float> Mul for Quat<T> {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        let (a, b) = (self.xyz(), other.xyz());
        Self::from_vec4((b * self.w + a * other.w + a.cross(b)).extend(self.w * other.w - a.dot(b)))
    }
}

#[library]
impl<T: Float> Mul<Vec3<T>> for Quat<T> {
    type Output = Vec3<T>;
    fn mul(self, vector: Vec3<T>) -> Vec3<T> {
        let across = self.xyz().cross(vector + vector);
        vector + across * self.w + self.xyz().cross(across)
    }
}

scaled_from_the_left!(Quat: f32 f64);
assignments!(Quat: Float; AddAssign add_assign Self +, SubAssign sub_assign Self -);
assignments!(Quat: Float; MulAssign mul_assign Self *, MulAssign mul_assign T *);
