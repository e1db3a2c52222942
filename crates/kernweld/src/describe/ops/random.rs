//! Random numbers, from a counter-based generator. Each is a function of the seed and its own index, so the kernel can
//! be inlined into whatever reads it:
//!
//! ```text
//! random y, with seed    =>    y[i] = generator(seed, i)
//! ```

use kernweld_compiler::graph::{self, Argument, Array, Node, NodeKind};

use super::{Expander, Wide, with_types};
use crate::Element;
use crate::describe::lang::math::random::{self, Rng, TURN, WORD};
use crate::prelude::*;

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
    let (a, b) = Rng::new(seed, thread::x()).words();
    let value = match law {
        Law::Bits if digits > 32 => ((b as u64) << 32 | a as u64).cast::<W>(),
        Law::Bits => a.cast::<W>(),
        Law::Fraction if digits > 32 => ((a as f64 + (b >> 11 << 11) as f64 * WORD) * WORD).cast::<W>(),
        Law::Fraction => random::fraction(a, digits).cast::<W>(),
        Law::Normal if digits > 32 => {
            ((-2.0 * ((a as f64 + 0.5) * WORD).ln()).sqrt() * (b as i32 as f64 * TURN).cos()).cast::<W>()
        }
        Law::Normal => random::normal((a, b)).cast::<W>(),
    };
    y[thread::x()] = value.cast::<T>();
}

impl Expander<'_> {
    pub(super) fn random(&mut self, output: &Array, seed: &graph::Formula, normal: bool) {
        let (law, digits) = match output.element {
            Element::F16 => (Law::Fraction, half::f16::MANTISSA_DIGITS),
            Element::BF16 => (Law::Fraction, half::bf16::MANTISSA_DIGITS),
            Element::F32 => (Law::Fraction, f32::MANTISSA_DIGITS),
            Element::F64 => (Law::Fraction, f64::MANTISSA_DIGITS),
            integer => (Law::Bits, 8 * integer.size() as u32),
        };
        let law = if normal { Law::Normal } else { law };
        let kernel = with_types!(output.element, T, W => draw::<T, W>(self.handle(output), 0_u64, law, digits));
        self.launch("draw", output.elements(), kernel);
        if let [Node { kind: NodeKind::Launch(launch), .. }] = &mut self.graph.edit().nodes[self.first..]
            && let Argument::Values(fields) = &mut launch.arguments[1]
        {
            fields[0].value = seed.clone();
        }
    }
}
