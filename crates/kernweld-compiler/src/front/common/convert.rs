//! Conversions between scalar types, by value and by bits.

use super::scalar::Scalar;
use super::scalar_value::ScalarValue;
use crate::ir::{Compare, Op};

const LARGEST_F16: u64 = 65504;

impl<'k> ScalarValue<'k> {
    /// WGSL's `T(x)`.
    pub fn convert(self, to: Scalar) -> Self {
        let known = |scalar, bits| ScalarValue::known(self.code, scalar, bits);
        match self.scalar {
            from if from == to => self,
            from if to == Scalar::Bool => self.compare(Compare::Ne, known(from, 0)),
            Scalar::Bool => self.select(known(to, 0).like(1), 0),
            from if from.is_float() && !to.is_float() => self.truncate(to),
            _ => self.in_register_of(to).narrowed(),
        }
    }

    /// Rust's `as`.
    pub fn cast(self, to: Scalar) -> Self {
        if !self.scalar.is_float() || to.is_float() {
            return self.convert(to);
        }
        let integer = self.in_register_of(to.wide());
        if to == to.wide() {
            return integer;
        }
        let (lowest, highest) = ScalarValue::known(self.code, to, 0).limits();
        integer.clamp(lowest.retag(to.wide()), highest.retag(to.wide())).retag(to)
    }

    /// The least and the greatest of this integer's type.
    pub fn limits(self) -> (Self, Self) {
        let highest = self.like(u64::MAX >> (64 - self.scalar.width() + u64::from(self.scalar.is_signed())));
        (!highest, highest)
    }

    fn in_register_of(self, to: Scalar) -> Self {
        let (source, target) = (self.scalar.register(), to.register());
        if source == target {
            self.retag(to)
        } else if source.is_integer() && target.is_integer() && source.size() == target.size() {
            ScalarValue::apply(to, [self], |[a]| Op::Bitcast(a))
        } else {
            ScalarValue::apply(to, [self], |[a]| Op::Convert(a))
        }
    }

    /// Float to integer. WGSL saturates at the last value that both types hold, and the IR at the integer's own end.
    fn truncate(self, to: Scalar) -> Self {
        let magnitude_bits = to.width() - u64::from(to.is_signed());
        let end = u64::MAX >> (64 - magnitude_bits);
        let float_end = if self.scalar == Scalar::F16 { LARGEST_F16 } else { u64::MAX };
        let highest = (end & u64::MAX << magnitude_bits.saturating_sub(self.scalar.precision())).min(float_end);

        let mut integer = self.in_register_of(to.wide());
        if highest < end || to != to.wide() {
            integer = integer.min(highest);
        }
        if to == Scalar::I16 || to.is_signed() && self.scalar == Scalar::F16 {
            integer = integer.max(-integer.like((end + 1).min(float_end)));
        }
        integer.retag(to)
    }

    /// The same bits in another type of the same width.
    pub fn bitcast(self, to: Scalar) -> Self {
        match (self.scalar, to) {
            (from, _) if from == to => self,
            (from, _) if let Some([pack, _]) = from.element().packing() => {
                ScalarValue::apply(Scalar::U16, [self], |[a]| Op::Unary(pack, a)).convert(to)
            }
            _ if let Some([_, unpack]) = to.element().packing() => {
                ScalarValue::apply(to, [self.convert(Scalar::U16)], |[a]| Op::Unary(unpack, a))
            }
            _ if to.width() < 32 => self.convert(to),
            _ => ScalarValue::apply(to, [self], |[a]| Op::Bitcast(a)),
        }
    }
}

/// WGSL's `bitcast`, which may join or split lanes. The first lane has the lowest bits.
pub fn bitcast<'k>(lanes: &[ScalarValue<'k>], to: Scalar) -> Vec<ScalarValue<'k>> {
    let from = lanes[0].scalar;
    if from.width() == to.width() {
        return lanes.iter().map(|lane| lane.bitcast(to)).collect();
    }
    let words: Vec<_> = lanes.iter().map(|lane| lane.bitcast(from.unsigned())).collect();
    let regrouped: Vec<_> = if from.width() < to.width() {
        let widened: Vec<_> = words.iter().map(|word| word.convert(to.unsigned())).collect();
        widened.chunks((to.width() / from.width()) as usize).map(|fields| join(fields, from.width())).collect()
    } else {
        let fields = |word: ScalarValue<'k>| (0..from.width() / to.width()).map(move |n| word >> (n * to.width()));
        words.into_iter().flat_map(fields).map(|field| field.convert(to.unsigned())).collect()
    };
    regrouped.into_iter().map(|word| word.bitcast(to)).collect()
}

/// Puts fields of `width` bits side by side.
pub fn join<'k>(fields: &[ScalarValue<'k>], width: u64) -> ScalarValue<'k> {
    fields[1..].iter().zip(1_u64..).fold(fields[0], |word, (&field, n)| word | field << (n * width))
}
