//! Random numbers that follow from a key and a counter, so that threads share no state.

use crate::{Value, helper};

/// The step between neighbouring words, as fractions of 1.
pub(crate) const WORD: f64 = 1.0 / (1_u64 << 32) as f64;
/// The same, as angles.
pub(crate) const TURN: f64 = std::f64::consts::TAU * WORD;

/// A stream of random numbers. It is the generator of [`Graph::random`](crate::Graph::random): the first number of
/// stream `i` is that operation's element `i`. It is not fit for cryptography.
///
/// ```
/// use kernweld::math::Rng;
/// use kernweld::prelude::*;
///
/// #[kernel]
/// fn walk(ends: &mut [f32], seed: u64) {
///     let mut rng = Rng::new(seed, thread::x());
///     for _ in 0..100 {
///         ends[thread::x()] += 0.1 * rng.normal();
///     }
/// }
/// ```
#[derive(Clone, Copy, Debug, Value)]
pub struct Rng {
    key: (u32, u32),
    stream: u32,
    draws: u32,
}

#[kernweld_macros::library]
impl Rng {
    /// Each pair of a seed and a stream has numbers of its own, which repeat after 2^32 draws. Only the low 32 bits of
    /// `stream` count.
    pub fn new(seed: u64, stream: usize) -> Self {
        Rng { key: (seed as u32, (seed >> 32) as u32), stream: stream as u32, draws: 0 }
    }

    /// The generator as it is after so many more draws, at no cost. Each of the methods below is one draw.
    #[must_use]
    pub fn skipped(self, draws: u32) -> Self {
        Rng { draws: self.draws.wrapping_add(draws), ..self }
    }

    /// Any `u32`.
    pub fn bits(&mut self) -> u32 {
        self.words().0
    }

    /// An integer from 0 up to but not including `end`, or 0 if that is 0. Each has its share to within 2^-64.
    pub fn below(&mut self, end: u32) -> u32 {
        let (high, low) = self.words();
        ((high as u64 * end as u64 + ((low as u64 * end as u64) >> 32)) >> 32) as u32
    }

    /// A multiple of 2^-24, from 0 up to but not including 1.
    pub fn uniform(&mut self) -> f32 {
        fraction(self.bits(), f32::MANTISSA_DIGITS)
    }

    /// A number of the standard normal distribution. Its last bits differ between devices.
    pub fn normal(&mut self) -> f32 {
        normal(self.words())
    }

    pub(crate) fn words(&mut self) -> (u32, u32) {
        let words = threefry(self.key, (self.stream, self.draws));
        *self = self.skipped(1);
        words
    }
}

/// Threefry-2x32 with 20 rounds, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3". Unlike Philox, it
/// needs no 64-bit product, which is slow on some GPUs.
#[helper]
#[track_caller]
fn threefry(key: (u32, u32), counter: (u32, u32)) -> (u32, u32) {
    const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
    let keys = [key.0, key.1, key.0 ^ key.1 ^ 0x1bd1_1bda];
    let (mut a, mut b) = (counter.0.wrapping_add(keys[0]), counter.1.wrapping_add(keys[1]));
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

/// The leading `digits` bits of a word, as a fraction of 1.
#[helper]
#[track_caller]
pub(crate) fn fraction(word: u32, digits: u32) -> f32 {
    (word >> (32 - digits) << (32 - digits)) as f32 * WORD as f32
}

/// Box and Muller's transform. A GPU's `cos` is most exact about zero, and its `ln` may pass zero near 1.
#[helper]
#[track_caller]
pub(crate) fn normal((a, b): (u32, u32)) -> f32 {
    let square = -2.0 * ((a as f32 + 0.5) * WORD as f32).ln();
    square.max(0.0).sqrt() * (b as i32 as f32 * TURN as f32).cos()
}
