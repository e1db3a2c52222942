extern crate library;

use kernweld::{kernel, thread};
use library::noise::{noise as random, seed};

#[kernel] pub fn jitter(spans: &[library::Span], y: &mut [f32]) {
    y[thread::x()] = spans[0].length() * random::<f32>(1) + library::noise::noise::<f32>(2);
}

pub fn step(graph: &mut kernweld::Graph, x: kernweld::BufferRef<f32>, gain: f32) {
    graph.map(x, x, kernweld::expr!(|v| gain * v.sqrt() + 1.0));
}

#[kernel] pub fn seeded(y: &mut u32) { *y = seed(); } //~ seed() | `seed`, which is not a helper
