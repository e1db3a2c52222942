//! The kinds of fusion that need no proof that a kernel is a stencil.
//!
//! | file | the field's name | helped by |
//! | --- | --- | --- |
//! | `same_thread` | vertical fusion | `group` has the rules; `weld`, `forward` and `jam` write the kernel |
//! | `inlining` | producer inlining | `inlined_kernel` writes the kernel |
//! | `map_reduce` | map-reduce fusion | `pairs` finds the candidates |
//! | `epilogue` | epilogue fusion | `pairs` |
//! | `same_workgroup` | workgroup-level fusion | `pairs`; `spread` gives a free kernel workgroups |
//! | `replication` | redundant computation of a small producer | `replicated_kernel` writes the kernel |
//! | `scratch` | promotion to workgroup memory | |
//! | `horizontal` | horizontal fusion | |
//! | `siblings` | sibling fusion, on the CPU | |
//!
//! `merge` builds the fused task, and `demand` checks it against the device's limits. `boundaries` explains what is
//! left apart.

pub mod boundaries;
pub mod demand;
pub mod epilogue;
mod forward;
pub mod group;
pub mod horizontal;
mod inlined_kernel;
pub mod inlining;
mod jam;
pub mod map_reduce;
pub mod merge;
mod pairs;
mod replicated_kernel;
pub mod replication;
pub mod same_thread;
pub mod same_workgroup;
pub mod scratch;
pub mod siblings;
mod spread;
pub mod weld;
