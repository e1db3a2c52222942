//! A compute-graph runtime: it fuses small kernels and runs them on CUDA, Metal, Vulkan, DX12 or CPU SIMD.
//!
//! ```
//! use kernweld::prelude::*;
//!
//! #[kernel]
//! fn scale(x: &[f32], y: &mut [f32], a: f32) {
//!     let i = thread::x();
//!     y[i] = a * x[i];
//! }
//!
//! let mut graph = Graph::new("scaled sum");
//! let (x, total) = (graph.input::<f32>("x", 4), graph.output::<f32>("total", 1));
//! let (a, scaled) = (graph.param("a", 2.0_f32), graph.temp::<f32>(4));
//! graph.launch(4, scale(x, scaled, a));
//! graph.sum(scaled, total);
//!
//! let mut program = Device::auto()?.compile(&graph)?;
//! program.write(x, &[1.0, 2.0, 3.0, 4.0])?;
//! program.set(a, 3.0)?;
//! program.run()?;
//! assert_eq!(program.read(total)?, [30.0]);
//! # Ok::<(), kernweld::Error>(())
//! ```
//!
//! | to | start at |
//! | --- | --- |
//! | write kernels | [`#[kernel]`](macro@kernel), [`#[helper]`](macro@helper), [`expr!`], [`Shaped`], [`texture`], [`math`], [`Wgsl`] |
//! | put them in a graph | [`Graph`], [`GraphFile`] |
//! | run it | [`Device`], [`Program`], [`Buffer`], [`Registry`] |
//! | stop, and go on later | [`Program::save`], [`Checkpoint`] |
//! | see what was fused | [`Plan`] |
//! | find the time, or the bug | [`Program::statistics`], [`Program::profile`], [`Program::check`] |
//! | share memory with wgpu or CUDA code | [`interop`] |
//!
//! The manual is the `docs` folder of this package. Start at its `tutorial.md`; `library.md` says what stays stable.
//!
//! # Cargo features
//!
//! `cuda`, `wgpu` and `cpu` are the back ends, and all are on by default. None needs anything installed to build. The
//! reference interpreter is always there. `glam`, which is off, converts that crate's vectors, matrices and quaternions.

#![warn(missing_docs, missing_debug_implementations)]
// What back ends share is partly unused in a build that leaves some out.
#![cfg_attr(not(all(feature = "cpu", feature = "cuda", feature = "wgpu")), allow(dead_code, unused_imports))]

// The macros name this crate as its users do.
extern crate self as kernweld;

mod compile;
mod describe;
mod error;
mod observe;
/// For kernweld's own Python package, which is released with it. It is no part of the stable API.
#[doc(hidden)]
pub mod __binding {
    pub use crate::describe::trace::TracedGraph;
    pub use crate::run::family::Family;
    pub use crate::run::packages::search_packages;
    pub use crate::run::program::{Callable, Given};
}
pub mod prelude;
mod run;
mod stack;
pub mod texture;
mod units;

pub use compile::{
    Availability, Backend, CompileOptions, DeviceInfo, GraphAnalysis, Language, OptimizationReport, Pass, Plan,
};
pub use describe::builder::{
    Arg, BufferKey, BufferRef, Count, Countable, Counter, Domain, Expr, Formula, Gradient, Grid, Indices, Launch,
    NodeRef, Param, ParamKey, ParamValue, Shape, Wgsl, WgslLaunch, WgslValue,
};
#[doc(hidden)]
pub use describe::expansion as __private;
pub use describe::fields::Field;
pub use describe::graph::{BoundByName, BufferInfo, Graph, NameKind, ParamInfo};
pub use describe::graph_file::{GraphCall, GraphFile};
pub use describe::image_range::ImageRange;
pub use describe::lang::{
    Cast, Coordinate, Coordinates, Data, Float, Int, Scalar, Shaped, Value, Vec2, Vec3, Vec4, atomic, math,
    stop_gradient, subgroup, thread, with_gradient, workgroup,
};
pub use describe::ops::Factor;
pub use error::{Error, ErrorKind, Result};
pub use half::{bf16, f16};
pub use kernweld_compiler::graph::{Element, Number, Role};
pub use kernweld_compiler::target::Limits;
pub use observe::check::{Check, CheckOptions, Comparison, Difference, Finding, FindingKind, FindingPlace};
pub use observe::profile::{
    Bottleneck, BottleneckKind, Ceilings, KernelProfile, KernelSource, Profile, ProfileOptions,
};
pub use observe::tune::{Tuning, TuningTrial};
pub use run::cache::{CacheStatistics, DeviceOptions};
pub use run::checkpoint::Checkpoint;
pub use run::compiled::CompiledGraph;
pub use run::device::Device;
pub use run::driver::memory::{BucketStatistics, Buffer, BufferSlice, Pool, PoolStatistics};
pub use run::interop;
pub use run::interrupt::Interrupter;
pub use run::program::{Checkpointer, Program, Slices};
pub use run::queue::Run;
pub use run::registry::{Registry, SharedProgram};
pub use run::statistics::{
    AggregateStatistics, GraphReport, GraphStatistics, LoopReport, Monitor, RegistryReport, Timer,
};

/// Makes a function into a kernel. Calling it then gives a [`Launch`], for [`Graph::launch`].
///
/// A reference among its parameters takes a [`BufferRef`], and any other an [`Arg`]. `#[kernel(workgroup_size(16, 16))]`
/// gives it workgroups; without that, just the threads that are asked for run. The manual's `docs/rust-kernels.md` has
/// the language.
///
/// ```
/// use kernweld::prelude::*;
///
/// #[kernel]
/// fn scale(x: &[f32], y: &mut [f32], a: f32) {
///     let i = thread::x();
///     y[i] = a * x[i];
/// }
///
/// let mut graph = Graph::new("scale");
/// let (x, y) = (graph.input("x", 1000), graph.output("y", 1000));
/// graph.launch(1000, scale(x, y, 2.0));
/// # graph.validate().unwrap();
/// ```
pub use kernweld_macros::kernel;

/// Lets kernels call a function, or the methods of an `impl` block or a trait. They stay ordinary Rust for the host.
///
/// On the `impl` block of an arithmetic operator, it lets kernels use that operator. Reports attribute the work of a
/// helper that has `#[track_caller]` to the line that calls it.
///
/// ```
/// use kernweld::prelude::*;
///
/// #[helper]
/// fn lerp<T: Float>(a: T, b: T, t: T) -> T {
///     a + (b - a) * t
/// }
///
/// assert_eq!(lerp(2.0, 4.0, 0.5), 3.0);
/// ```
pub use kernweld_macros::helper;

/// Makes a closure into an elementwise step, for [`Graph::map`] and [`Graph::zip`].
///
/// Its body is that of a [kernel](macro@kernel). Each variable that it takes from around it is an [`Arg`].
///
/// ```
/// use kernweld::prelude::*;
///
/// let mut graph = Graph::new("softplus");
/// let (x, y) = (graph.input::<f32>("x", 1000), graph.output::<f32>("y", 1000));
/// let sharpness = graph.param("sharpness", 4.0_f32);
/// graph.map(x, y, expr!(|x| (sharpness * x).exp().ln_1p() / sharpness));
/// # graph.validate().unwrap();
/// ```
pub use kernweld_macros::expr;

/// Lets kernels hold a `Copy` struct, or an enum with no fields.
pub use kernweld_macros::Value;

/// Lets buffers and kernels hold a `Copy` struct. It must be `#[repr(C)]`, have no padding, and be made of [`Data`](trait@Data).
///
/// This also implements [`Value`](trait@Value), and bytemuck's `Pod` and `Zeroable`.
///
/// ```
/// use kernweld::prelude::*;
///
/// #[derive(Clone, Copy, Data)]
/// #[repr(C)]
/// struct Particle {
///     position: Vec3,
///     id: u32,
/// }
/// ```
pub use kernweld_macros::Data;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/tutorial.md")]
struct TutorialPage;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/operations.md")]
struct OperationsPage;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust-kernels.md")]
struct RustKernelsPage;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/shaped-arrays.md")]
struct ShapedArraysPage;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust-math.md")]
struct RustMathPage;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust-graphs.md")]
struct RustGraphsPage;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/runtime.md")]
struct RuntimePage;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/resizing.md")]
struct ResizingPage;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/checkpoints.md")]
struct CheckpointsPage;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/profiling.md")]
struct ProfilingPage;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/checking.md")]
struct CheckingPage;

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;
