//! Textures and samplers, for graphs and for Rust kernels. The manual's `docs/textures.md` has the rules.
//!
//! ```
//! use kernweld::Role;
//! use kernweld::prelude::*;
//! use kernweld::texture::{Address, Filter, Sampler, Texture, TextureFormat};
//!
//! #[kernel]
//! fn stretch(src: &Texture<f32, 2>, sampler: Sampler, dst: &mut Texture<f32, 2>) {
//!     let ([y, x], [h, w]) = (thread::index(), dst.shape());
//!     let uv = Vec2::new((x as f32 + 0.5) / w as f32, (y as f32 + 0.5) / h as f32);
//!     dst.store([y, x], src.sample(sampler, uv));
//! }
//!
//! let mut graph = Graph::new("stretch");
//! let narrow = graph.texture("narrow", Role::Input, TextureFormat::R8Unorm, [1, 2]);
//! let wide = graph.texture("wide", Role::Output, TextureFormat::R8Unorm, [1, 4]);
//! graph.launch_over(wide, stretch(narrow, Sampler::new(Filter::Linear, Address::ClampToEdge), wide));
//!
//! let mut program = Device::open("reference")?.compile(&graph)?;
//! program.write(narrow, &[0_u8, 200])?;
//! program.run()?;
//! assert_eq!(program.read::<u8>(wide)?, [0, 50, 150, 200]);
//! # Ok::<(), kernweld::Error>(())
//! ```

pub use kernweld_compiler::graph::TextureFormat;

pub use crate::describe::builder::{Mips, TextureRef};
pub use crate::describe::graph::TextureInfo;
pub use crate::describe::lang::texture::{Address, Compare, Filter, Position, Sampler, Texture};
