//! Vector geometry. Sums run from the first lane to the last.

use super::lane::Lane;
use crate::ir::Unary;

pub fn dot<'k>(a: &[Lane<'k>], b: &[Lane<'k>]) -> Lane<'k> {
    (1..a.len()).fold(a[0] * b[0], |sum, i| sum + a[i] * b[i])
}

pub fn length<'k>(vector: &[Lane<'k>]) -> Lane<'k> {
    if let [scalar] = vector { scalar.unary(Unary::Abs) } else { dot(vector, vector).unary(Unary::Sqrt) }
}

pub fn distance<'k>(a: &[Lane<'k>], b: &[Lane<'k>]) -> Lane<'k> {
    length(&a.iter().zip(b).map(|(&a, &b)| a - b).collect::<Vec<_>>())
}

pub fn normalize<'k>(vector: &[Lane<'k>]) -> Vec<Lane<'k>> {
    let length = length(vector);
    vector.iter().map(|&lane| lane / length).collect()
}

pub fn cross<'k>(a: &[Lane<'k>], b: &[Lane<'k>]) -> Vec<Lane<'k>> {
    (0..3).map(|i| a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3]).collect()
}
