//! Library operations. A graph holds them whole, since the best launches for one depend on the device.

use super::{Buffer, Element, Formula, Slice, product};

/// The most elements in one operand. Kernels can then step past its end with no index wrapping.
pub const MAX_OPERAND_ELEMENTS: u64 = 1 << 31;

#[derive(Clone, Debug)]
pub enum Operation {
    /// With no `axis`, of all the elements. A negative one counts from the last.
    Reduce {
        reduction: Reduction,
        input: Operand,
        output: Operand,
        axis: Option<i128>,
    },
    Scan {
        input: Operand,
        output: Operand,
        exclusive: bool,
    },
    Sort {
        keys: Operand,
        values: Option<Operand>,
    },
    Compact {
        input: Operand,
        keep: Operand,
        output: Operand,
        count: Operand,
    },
    Histogram {
        input: Operand,
        output: Operand,
    },
    Transpose {
        input: Operand,
        output: Operand,
    },
    Matmul {
        a: Operand,
        b: Operand,
        output: Operand,
    },
    Random {
        output: Operand,
        /// It has a counter, unless it is only a leaf.
        seed: Formula,
        normal: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Min,
    Max,
    ArgMin,
    ArgMax,
}

/// A slice, as an array.
#[derive(Clone, Debug)]
pub struct Operand {
    pub slice: Slice,
    /// Its buffer's, unless that holds raw bytes.
    pub element: Element,
    pub shape: Vec<u64>,
}

/// What a library or a front end knows of a launch, and is beyond the analysis to prove.
#[derive(Clone, Debug, Default)]
pub struct Vouched {
    /// The arguments whose every byte it stores to.
    pub overwrites: Vec<usize>,
    /// What it computes, if a back end may have its own routine for that. Such a launch fuses with nothing.
    pub product: Option<Product<usize>>,
    /// The arguments that are meant to see their buffer as another type.
    pub reinterprets: Vec<usize>,
}

/// `c = a b`, of row-major matrices. `a` is `m` by `k`, `b` is `k` by `n`, and `c` overlaps neither.
#[derive(Clone, Copy, Debug)]
pub struct Product<Place> {
    pub element: Element,
    pub m: u32,
    pub n: u32,
    pub k: u32,
    /// Where `a`, `b` and `c` are, and so many bytes in. Each is aligned to its elements.
    pub matrices: [(Place, u64); 3],
}

impl<Place> Product<Place> {
    pub fn placed<To>(self, place: impl FnMut((Place, u64)) -> (To, u64)) -> Product<To> {
        let Product { element, m, n, k, matrices } = self;
        Product { element, m, n, k, matrices: matrices.map(place) }
    }
}

impl Operation {
    /// As a graph file spells it.
    pub fn name(&self) -> &'static str {
        match self {
            Operation::Reduce { reduction, .. } => reduction.name(),
            Operation::Scan { .. } => "scan",
            Operation::Sort { .. } => "sort",
            Operation::Compact { .. } => "compact",
            Operation::Histogram { .. } => "histogram",
            Operation::Transpose { .. } => "transpose",
            Operation::Matmul { .. } => "matmul",
            Operation::Random { .. } => "random",
        }
    }

    /// Those that it only reads, and those that it stores to.
    pub fn operands(&self) -> [Vec<&Operand>; 2] {
        match self {
            Operation::Reduce { input, output, .. }
            | Operation::Scan { input, output, .. }
            | Operation::Histogram { input, output }
            | Operation::Transpose { input, output } => [vec![input], vec![output]],
            Operation::Sort { keys, values } => [vec![], std::iter::once(keys).chain(values).collect()],
            Operation::Compact { input, keep, output, count } => [vec![input, keep], vec![output, count]],
            Operation::Matmul { a, b, output } => [vec![a, b], vec![output]],
            Operation::Random { output, .. } => [vec![], vec![output]],
        }
    }
}

impl Reduction {
    pub fn name(self) -> &'static str {
        match self {
            Reduction::Sum => "sum",
            Reduction::Min => "min",
            Reduction::Max => "max",
            Reduction::ArgMin => "argmin",
            Reduction::ArgMax => "argmax",
        }
    }

    pub fn gives_positions(self) -> bool {
        matches!(self, Reduction::ArgMin | Reduction::ArgMax)
    }
}

impl Operand {
    /// A range keeps as many of its buffer's last dimensions as it has whole.
    pub fn new(slice: Slice, element: Element, buffer: &Buffer) -> Operand {
        let [start, len] = [slice.start, slice.len].map(|bytes| bytes / element.size());
        let is_whole = |block: u64| block > 0 && start.is_multiple_of(block) && len.is_multiple_of(block);
        let mut tails = (1..buffer.shape.len()).map(|from| &buffer.shape[from..]);
        let shape = match tails.find(|tail| is_whole(product(tail))) {
            _ if element != buffer.element => vec![len],
            _ if slice.len == buffer.bytes() => buffer.shape.clone(),
            Some(tail) => [&[len / product(tail)], tail].concat(),
            None => vec![len],
        };
        Operand { slice, element, shape }
    }

    pub fn elements(&self) -> u64 {
        self.slice.len / self.element.size()
    }

    /// How many elements come before an axis, along it, and after it.
    pub fn around(&self, axis: Option<i128>) -> Option<[u64; 3]> {
        let Some(axis) = axis else { return Some([1, self.elements(), 1]) };
        let axis = usize::try_from(if axis < 0 { axis + self.shape.len() as i128 } else { axis }).ok()?;
        let along = *self.shape.get(axis)?;
        Some([product(&self.shape[..axis]), along, product(&self.shape[axis + 1..])])
    }

    /// Its rows and columns. One of a stack of matrices is a matrix.
    pub fn matrix(&self) -> Option<[u64; 2]> {
        let (stack, sides) = self.shape.split_last_chunk()?;
        (product(stack) == 1).then_some(*sides)
    }

    /// The elements in each of `count` items, if its first dimensions count that many.
    pub fn item_width(&self, count: u64) -> Option<u64> {
        let mut splits = (0..=self.shape.len()).rev().map(|at| self.shape.split_at(at));
        splits
            .find(|(items, _)| !items.is_empty() && product(items) == count || self.elements() == count)
            .map(|(_, item)| product(item))
    }
}
