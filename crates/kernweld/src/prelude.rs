//! All that most programs need: `use kernweld::prelude::*;`.

pub use crate::{
    Buffer, BufferRef, Cast, Counter, Data, Device, Float, Graph, Grid, Int, Param, Program, Scalar, Shaped, Slices,
    Value, Vec2, Vec3, Vec4, Wgsl, atomic, expr, helper, kernel, subgroup, thread, workgroup,
};
