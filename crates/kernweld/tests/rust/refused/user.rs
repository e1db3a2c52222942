extern crate library;

use kernweld::{kernel, thread};
use library::noise::{noise as random, seed};

#[kernel] pub fn jitter(spans: &[library::Span], y: &mut [f32]) {
    y[thread::x()] = spans[0].length() * random::<f32>(1) + library::noise::noise::<f32>(2);
}

#[derive(Clone, Copy, kernweld::Value)] pub struct Disc(pub f32);
#[kernweld::helper] impl library::Size for Disc { fn size(self) -> f32 { self.0 } }
#[kernel] pub fn sized<S: library::Size>(y: &mut f32, s: S) { *y = s.doubled(); }

// `kernweld::math` is not in the prelude, where it would clash with a program's own names.
mod own {
    #[derive(Clone, Copy, kernweld::Value)] pub struct Mat3(pub f32);
    #[kernweld::helper] impl Mat3 { pub fn from_scale(scale: f32) -> Self { Mat3(scale) } pub fn one() -> Mat3 { Mat3(1.0) } }
    #[kernweld::helper] impl library::Size for Mat3 { fn size(self) -> f32 { self.0 } }
    #[kernweld::helper] impl Default for Mat3 { fn default() -> Self { Mat3(0.0) } }
    #[kernweld::helper] pub fn lerp(a: f32) -> f32 { a }
}
pub mod globs {
    use {super::own::*, kernweld::prelude::*, library::Size};
    #[kernel] pub fn both(y: &mut f32) { *y = lerp(Mat3::from_scale(2.0).doubled() + Mat3::one().size()); }
}

pub fn step(graph: &mut kernweld::Graph, x: kernweld::BufferRef<f32>, gain: f32) {
    graph.map(x, x, kernweld::expr!(|v| gain * v.sqrt() + 1.0));
}

#[kernel] pub fn seeded(y: &mut u32) { *y = seed(); } //~ seed() | `seed`, which is not a helper
