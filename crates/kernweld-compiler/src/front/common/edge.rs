//! The edge rules of a shaped array, which take a coordinate outside an axis to one within it.
//!
//! Each is right for every `i32`. Where the analysis can tell that a coordinate is near the axis, as in a stencil, what
//! is left after simplifying is what one writes by hand: `(x + w) % w`, or `min(abs(x), 2 * w - 2 - abs(x))`.

use super::scalar::Scalar;
use super::scalar_value::ScalarValue;
use crate::ir::Unary;

/// Each is shown for the axis `a b c`.
#[derive(Clone, Copy)]
pub enum Edge {
    /// `a a | a b c | c c`
    Clamp,
    /// `b c | a b c | a b`
    Wrap,
    /// `b a | a b c | c b`
    Mirror,
    /// `c b | a b c | b a`
    Reflect,
}

impl Edge {
    /// The coordinate and the extent are `i32`s. If the extent is 0, the result is outside the axis, as any is.
    pub fn apply<'k>(self, coordinate: ScalarValue<'k>, extent: ScalarValue<'k>) -> ScalarValue<'k> {
        let unsigned = |lane: ScalarValue<'k>| lane.convert(Scalar::U32);
        // Within each period, the result rises from 0 and then falls, as `turn - phase`.
        let fold = |distance: ScalarValue<'k>, period: ScalarValue<'k>, turn: ScalarValue<'k>| {
            let phase = unsigned(distance).remainder(period);
            phase.min(turn - phase)
        };
        let twice = unsigned(extent) * 2;
        let inside = match self {
            Edge::Clamp => coordinate.clamp(0, extent - 1),
            Edge::Wrap => {
                let near = coordinate.lt(-extent).select(coordinate.remainder(extent), coordinate);
                unsigned(near + extent).remainder(unsigned(extent))
            }
            Edge::Mirror => fold(coordinate.max(-extent.like(1) - coordinate), twice, twice - 1),
            Edge::Reflect => fold(coordinate.unary(Unary::Abs), twice - 2, twice - 2),
        };
        inside.convert(Scalar::I32)
    }
}
