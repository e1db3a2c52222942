//! The operations, as methods of the builder.

use kernweld_compiler::diagnostic::{Result, Span};
use kernweld_compiler::graph::{NodeKind, Operand, Operation, Reduction};

use crate::{BufferRef, Count, Data, Float, Graph, NodeRef, Scalar};

macro_rules! reductions {
    ($($(#[$doc:meta])* $whole:ident, $along:ident: $reduction:ident -> $result:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $whole<T: Scalar>(&mut self, input: BufferRef<T>, output: BufferRef<$result>) -> NodeRef<'_> {
            self.reduce(Reduction::$reduction, input, None, output)
        }

        #[doc = concat!("[`Graph::", stringify!($whole), "`] along one axis of `input`'s shape. `output` has an element for each line.")]
        #[track_caller]
        pub fn $along<T: Scalar>(&mut self, input: BufferRef<T>, axis: usize, output: BufferRef<$result>) -> NodeRef<'_> {
            self.reduce(Reduction::$reduction, input, Some(axis), output)
        }
    )*};
}

/// Library operations. The manual's `docs/operations.md` has their rules.
impl Graph {
    reductions! {
        /// Stores the sum of `input` in the one element of `output`. Floats are added as a tree, and integers wrap.
        sum, sum_axis: Sum -> T;
        /// Stores the least of `input` in the one element of `output`, or NaN if there is one.
        min, min_axis: Min -> T;
        /// Stores the greatest of `input` in the one element of `output`, or NaN if there is one.
        max, max_axis: Max -> T;
        /// Stores the position of the first NaN, or else of the first of the least.
        argmin, argmin_axis: ArgMin -> u32;
        /// Stores the position of the first NaN, or else of the first of the greatest.
        argmax, argmax_axis: ArgMax -> u32;
    }

    /// Running sums: `output[i]` is the sum of `input[..=i]`.
    #[track_caller]
    pub fn scan<T: Scalar>(&mut self, input: BufferRef<T>, output: BufferRef<T>) -> NodeRef<'_> {
        self.operation(|of| {
            Ok(Operation::Scan { input: of.array(input)?, output: of.array(output)?, exclusive: false })
        })
    }

    /// Running sums: `output[i]` is the sum of `input[..i]`.
    #[track_caller]
    pub fn exclusive_scan<T: Scalar>(&mut self, input: BufferRef<T>, output: BufferRef<T>) -> NodeRef<'_> {
        self.operation(|of| Ok(Operation::Scan { input: of.array(input)?, output: of.array(output)?, exclusive: true }))
    }

    /// Sorts in place, in ascending order with NaN last.
    #[track_caller]
    pub fn sort<T: Scalar>(&mut self, keys: BufferRef<T>) -> NodeRef<'_> {
        self.operation(|of| Ok(Operation::Sort { keys: of.array(keys)?, values: None }))
    }

    /// As [`Graph::sort`], and each value moves with its key. Equal keys keep their order.
    #[track_caller]
    pub fn sort_by_key<T: Scalar, V: Data>(&mut self, keys: BufferRef<T>, values: BufferRef<V>) -> NodeRef<'_> {
        self.operation(|of| Ok(Operation::Sort { keys: of.array(keys)?, values: Some(of.items(values)?) }))
    }

    /// Copies the items whose `keep` is not zero to the front of `output`, in order, and stores how many they are in
    /// the one element of `count`. Those that do not fit are counted too.
    #[track_caller]
    pub fn compact<T: Data>(
        &mut self,
        input: BufferRef<T>,
        keep: BufferRef<u32>,
        output: BufferRef<T>,
        count: BufferRef<u32>,
    ) -> NodeRef<'_> {
        self.operation(|of| {
            let (input, keep, output, count) = (of.items(input)?, of.array(keep)?, of.items(output)?, of.array(count)?);
            Ok(Operation::Compact { input, keep, output, count })
        })
    }

    /// Sets `output[bin]` to how often `input` holds `bin`. Numbers past the end of `output` are ignored.
    #[track_caller]
    pub fn histogram(&mut self, input: BufferRef<u32>, output: BufferRef<u32>) -> NodeRef<'_> {
        self.operation(|of| Ok(Operation::Histogram { input: of.array(input)?, output: of.array(output)? }))
    }

    /// Transposes a buffer of shape `[rows, columns]` into one of `[columns, rows]`.
    #[track_caller]
    pub fn transpose<T: Scalar>(&mut self, input: BufferRef<T>, output: BufferRef<T>) -> NodeRef<'_> {
        self.operation(|of| Ok(Operation::Transpose { input: of.array(input)?, output: of.array(output)? }))
    }

    /// The product of buffers of shapes `[m, k]` and `[k, n]`, into one of `[m, n]`.
    #[track_caller]
    pub fn matmul<T: Scalar>(&mut self, a: BufferRef<T>, b: BufferRef<T>, output: BufferRef<T>) -> NodeRef<'_> {
        self.operation(|of| Ok(Operation::Matmul { a: of.array(a)?, b: of.array(b)?, output: of.array(output)? }))
    }

    /// Fills `output` uniformly: floats from 0 up to 1, and integers over their whole range. Each element follows from
    /// its index and the seed alone, and has the same bits on every device.
    #[track_caller]
    pub fn random<T: Scalar>(&mut self, output: BufferRef<T>, seed: impl Into<Count>) -> NodeRef<'_> {
        self.draw(output, seed.into(), false)
    }

    /// As [`Graph::random`], from the standard normal distribution. The last bits differ between devices.
    #[track_caller]
    pub fn random_normal<T: Float>(&mut self, output: BufferRef<T>, seed: impl Into<Count>) -> NodeRef<'_> {
        self.draw(output, seed.into(), true)
    }

    #[track_caller]
    fn draw<T: Scalar>(&mut self, output: BufferRef<T>, seed: Count, normal: bool) -> NodeRef<'_> {
        self.operation(|of| {
            Ok(Operation::Random { output: of.array(output)?, seed: seed.formula(of.graph, of.span)?, normal })
        })
    }

    #[track_caller]
    fn reduce<T: Scalar, R: Scalar>(
        &mut self,
        reduction: Reduction,
        input: BufferRef<T>,
        axis: Option<usize>,
        output: BufferRef<R>,
    ) -> NodeRef<'_> {
        let axis = axis.map(|axis| axis as i128);
        self.operation(|of| {
            Ok(Operation::Reduce { reduction, input: of.array(input)?, output: of.array(output)?, axis })
        })
    }

    #[track_caller]
    fn operation(&mut self, make: impl FnOnce(&mut Operands<'_>) -> Result<Operation>) -> NodeRef<'_> {
        self.node(|graph, span| Ok(NodeKind::Operation(Box::new(make(&mut Operands { graph, span })?))))
    }
}

struct Operands<'g> {
    graph: &'g mut Graph,
    span: Span,
}

impl Operands<'_> {
    /// In its buffer's shape.
    fn array<T: Data>(&mut self, buffer: BufferRef<T>) -> Result<Operand> {
        Ok(Operand { view: self.graph.view_for(buffer, self.span)?, element: T::ELEMENT, width: None })
    }

    /// With a row for each `T`, if that is several scalars.
    fn items<T: Data>(&mut self, buffer: BufferRef<T>) -> Result<Operand> {
        let width = size_of::<T>() as u64 / T::ELEMENT.size();
        Ok(Operand { width: Some(width).filter(|&width| width != 1), ..self.array(buffer)? })
    }
}
