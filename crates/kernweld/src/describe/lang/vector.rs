//! Small vectors, for kernels, buffers and the host alike.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, DivAssign, Index, IndexMut, Mul, MulAssign, Neg, Sub, SubAssign};

use bytemuck::{Pod, Zeroable};
use kernweld_compiler::front::rust::syntax::Type;

use super::expansion::{Builtin, Fractional, Numeric, RealVector, Receiver, Signed, Spatial, Vector};
use crate::{Data, Element, Float, Number, Scalar, Value};

macro_rules! vector {
    ($(#[$doc:meta])* $name:ident: $count:literal, $($lane:ident),*) => {
        $(#[$doc])*
        ///
        /// Arithmetic goes lane by lane, with another vector or with a scalar. A method whose name is two to four of its
        /// lanes, such as `yx` or `xxyy`, is a swizzle: it gives a vector of those.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        #[repr(C)]
        pub struct $name<T = f32> {
            $(#[doc = concat!("Along ", stringify!($lane), ".")] pub $lane: T),*
        }

        impl<T: Scalar> $name<T> {
            /// 0 in every lane.
            pub const ZERO: Self = Self::splat(T::ZERO);
            /// 1 in every lane.
            pub const ONE: Self = Self::splat(T::ONE);

            /// From its lanes.
            pub const fn new($($lane: T),*) -> Self {
                Self { $($lane),* }
            }

            /// With one value in every lane.
            pub const fn splat(value: T) -> Self {
                Self { $($lane: value),* }
            }

            /// Its lanes.
            pub const fn to_array(self) -> [T; $count] {
                [$(self.$lane),*]
            }

            /// Each lane `as U`.
            pub fn cast<U: Scalar>(self) -> $name<U> {
                $name { $($lane: self.$lane.cast()),* }
            }

            /// The lesser in each lane.
            pub fn min(self, other: Self) -> Self {
                Self { $($lane: self.$lane.min(other.$lane)),* }
            }

            /// The greater in each lane.
            pub fn max(self, other: Self) -> Self {
                Self { $($lane: self.$lane.max(other.$lane)),* }
            }

            /// Each lane, kept between those of `low` and `high`.
            pub fn clamp(self, low: Self, high: Self) -> Self {
                Self { $($lane: self.$lane.clamp(low.$lane, high.$lane)),* }
            }

            /// The sum of the lanes' products.
            pub fn dot(self, other: Self) -> T {
                let products = (self * other).to_array();
                products[1..].iter().fold(products[0], |sum, &product| sum + product)
            }

            /// `self.dot(self)`
            pub fn length_squared(self) -> T {
                self.dot(self)
            }

            kernweld_macros::swizzles!($count);
        }

        #[kernweld_macros::library]
        impl<T: Float> $name<T> {
            /// `self + (other - self) * t`
            pub fn lerp(self, other: Self, t: T) -> Self {
                self + (other - self) * t
            }
        }

        impl<T: Float> $name<T> {
            /// Its Euclidean length.
            pub fn length(self) -> T {
                self.length_squared().sqrt()
            }

            /// `(self - other).length()`
            pub fn distance(self, other: Self) -> T {
                (self - other).length()
            }

            /// `self / self.length()`
            pub fn normalize(self) -> Self {
                self / self.length()
            }

            lane_by_lane!(abs floor ceil round fract signum sqrt exp);
        }

        operators!($name: Add add AddAssign add_assign, Sub sub SubAssign sub_assign);
        operators!($name: Mul mul MulAssign mul_assign, Div div DivAssign div_assign);

        impl<T: Scalar + Neg<Output = T>> Neg for $name<T> {
            type Output = Self;
            fn neg(self) -> Self {
                self.to_array().map(T::neg).into()
            }
        }

        impl<T: Scalar> Sum for $name<T> {
            fn sum<I: Iterator<Item = Self>>(vectors: I) -> Self {
                vectors.fold(Self::ZERO, Add::add)
            }
        }

        impl<'a, T: Scalar> Sum<&'a Self> for $name<T> {
            fn sum<I: Iterator<Item = &'a Self>>(vectors: I) -> Self {
                vectors.copied().sum()
            }
        }

        impl<T: Scalar> Index<usize> for $name<T> {
            type Output = T;
            fn index(&self, lane: usize) -> &T {
                [$(&self.$lane),*][lane]
            }
        }

        impl<T: Scalar> IndexMut<usize> for $name<T> {
            fn index_mut(&mut self, lane: usize) -> &mut T {
                &mut bytemuck::cast_slice_mut(std::slice::from_mut(self))[lane]
            }
        }

        impl<T: Scalar> From<[T; $count]> for $name<T> {
            fn from([$($lane),*]: [T; $count]) -> Self {
                Self { $($lane),* }
            }
        }

        impl<T: Scalar> From<$name<T>> for [T; $count] {
            fn from(vector: $name<T>) -> Self {
                vector.to_array()
            }
        }

        // SAFETY: it is `repr(C)` and its fields have one type, so it has no padding.
        unsafe impl<T: Scalar> Zeroable for $name<T> {}
        // SAFETY: as above.
        unsafe impl<T: Scalar> Pod for $name<T> {}

        impl<T: Scalar> Data for $name<T> {
            const ELEMENT: Element = T::ELEMENT;

            fn declared() -> Option<Type> {
                Some(Self::describe())
            }
        }

        impl<T: Scalar> Value for $name<T> {
            fn describe() -> Type {
                let Type::Scalar(scalar) = T::describe() else { unreachable!("`Scalar` is sealed") };
                Type::Vector(scalar, $count)
            }

            fn flatten(self, scalars: &mut Vec<Number>) {
                self.to_array().flatten(scalars);
            }
        }

        impl<T> Receiver for $name<T> {
            type Base = Self;
        }

        impl<T> Builtin for $name<T> {}
        impl<T> Numeric for $name<T> {}
        impl<T> Vector for $name<T> {}
        impl<T: Float> Signed for $name<T> {}
        impl<T: Float> Fractional for $name<T> {}
        impl<T: Float> RealVector for $name<T> {}
    };
}

macro_rules! lane_by_lane {
    ($($method:ident)*) => {$(
        #[doc = concat!("`", stringify!($method), "` of each lane.")]
        pub fn $method(self) -> Self {
            self.to_array().map(T::$method).into()
        }
    )*};
}

macro_rules! operators {
    ($name:ident: $($trait:ident $method:ident $assign:ident $assign_method:ident),*) => {$(
        impl<T: Scalar> $trait for $name<T> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                std::array::from_fn(|lane| self[lane].$method(other[lane])).into()
            }
        }

        impl<T: Scalar> $trait<T> for $name<T> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.$method(Self::splat(other))
            }
        }

        impl<T: Scalar> $assign for $name<T> {
            fn $assign_method(&mut self, other: Self) {
                *self = (*self).$method(other);
            }
        }

        impl<T: Scalar> $assign<T> for $name<T> {
            fn $assign_method(&mut self, other: T) {
                *self = (*self).$method(other);
            }
        }

        operators!(@ $name $trait $method: f32 f64 i32 u32);
    )*};
    (@ $name:ident $trait:ident $method:ident: $($scalar:ident)*) => {$(
        impl $trait<$name<$scalar>> for $scalar {
            type Output = $name<$scalar>;
            fn $method(self, other: $name<$scalar>) -> $name<$scalar> {
                $name::splat(self).$method(other)
            }
        }
    )*};
}

vector! {
    /// Two numbers.
    Vec2: 2, x, y
}
vector! {
    /// Three numbers. It has no padding, unlike the `vec3` of an array in WGSL.
    Vec3: 3, x, y, z
}
vector! {
    /// Four numbers.
    Vec4: 4, x, y, z, w
}

impl<T: Scalar> Vec2<T> {
    /// With one more lane.
    pub const fn extend(self, z: T) -> Vec3<T> {
        Vec3::new(self.x, self.y, z)
    }
}

impl<T> Spatial for Vec3<T> {}

impl<T: Scalar> Vec3<T> {
    /// With one more lane.
    pub const fn extend(self, w: T) -> Vec4<T> {
        Vec4::new(self.x, self.y, self.z, w)
    }

    /// The cross product.
    pub fn cross(self, other: Self) -> Self {
        let lane = |a: usize, b: usize| self[a] * other[b] - self[b] * other[a];
        Vec3::new(lane(1, 2), lane(2, 0), lane(0, 1))
    }
}
