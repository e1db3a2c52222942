//! Square matrices, as columns.

use std::ops::{Add, AddAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use kernweld_macros::library;

use super::{Quat, assignments, data, scaled_from_the_left};
use crate::{Float, Scalar, Value, Vec2, Vec3, Vec4};

macro_rules! matrix {
    ($(#[$doc:meta])* $name:ident of $vector:ident: $first:ident $first_lane:ident 0 $(, $column:ident $lane:ident $index:literal)*) => {
        matrix!(@ $(#[$doc])* $name $vector: $first $first_lane 0 $(, $column $lane $index)*);

        #[library]
        impl<T: Scalar> Mul<$vector<T>> for $name<T> {
            type Output = $vector<T>;
            fn mul(self, vector: $vector<T>) -> $vector<T> {
                self.$first * vector.$first_lane $(+ self.$column * vector.$lane)*
            }
        }
    };
    (@ $(#[$doc:meta])* $name:ident $vector:ident: $($column:ident $lane:ident $index:literal),*) => {
        $(#[$doc])*
        ///
        /// It is column-major, as in WGSL and `glam`. It has `+`, `-`, and `*` by a matrix, a vector or a scalar.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Value)]
        #[repr(C)]
        pub struct $name<T = f32> {
            $(#[doc = concat!("The column that ", stringify!($lane), " is multiplied by.")] pub $column: $vector<T>),*
        }

        data!($name: Scalar);

        #[library]
        impl<T: Scalar> $name<T> {
            /// All zeros.
            pub const ZERO: Self = Self { $($column: $vector::ZERO),* };
            /// Ones on the diagonal.
            pub const IDENTITY: Self = Self::from_diagonal($vector::ONE);

            /// From its columns.
            pub const fn from_cols($($column: $vector<T>),*) -> Self {
                Self { $($column),* }
            }

            /// With zeros off the diagonal.
            pub const fn from_diagonal(diagonal: $vector<T>) -> Self {
                let mut matrix = Self::ZERO;
                $(matrix.$column.$lane = diagonal.$lane;)*
                matrix
            }

            /// The outer product, `column` times the transpose of `row`.
            pub fn from_outer(column: $vector<T>, row: $vector<T>) -> Self {
                Self { $($column: column * row.$lane),* }
            }

            /// One of its columns. On the host, an index that is too large panics.
            pub fn col(self, index: usize) -> $vector<T> {
                [$(self.$column),*][index]
            }

            /// One of its rows. On the host, an index that is too large panics.
            pub fn row(self, index: usize) -> $vector<T> {
                $vector::new($(self.$column[index]),*)
            }

            /// With its rows as columns.
            pub fn transpose(self) -> Self {
                Self { $($column: self.row($index)),* }
            }

            /// The sum of its diagonal.
            pub fn trace(self) -> T {
                T::ZERO $(+ self.$column.$lane)*
            }
        }

        impl<T: Scalar> Default for $name<T> {
            fn default() -> Self {
                Self::IDENTITY
            }
        }

        #[library]
        impl<T: Scalar> Add for $name<T> {
            type Output = Self;
            fn add(self, other: Self) -> Self {
                Self { $($column: self.$column + other.$column),* }
            }
        }

        #[library]
        impl<T: Scalar> Sub for $name<T> {
            type Output = Self;
            fn sub(self, other: Self) -> Self {
                Self { $($column: self.$column - other.$column),* }
            }
        }

        #[library]
        impl<T: Scalar + Neg<Output = T>> Neg for $name<T> {
            type Output = Self;
            fn neg(self) -> Self {
                Self { $($column: -self.$column),* }
            }
        }

        #[library]
        impl<T: Scalar> Mul for $name<T> {
            type Output = Self;
            fn mul(self, other: Self) -> Self {
                Self { $($column: self * other.$column),* }
            }
        }

        #[library]
        impl<T: Scalar> Mul<T> for $name<T> {
            type Output = Self;
            fn mul(self, factor: T) -> Self {
                Self { $($column: self.$column * factor),* }
            }
        }

        scaled_from_the_left!($name: f32 f64);
        assignments!($name: Scalar; AddAssign add_assign Self +, SubAssign sub_assign Self -);
        assignments!($name: Scalar; MulAssign mul_assign Self *, MulAssign mul_assign T *);
    };
}

matrix! {
    /// A 2 x 2 matrix.
    Mat2 of Vec2: x_axis x 0, y_axis y 1
}
matrix! {
    /// A 3 x 3 matrix. It has no padding, unlike WGSL's `mat3x3`.
    Mat3 of Vec3: x_axis x 0, y_axis y 1, z_axis z 2
}
matrix! {
    /// A 4 x 4 matrix.
    Mat4 of Vec4: x_axis x 0, y_axis y 1, z_axis z 2, w_axis w 3
}

#[library]
impl<T: Float> Mat2<T> {
    /// The rotation by an angle in radians, which turns x towards y.
    pub fn from_angle(angle: T) -> Self {
        let (sin, cos) = (angle.sin(), angle.cos());
        Self::from_cols(Vec2::new(cos, sin), Vec2::new(-sin, cos))
    }

    /// Its determinant.
    pub fn determinant(self) -> T {
        self.x_axis.x * self.y_axis.y - self.y_axis.x * self.x_axis.y
    }

    /// Its inverse, which is not finite if the determinant is 0.
    pub fn inverse(self) -> Self {
        let (a, b) = (self.x_axis, self.y_axis);
        Self::from_cols(Vec2::new(b.y, -a.y), Vec2::new(-b.x, a.x)) * self.determinant().recip()
    }
}

#[library]
impl<T: Float> Mat3<T> {
    /// The rotation that a unit quaternion is.
    pub fn from_quat(rotation: Quat<T>) -> Self {
        let Quat { x, y, z, w } = rotation;
        let (x2, y2, z2) = (x + x, y + y, z + z);
        Self::from_cols(
            Vec3::new(T::ONE - (y * y2 + z * z2), x * y2 + w * z2, x * z2 - w * y2),
            Vec3::new(x * y2 - w * z2, T::ONE - (x * x2 + z * z2), y * z2 + w * x2),
            Vec3::new(x * z2 + w * y2, y * z2 - w * x2, T::ONE - (x * x2 + y * y2)),
        )
    }

    /// Its determinant.
    pub fn determinant(self) -> T {
        self.x_axis.dot(self.y_axis.cross(self.z_axis))
    }

    /// Its inverse, which is not finite if the determinant is 0.
    pub fn inverse(self) -> Self {
        let (a, b, c) = (self.x_axis, self.y_axis, self.z_axis);
        Self::from_cols(b.cross(c), c.cross(a), a.cross(b)).transpose() * self.determinant().recip()
    }
}

#[library]
impl<T: Float> Mat4<T> {
    /// The affine map that applies `linear` and then adds `translation`.
    pub fn from_mat3_translation(linear: Mat3<T>, translation: Vec3<T>) -> Self {
        let Mat3 { x_axis, y_axis, z_axis } = linear;
        Self::from_cols(
            x_axis.extend(T::ZERO),
            y_axis.extend(T::ZERO),
            z_axis.extend(T::ZERO),
            translation.extend(T::ONE),
        )
    }

    /// A point under an affine map. There is no division by `w`.
    pub fn transform_point3(self, point: Vec3<T>) -> Vec3<T> {
        self.transform_vector3(point) + self.w_axis.xyz()
    }

    /// A direction under an affine map, which leaves the translation out.
    pub fn transform_vector3(self, vector: Vec3<T>) -> Vec3<T> {
        Mat3::from_cols(self.x_axis.xyz(), self.y_axis.xyz(), self.z_axis.xyz()) * vector
    }

    /// Its determinant.
    pub fn determinant(self) -> T {
        cross4(self.y_axis, self.z_axis, self.w_axis).dot(self.x_axis)
    }

    /// Its inverse, which is not finite if the determinant is 0.
    pub fn inverse(self) -> Self {
        let (a, b, c, d) = (self.x_axis, self.y_axis, self.z_axis, self.w_axis);
        let rows = Self::from_cols(cross4(b, c, d), cross4(a, d, c), cross4(d, a, b), cross4(c, b, a));
        rows.transpose() * self.determinant().recip()
    }
}

/// The vector whose dot product with any `a` is the determinant of the columns `a`, `b`, `c` and `d`.
#[crate::helper]
#[track_caller]
fn cross4<T: Float>(b: Vec4<T>, c: Vec4<T>, d: Vec4<T>) -> Vec4<T> {
    let (normal, moment) = (c.xyz().cross(d.xyz()), c.xyz() * d.w - d.xyz() * c.w);
    (b.xyz().cross(moment) + normal * b.w).extend(-b.xyz().dot(normal))
}
