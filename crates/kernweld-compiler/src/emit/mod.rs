//! Source code for each kind of device, from the kernels of a plan.

pub mod c;
pub mod cuda;
pub mod dot;
pub mod wgsl;

mod extremes;
mod lines;
mod scalar;
mod spelling;
