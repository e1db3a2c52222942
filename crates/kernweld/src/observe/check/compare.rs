//! How far one buffer is from another.

use half::{bf16, f16};
use kernweld_compiler::graph::Layout;

use crate::{Element, Number};

pub(super) struct Distance {
    /// The norm of the difference over that of what was expected, for floats that are finite in both.
    pub relative: Option<f64>,
    /// The norm of the difference in the numbers of each type. It is infinite if a NaN or an infinity differs.
    errors: Vec<f64>,
    /// The types whose numbers are too far apart.
    pub parts: Vec<Part>,
}

pub(super) struct Part {
    /// Among the `errors`.
    number: usize,
    /// The first place that shows it, and what that should be and is.
    first: (Position, [Number; 2]),
}

impl Distance {
    fn of_one_type(relative: Option<f64>, error: f64, first: Option<(Position, [Number; 2])>) -> Distance {
        Distance {
            relative,
            errors: vec![error],
            parts: first.into_iter().map(|first| Part { number: 0, first }).collect(),
        }
    }

    pub fn first(&self) -> Option<(Position, [Number; 2])> {
        self.parts.first().map(|part| part.first.clone())
    }

    /// Drops the parts that are at most `margin` times as far off as in `rounding`.
    pub fn excuse(&mut self, rounding: &Distance, margin: f64) {
        let explains = |part: &Part| {
            let noise = rounding.errors[part.number];
            noise.is_finite() && self.errors[part.number] <= margin * noise
        };
        self.parts = std::mem::take(&mut self.parts).into_iter().filter(|part| !explains(part)).collect();
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Position {
    pub element: u64,
    /// In a buffer of structs, the way from that struct to the number, as in `.velocity[1]`.
    pub member: Option<String>,
}

/// The numbers of each type count as one buffer, and padding does not count.
pub(super) fn distance_of_structs(item: &Layout, expected: &[u8], found: &[u8], tolerance: f64) -> Distance {
    let scalars = item.scalars();
    let (mut relative, mut errors, mut firsts, mut seen) = (None, Vec::new(), Vec::new(), Vec::new());
    for &(_, element) in &scalars {
        if seen.contains(&element) {
            continue;
        }
        seen.push(element);
        let offsets: Vec<u32> = scalars.iter().filter(|scalar| scalar.1 == element).map(|scalar| scalar.0).collect();
        let gather = |bytes: &[u8]| -> Vec<u8> {
            let structs = bytes.chunks_exact(item.min_size() as usize);
            let cells =
                structs.flat_map(|one| offsets.iter().map(|&at| &one[at as usize..][..element.size() as usize]));
            cells.flatten().copied().collect()
        };
        let apart = distance(element, &gather(expected), &gather(found), tolerance);
        relative = apart.relative.into_iter().chain(relative).reduce(f64::max);
        let count = offsets.len() as u64;
        firsts.extend(
            apart
                .first()
                .map(|(at, values)| (at.element / count, offsets[(at.element % count) as usize], values, errors.len())),
        );
        errors.extend(apart.errors);
    }
    firsts.sort_by_key(|&(element, offset, ..)| (element, offset));
    let part = |(element, offset, values, number)| Part {
        number,
        first: (Position { element, member: Some(item.path(offset)) }, values),
    };
    Distance { relative, errors, parts: firsts.into_iter().map(part).collect() }
}

fn number(element: Element, bytes: &[u8]) -> Number {
    let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
    match element {
        Element::F16 => f16::from_bits(bits as u16).into(),
        Element::BF16 => bf16::from_bits(bits as u16).into(),
        Element::F32 => f32::from_bits(bits as u32).into(),
        Element::F64 => f64::from_bits(bits).into(),
        Element::I8 => (bits as i8).into(),
        Element::I16 => i32::from(bits as i16).into(),
        Element::I32 => (bits as i32).into(),
        Element::I64 => (bits as i64).into(),
        _ => bits.into(),
    }
}

pub(super) fn distance(element: Element, expected: &[u8], found: &[u8], tolerance: f64) -> Distance {
    let size = element.size() as usize;
    let pairs = || {
        (0..)
            .map(|element| Position { element, member: None })
            .zip(expected.chunks(size).zip(found.chunks(size)).map(|(a, b)| [a, b].map(|bytes| number(element, bytes))))
    };
    if !element.is_float() {
        let wrong = || pairs().filter(|(_, [expected, found])| expected != found);
        let squares = wrong().map(|(_, [expected, found])| (expected.to_f64() - found.to_f64()).powi(2).max(1.0));
        return Distance::of_one_type(None, squares.sum::<f64>().sqrt(), wrong().next());
    }
    let floats = |pair: &[Number; 2]| pair.map(Number::to_f64);
    let finite = || pairs().map(|(_, pair)| floats(&pair)).filter(|pair| pair.iter().all(|value| value.is_finite()));
    // Scaled, so that no square overflows.
    let scale = finite().flatten().map(f64::abs).fold(f64::MIN_POSITIVE, f64::max);
    let norm =
        |of: fn([f64; 2]) -> f64| finite().map(|pair| of(pair.map(|value| value / scale)).powi(2)).sum::<f64>().sqrt();
    let (error, whole) = (norm(|[expected, found]| expected - found), norm(|[expected, _]| expected));
    let typical = scale * whole / (finite().count().max(1) as f64).sqrt();

    let first_past = |allowed: &dyn Fn(f64) -> f64| {
        pairs().find(|(_, pair)| match floats(pair) {
            [expected, found] if expected.is_finite() && found.is_finite() => {
                (expected - found).abs() > allowed(expected)
            }
            [expected, found] => expected != found && !(expected.is_nan() && found.is_nan()),
        })
    };
    let special = first_past(&|_| f64::INFINITY);
    let absolute = if special.is_some() { f64::INFINITY } else { scale * error };
    let first = if error > tolerance * whole {
        first_past(&|expected| tolerance * expected.abs().max(typical)).or_else(|| first_past(&|_| tolerance * typical))
    } else {
        special
    };
    let relative = Some(error / whole).filter(|ratio| ratio.is_finite()).or((error == 0.0).then_some(0.0));
    Distance::of_one_type(relative, absolute, first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_element_that_matters_is_named() {
        let first = |expected: &[f32], found: &[f32]| {
            distance(Element::F32, bytemuck::cast_slice(expected), bytemuck::cast_slice(found), 1e-4)
                .first()
                .map(|found| found.0.element)
        };
        assert_eq!(first(&[1e-9, 1.0, 1.0], &[2e-9, 1.0, 1.00001]), None);
        assert_eq!(first(&[1e-9, 1.0, 1.0], &[2e-9, 1.0, 1.1]), Some(2));
        assert_eq!(first(&[0.0, 0.0], &[-0.0, 1e-30]), Some(1));
        assert_eq!(first(&[f32::NAN, f32::INFINITY, 3e38], &[-f32::NAN, f32::INFINITY, 3e38]), None);
        assert_eq!(first(&[1.0, f32::NAN], &[1.0, 0.0]), Some(1));
        assert_eq!(first(&[f32::INFINITY], &[f32::NEG_INFINITY]), Some(0));
        assert_eq!(first(&[], &[]), None);
    }
}
