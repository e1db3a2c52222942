//! Random numbers. Each is a function of the seed and its own index, so the kernel fuses into whatever reads it.

use kernweld_compiler::graph::{self, Argument, Node, NodeKind, Operand};

use super::{Expander, Wide, with_types};
use crate::Element;
use crate::prelude::*;

/// Threefry-2x32 with 20 rounds, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3". Unlike Philox, it
/// needs no 64-bit product, which some GPUs lack.
#[helper]
fn threefry(key: [u32; 2], index: u32) -> (u32, u32) {
    const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
    let keys = [key[0], key[1], key[0] ^ key[1] ^ 0x1bd1_1bda];
    let (mut a, mut b) = (index.wrapping_add(keys[0]), keys[1]);
    for injection in 1..=5 {
        for rotation in ROTATIONS[(injection - 1) % 2] {
            a = a.wrapping_add(b);
            b = b.rotate_left(rotation) ^ a;
        }
        a = a.wrapping_add(keys[injection % 3]);
        b = b.wrapping_add(keys[(injection + 1) % 3].wrapping_add(injection as u32));
    }
    (a, b)
}

#[derive(Clone, Copy, PartialEq, Value)]
enum Law {
    /// Every value of an integer type.
    Bits,
    /// Multiples of the float's precision, from 0 up to 1.
    Fraction,
    Normal,
}

/// `seed` comes second, where the expander sets it.
#[kernel]
fn draw<T: Scalar, W: Wide>(y: &mut [T], seed: u64, law: Law, digits: u32) {
    const WORD: f64 = 1.0 / (1_u64 << 32) as f64;
    const TURN: f64 = std::f64::consts::TAU * WORD;
    let (a, b) = threefry([seed as u32, (seed >> 32) as u32], thread::x() as u32);
    let value = match law {
        Law::Bits if digits > 32 => ((b as u64) << 32 | a as u64).cast::<W>(),
        Law::Bits => a.cast::<W>(),
        Law::Fraction if digits > 32 => ((a as f64 + (b >> 11 << 11) as f64 * WORD) * WORD).cast::<W>(),
        Law::Fraction => ((a >> (32 - digits) << (32 - digits)) as f32 * WORD as f32).cast::<W>(),
        // Box and Muller's transform. A GPU's `cos` is most exact about zero, and its `ln` may pass zero near 1.
        Law::Normal if digits > 32 => {
            ((-2.0 * ((a as f64 + 0.5) * WORD).ln()).sqrt() * (b as i32 as f64 * TURN).cos()).cast::<W>()
        }
        Law::Normal => {
            let square = -2.0 * ((a as f32 + 0.5) * WORD as f32).ln();
            (square.max(0.0).sqrt() * (b as i32 as f32 * TURN as f32).cos()).cast::<W>()
        }
    };
    y[thread::x()] = value.cast::<T>();
}

impl Expander<'_> {
    pub(super) fn random(&mut self, output: &Operand, seed: &graph::Formula, normal: bool) {
        let (law, digits) = match output.element {
            Element::F16 => (Law::Fraction, half::f16::MANTISSA_DIGITS),
            Element::F32 => (Law::Fraction, f32::MANTISSA_DIGITS),
            Element::F64 => (Law::Fraction, f64::MANTISSA_DIGITS),
            integer => (Law::Bits, 8 * integer.size() as u32),
        };
        let law = if normal { Law::Normal } else { law };
        let kernel = with_types!(output.element, T, W => draw::<T, W>(self.handle(output), 0_u64, law, digits));
        self.launch("draw", output.elements(), kernel);
        let first = self.first;
        self.graph.step(|graph, _| {
            let graph::Graph { nodes, params, .. } = graph.edit();
            let [Node { kind: NodeKind::Launch(launch), .. }] = &mut nodes[first..] else { return Ok(()) };
            match (seed.leaf(), &mut launch.arguments[1]) {
                (Some(leaf), Argument::Values(fields)) => fields[0].value = leaf,
                _ => launch.compute(1, 0, seed, params)?,
            }
            Ok(())
        });
    }
}
