//! The kinds of fusion that need no stencil.
//!
//! | pass | helped by |
//! | --- | --- |
//! | `same_thread` | `group` says what may join, `weld` writes the kernel, `forward` keeps results in registers |
//! | `inlining` | `inlined_kernel` writes the kernel |
//! | `map_reduce` | `pairs` finds the candidates |
//! | `same_workgroup`, and after it `scratch` | `pairs`; `spread` gives a free kernel workgroups |
//! | `horizontal` | |
//!
//! All of them use `merge` and `demand`. `boundaries` explains what is left apart.

pub mod boundaries;
pub mod demand;
mod forward;
pub mod group;
pub mod horizontal;
mod inlined_kernel;
pub mod inlining;
pub mod map_reduce;
pub mod merge;
mod pairs;
pub mod same_thread;
pub mod same_workgroup;
pub mod scratch;
mod spread;
pub mod weld;
