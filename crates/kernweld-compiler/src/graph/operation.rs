//! Library operations. A graph holds them whole, since the best launches for one depend on the device.

use super::{Element, Formula, Product, View};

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
    /// Along the last axis. The outputs' lengths say how many.
    TopK {
        input: O,
        values: O,
        indices: O,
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
        /// Whether the last two axes of `a`, and of `b`, are taken exchanged.
        transposed: [bool; 2],
    },
    Random {
        output: O,
        seed: Formula,
        normal: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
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
    /// Whether it stores to each cell of those only once.
    pub stores_once: bool,
    /// What it computes, if a back end may have its own routine for that. Such a launch fuses with nothing.
    pub product: Option<Product<usize>>,
    /// Whether its multiply-adds are settled. An adjoint computes a value several times, and each has to round alike.
    pub is_contracted: bool,
}

macro_rules! operands {
    ($operation:expr) => {
        match $operation {
            Operation::Reduce { input, output, .. }
            | Operation::Scan { input, output, .. }
            | Operation::Histogram { input, output }
            | Operation::Transpose { input, output } => [vec![input], vec![output]],
            Operation::Sort { keys, values } => [vec![], std::iter::once(keys).chain(values).collect()],
            Operation::TopK { input, values, indices } => [vec![input], vec![values, indices]],
            Operation::Compact { input, keep, output, count } => [vec![input, keep], vec![output, count]],
            Operation::Matmul { a, b, output, .. } => [vec![a, b], vec![output]],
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
            Operation::TopK { .. } => "top_k",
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
