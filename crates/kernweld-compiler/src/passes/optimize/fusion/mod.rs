//! The kinds of fusion that need no stencil.
//!
//! | pass | helped by |
//! | --- | --- |
//! | `same_thread` | `group` says what may join, `weld` writes the kernel, `forward` keeps results in registers |
//! | `reader` | `inline` writes the kernel |
//! | `visitor` | `pairs` finds the candidates |
//! | `same_workgroup`, and after it `scratch` | `pairs`; `spread` gives a free kernel workgroups |
//! | `side_by_side` | |
//!
//! All of them use `merge` and `demand`. `boundaries` explains what is left apart.

pub mod boundaries;
pub mod demand;
mod forward;
pub mod group;
mod inline;
pub mod merge;
mod pairs;
pub mod reader;
pub mod same_thread;
pub mod same_workgroup;
pub mod scratch;
pub mod side_by_side;
mod spread;
pub mod visitor;
pub mod weld;
