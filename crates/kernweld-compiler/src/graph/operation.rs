//! Library operations. A graph holds them whole, since the best launches for one depend on the device.

use super::{Element, Formula, View};

/// The most elements in one operand. Kernels can then step past its end with no index wrapping.
pub const MAX_OPERAND_ELEMENTS: u64 = 1 << 31;

#[derive(Clone, Debug, Hash)]
pub enum Operation<O = Operand> {
    /// Reduces along `axis`, or all the elements if there is none. A negative axis counts from the last.
    Reduce {
        reduction: Reduction,
        input: O,
        output: O,
        axis: Option<i128>,
    },
    Scan {
        input: O,
        output: O,
        exclusive: bool,
    },
    Sort {
        keys: O,
        values: Option<O>,
    },
    Compact {
        input: O,
        keep: O,
        output: O,
        count: O,
    },
    Histogram {
        input: O,
        output: O,
    },
    Transpose {
        input: O,
        output: O,
    },
    Matmul {
        a: O,
        b: O,
        output: O,
    },
    Random {
        output: O,
        seed: Formula,
        normal: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Min,
    Max,
    ArgMin,
    ArgMax,
}

#[derive(Clone, Debug, Hash)]
pub struct Operand {
    pub view: View,
    /// The type of its elements, which is its view's unless that holds raw bytes.
    pub element: Element,
    /// The scalars in each item, if it is to be taken as a list of vectors or structs whatever its shape.
    pub width: Option<u64>,
}

/// What a library or a front end knows of a launch, and is beyond the analysis to prove.
#[derive(Clone, Debug, Default)]
pub struct Vouched {
    /// The arguments whose every byte it stores to.
    pub overwrites: Vec<usize>,
    /// What it computes, if a back end may have its own routine for that. Such a launch fuses with nothing.
    pub product: Option<Product<usize>>,
}

/// `c = a b`, of row-major matrices. `a` is `m` by `k`, `b` is `k` by `n`, and `c` overlaps neither.
#[derive(Clone, Copy, Debug)]
pub struct Product<Storage> {
    pub element: Element,
    pub m: u32,
    pub n: u32,
    pub k: u32,
    /// Where `a`, `b` and `c` are, and so many bytes in. Each is aligned to its elements.
    pub matrices: [(Storage, u64); 3],
}

impl<Storage> Product<Storage> {
    pub fn placed<To>(self, place: impl FnMut((Storage, u64)) -> (To, u64)) -> Product<To> {
        let Product { element, m, n, k, matrices } = self;
        Product { element, m, n, k, matrices: matrices.map(place) }
    }
}

macro_rules! operands {
    ($operation:expr) => {
        match $operation {
            Operation::Reduce { input, output, .. }
            | Operation::Scan { input, output, .. }
            | Operation::Histogram { input, output }
            | Operation::Transpose { input, output } => [vec![input], vec![output]],
            Operation::Sort { keys, values } => [vec![], std::iter::once(keys).chain(values).collect()],
            Operation::Compact { input, keep, output, count } => [vec![input, keep], vec![output, count]],
            Operation::Matmul { a, b, output } => [vec![a, b], vec![output]],
            Operation::Random { output, .. } => [vec![], vec![output]],
        }
    };
}

impl<O> Operation<O> {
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
    pub fn operands(&self) -> [Vec<&O>; 2] {
        operands!(self)
    }

    pub fn operands_mut(&mut self) -> [Vec<&mut O>; 2] {
        operands!(self)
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
