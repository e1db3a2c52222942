//! Vector geometry. Sums run from the first lane to the last.

use super::scalar_value::ScalarValue;
use crate::ir::Unary;

pub fn dot<'k>(a: &[ScalarValue<'k>], b: &[ScalarValue<'k>]) -> ScalarValue<'k> {
    (1..a.len()).fold(a[0] * b[0], |sum, i| sum + a[i] * b[i])
}

pub fn length<'k>(vector: &[ScalarValue<'k>]) -> ScalarValue<'k> {
    if let [scalar] = vector { scalar.unary(Unary::Abs) } else { dot(vector, vector).unary(Unary::Sqrt) }
}

pub fn distance<'k>(a: &[ScalarValue<'k>], b: &[ScalarValue<'k>]) -> ScalarValue<'k> {
    length(&a.iter().zip(b).map(|(&a, &b)| a - b).collect::<Vec<_>>())
}

pub fn normalize<'k>(vector: &[ScalarValue<'k>]) -> Vec<ScalarValue<'k>> {
    let length = length(vector);
    vector.iter().map(|&lane| lane / length).collect()
}

pub fn cross<'k>(a: &[ScalarValue<'k>], b: &[ScalarValue<'k>]) -> Vec<ScalarValue<'k>> {
    (0..3).map(|i| a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3]).collect()
}
