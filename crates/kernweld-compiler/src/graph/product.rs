//! Matrix products: what their operands' shapes mean, and what a back end's own routine is told of one.

use super::{Element, product};

/// The most axes of a batch, once the neighbours that broadcast alike are merged.
pub const BATCH_AXES: usize = 4;

/// A batch of products of `m` by `k` and `k` by `n` matrices. A vector is a matrix of one row in `a`, and of one column
/// in `b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sides {
    pub m: u32,
    pub n: u32,
    pub k: u32,
    /// Whether `a` lies in memory as `k` by `m`, and `b` as `n` by `k`.
    pub transposed: [bool; 2],
    /// The innermost comes first.
    pub batch: [BatchAxis; BATCH_AXES],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BatchAxis {
    pub count: u32,
    /// The elements from one matrix to the next in `a` and in `b`. That is 0 in one that is broadcast.
    pub steps: [u32; 2],
}

/// Why two shapes have no product.
#[derive(Clone, Copy, Debug)]
pub enum Mismatch {
    NoAxis,
    Depths,
    Batches,
}

/// Two operands as NumPy takes them.
pub struct Factors {
    /// The shape of their product.
    pub result: Vec<u64>,
    sides: [u64; 3],
    transposed: [bool; 2],
    /// The lengths in `a` and in `b` of each axis of the batch, innermost first.
    batch: Vec<[u64; 2]>,
}

impl Factors {
    pub fn new(shapes: [&[u64]; 2], transposed: [bool; 2]) -> Result<Factors, Mismatch> {
        // The axes of its batch, its side of the result unless it is a vector, and its depth.
        let split = |which: usize| match *shapes[which] {
            [] => Err(Mismatch::NoAxis),
            [depth] => Ok((&[][..], None, depth)),
            [ref batch @ .., rows, columns] if transposed[which] == (which == 1) => Ok((batch, Some(rows), columns)),
            [ref batch @ .., rows, columns] => Ok((batch, Some(columns), rows)),
        };
        let ((of_a, m, k), (of_b, n, depth)) = (split(0)?, split(1)?);
        if k != depth {
            return Err(Mismatch::Depths);
        }
        let lengths = |axis| [of_a, of_b].map(|batch| batch.iter().rev().nth(axis).copied().unwrap_or(1));
        let batch: Vec<[u64; 2]> = (0..of_a.len().max(of_b.len())).map(lengths).collect();
        if batch.iter().any(|&[a, b]| a != b && a != 1 && b != 1) {
            return Err(Mismatch::Batches);
        }
        let result = batch.iter().rev().map(|&[a, b]| if a == 1 { b } else { a }).chain(m).chain(n).collect();
        Ok(Factors { result, sides: [m.unwrap_or(1), n.unwrap_or(1), k], transposed, batch })
    }

    pub fn elements(&self) -> u64 {
        product(&self.result)
    }

    /// `None` if the batch has too many axes. The operands and the result are within the limit on elements, and not empty.
    pub fn sides(&self) -> Option<Sides> {
        let ([mut m, n, k], mut axes) = (self.sides.map(|side| side as u32), Vec::<BatchAxis>::new());
        let mut pitches = [m * k, k * n];
        for lengths in self.batch.iter().map(|lengths| lengths.map(|len| len as u32)).filter(|&it| it != [1, 1]) {
            let steps = [0, 1].map(|which| if lengths[which] == 1 { 0 } else { pitches[which] });
            let count = lengths[0].max(lengths[1]);
            match axes.last_mut() {
                Some(inner) if inner.steps.map(|step| step * inner.count) == steps => inner.count *= count,
                _ => axes.push(BatchAxis { count, steps }),
            }
            pitches = [0, 1].map(|which| pitches[which] * lengths[which]);
        }
        let transposed = [self.transposed[0] && m > 1 && k > 1, self.transposed[1] && n > 1 || n == 1];
        // Matrices of `a` that share one of `b` are one taller matrix.
        if !transposed[0] && axes.first().is_some_and(|inner| inner.steps[1] == 0) {
            m *= axes.remove(0).count;
        }
        axes.resize(axes.len().max(BATCH_AXES), BatchAxis { count: 1, steps: [0; 2] });
        Some(Sides { m, n, k, transposed, batch: axes.try_into().ok()? })
    }
}

impl Sides {
    /// The matrices in the result.
    pub fn count(&self) -> u32 {
        self.batch.iter().map(|axis| axis.count).product()
    }

    /// How many elements into `a`, `b` and the result the matrices of one product start.
    pub fn starts(&self, number: u32) -> [u64; 3] {
        let (mut rest, mut starts) = (number, [0, 0, u64::from(number) * u64::from(self.m) * u64::from(self.n)]);
        for BatchAxis { count, steps } in self.batch {
            starts.iter_mut().zip(steps).for_each(|(start, step)| *start += u64::from(rest % count * step));
            rest /= count;
        }
        starts
    }

    /// The elements in `a`, `b` and the result.
    pub fn elements(&self) -> [u64; 3] {
        let (Sides { m, n, k, .. }, last) = (*self, self.starts(self.count() - 1));
        let sizes = [m * k, k * n, m * n];
        [0, 1, 2].map(|which| last[which] + u64::from(sizes[which]))
    }
}

/// `c = a b`, of row-major matrices. None is empty, and `c` overlaps neither of the others.
#[derive(Clone, Copy, Debug)]
pub struct Product<Storage> {
    pub sides: Sides,
    /// `a`, `b` and `c`.
    pub matrices: [Matrices<Storage>; 3],
}

/// Where one operand of a [`Product`] is. Each place is a storage, and so many bytes into it.
#[derive(Clone, Copy, Debug)]
pub struct Matrices<Storage> {
    pub element: Element,
    /// It is aligned to the elements.
    pub place: (Storage, u64),
    /// For a view that moves, the place of a `u32`. That is 0 if the view is empty, and otherwise 1 more than the number
    /// of elements by which it has moved. Only the host's products have any.
    pub motion: Option<(Storage, u64)>,
}

impl<Storage> Product<Storage> {
    /// `None` if `place` gives that for any of its places.
    pub fn placed<To>(self, mut place: impl FnMut((Storage, u64)) -> Option<(To, u64)>) -> Option<Product<To>> {
        let [a, b, c] = self.matrices.map(|Matrices { element, place: own, motion }| {
            let motion = if let Some(word) = motion { Some(place(word)?) } else { None };
            Some(Matrices { element, place: place(own)?, motion })
        });
        Some(Product { sides: self.sides, matrices: [a?, b?, c?] })
    }
}
