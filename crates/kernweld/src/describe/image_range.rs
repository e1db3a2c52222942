//! Which of a buffer's values are black and white.

use std::ops::RangeInclusive;

/// The values of a buffer that are black and white in an image. With none, they are 0 and 1, or 255 for `u8`.
///
/// It changes nothing that a graph computes. It is for whoever reads and writes images, as the `kernweld` command does.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum ImageRange {
    /// Two finite values that differ. Black may be the greater.
    Fixed {
        /// The value that is black.
        black: f64,
        /// The value that is white.
        white: f64,
    },
    /// The least and the greatest finite value, each time that an image is written.
    Auto,
}

// A graph refuses a range with a NaN in it.
impl Eq for ImageRange {}

impl From<RangeInclusive<f64>> for ImageRange {
    fn from(range: RangeInclusive<f64>) -> ImageRange {
        ImageRange::Fixed { black: *range.start(), white: *range.end() }
    }
}

impl ImageRange {
    /// What is wrong with it, as the range of this buffer.
    pub(crate) fn fault(self, buffer: &str) -> Option<String> {
        let ImageRange::Fixed { black, white } = self else { return None };
        (black == white || !(white - black).is_finite())
            .then(|| format!("the range of `{buffer}` needs two finite ends that differ, not {black} and {white}"))
    }
}
