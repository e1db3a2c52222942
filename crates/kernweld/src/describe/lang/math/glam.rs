//! Conversions to and from `glam`'s types.

use super::{Mat2, Mat3, Mat4, Quat};
use crate::{Vec2, Vec3, Vec4};

macro_rules! conversions {
    ($($ours:ty: $theirs:ident $constructor:ident($($part:ident),*);)*) => {$(
        impl From<::glam::$theirs> for $ours {
            fn from(value: ::glam::$theirs) -> Self {
                Self::$constructor($(value.$part.into()),*)
            }
        }

        impl From<$ours> for ::glam::$theirs {
            fn from(value: $ours) -> Self {
                Self::$constructor($(value.$part.into()),*)
            }
        }
    )*};
}

conversions! {
    Vec2<f32>: Vec2 new(x, y);
    Vec3<f32>: Vec3 new(x, y, z);
    Vec4<f32>: Vec4 new(x, y, z, w);
    Vec2<f64>: DVec2 new(x, y);
    Vec3<f64>: DVec3 new(x, y, z);
    Vec4<f64>: DVec4 new(x, y, z, w);
    Vec2<i32>: IVec2 new(x, y);
    Vec3<i32>: IVec3 new(x, y, z);
    Vec4<i32>: IVec4 new(x, y, z, w);
    Vec2<u32>: UVec2 new(x, y);
    Vec3<u32>: UVec3 new(x, y, z);
    Vec4<u32>: UVec4 new(x, y, z, w);
    Vec3<f32>: Vec3A new(x, y, z);
    Mat2<f32>: Mat2 from_cols(x_axis, y_axis);
    Mat3<f32>: Mat3 from_cols(x_axis, y_axis, z_axis);
    Mat4<f32>: Mat4 from_cols(x_axis, y_axis, z_axis, w_axis);
    Quat<f32>: Quat from_xyzw(x, y, z, w);
    Mat2<f64>: DMat2 from_cols(x_axis, y_axis);
    Mat3<f64>: DMat3 from_cols(x_axis, y_axis, z_axis);
    Mat4<f64>: DMat4 from_cols(x_axis, y_axis, z_axis, w_axis);
    Quat<f64>: DQuat from_xyzw(x, y, z, w);
    Mat3<f32>: Mat3A from_cols(x_axis, y_axis, z_axis);
}
