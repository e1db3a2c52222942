//! The types of buffer elements, and how results are compared.

use std::fmt::Debug;

use half::{bf16, f16};

pub trait Value: bytemuck::Pod + Debug + PartialEq + Send + Sync {
    /// In graph files and in WGSL.
    const NAME: &str;

    fn wide(self) -> f64;

    /// The same bits, but for a NaN's payload. A device that is not `strict` may lose the sign of a zero.
    fn matches(self, other: Self, strict: bool) -> bool {
        (self == other && !strict)
            || bytemuck::bytes_of(&self) == bytemuck::bytes_of(&other)
            || (self.wide().is_nan() && other.wide().is_nan())
    }

    /// A WGSL expression that has exactly these bits.
    fn literal(self) -> String {
        let mut bits = 0_u64;
        bytemuck::bytes_of_mut(&mut bits)[..size_of::<Self>()].copy_from_slice(bytemuck::bytes_of(&self));
        format!(
            "bitcast<{}>(u{}({bits}{}))",
            Self::NAME,
            8 * size_of::<Self>(),
            if size_of::<Self>() == 8 { "lu" } else { "" }
        )
    }
}

macro_rules! values {
    ($($ty:ident),*) => {$(
        impl Value for $ty {
            const NAME: &str = stringify!($ty);

            fn wide(self) -> f64 {
                self as f64
            }
        }
    )*};
}

values!(i8, u8, i16, u16, i32, u32, i64, u64, f32, f64);

impl Value for f16 {
    const NAME: &str = "f16";

    fn wide(self) -> f64 {
        self.to_f64()
    }
}

impl Value for bf16 {
    const NAME: &str = "bf16";

    fn wide(self) -> f64 {
        self.to_f64()
    }
}

/// The tolerance is relative above 1 and absolute below it.
pub fn is_close(got: f64, expected: f64, tolerance: f64) -> bool {
    if expected.is_finite() {
        (got - expected).abs() <= tolerance * expected.abs().max(1.0)
    } else {
        got.matches(expected, true)
    }
}

/// Says where two lists differ. `place` describes an index.
pub fn compare<G: Value, E: Value>(
    got: &[G],
    expected: &[E],
    agree: impl Fn(G, E) -> bool,
    place: impl Fn(usize) -> String,
) -> Result<(), String> {
    if got.len() != expected.len() {
        return Err(format!("{}: {} values, and {} are expected", place(0), got.len(), expected.len()));
    }
    let wrong: Vec<usize> = (0..got.len()).filter(|&at| !agree(got[at], expected[at])).collect();
    // Spread out, so that one fault does not hide the others.
    let shown = wrong.iter().step_by(wrong.len().div_ceil(12).max(1));
    let lines: String =
        shown.map(|&at| format!("\n  {} is {:?}, not {:?}", place(at), got[at], expected[at])).collect();
    if wrong.is_empty() { Ok(()) } else { Err(format!("{} of {} values are wrong:{lines}", wrong.len(), got.len())) }
}

/// Arbitrary words, the same each time.
pub fn words(count: usize) -> Vec<u32> {
    let mut random = fastrand::Rng::with_seed(count as u64);
    (0..count).map(|_| random.u32(..)).collect()
}

/// Small whole numbers, whose sums and products are exact in any order.
pub fn whole_floats(count: usize) -> Vec<f32> {
    words(count).into_iter().map(|word| (word % 17) as f32 - 8.0).collect()
}

pub fn tabulate<T>(count: usize, value: impl FnMut(usize) -> T) -> Vec<T> {
    (0..count).map(value).collect()
}
