//! Counting and moving the bits of an integer of any width. Each result has the operand's type.

use super::scalar_value::ScalarValue;
use crate::ir::Unary;

/// Gives `f` the bits of `x`, zero-extended to a register, and the number of bits that were added.
fn in_register<'k>(x: ScalarValue<'k>, f: impl Fn(ScalarValue<'k>, u64) -> ScalarValue<'k>) -> ScalarValue<'k> {
    let register = x.scalar.unsigned().wide();
    f(x.bitcast(x.scalar.unsigned()).retag(register), register.width() - x.scalar.width()).convert(x.scalar)
}

pub fn count_ones(x: ScalarValue<'_>) -> ScalarValue<'_> {
    in_register(x, |bits, _| bits.unary(Unary::CountOnes))
}

pub fn leading_zeros(x: ScalarValue<'_>) -> ScalarValue<'_> {
    in_register(x, |bits, spare| bits.unary(Unary::LeadingZeros) - spare)
}

pub fn trailing_zeros(x: ScalarValue<'_>) -> ScalarValue<'_> {
    count_ones(!x & (x - 1))
}

pub fn reverse_bits(x: ScalarValue<'_>) -> ScalarValue<'_> {
    in_register(x, |bits, spare| bits.unary(Unary::ReverseBits) >> spare)
}
