//! The operations, as methods of the builder.

use kernweld_compiler::diagnostic::{Result, Span};
use kernweld_compiler::graph::{NodeKind, Operand, Operation, Reduction};

use crate::{BufferRef, Count, Data, Factor, Float, Graph, NodeRef, Scalar};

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

    /// The greatest elements along the last axis of `input`, in descending order, and their positions on that axis. The
    /// outputs' length says how many for each line. NaN is the greatest, and of equals the first comes first.
    #[track_caller]
    pub fn top_k<T: Scalar>(
        &mut self,
        input: BufferRef<T>,
        values: BufferRef<T>,
        indices: BufferRef<u32>,
    ) -> NodeRef<'_> {
        self.operation(|of| {
            Ok(Operation::TopK { input: of.array(input)?, values: of.array(values)?, indices: of.array(indices)? })
        })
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

    /// The product of buffers of shapes `[m, k]` and `[k, n]`, into one of `[m, n]`. As in NumPy, either may be a vector, and
    /// any axes before the last two are a batch that broadcasts.
    ///
    /// ```
    /// use kernweld::f16;
    /// use kernweld::prelude::*;
    ///
    /// let mut graph = Graph::new("layer");
    /// let (x, weights) = (graph.input::<f32>("x", 2), graph.input::<f16>("weights", [3, 2]));
    /// let y = graph.output::<f32>("y", 3);
    /// graph.matmul(x, weights.transposed().widened(), y);
    ///
    /// let mut program = Device::open("reference")?.compile(&graph)?;
    /// program.write(x, &[1.0, 10.0])?;
    /// program.write(weights, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0].map(f16::from_f32))?;
    /// program.run()?;
    /// assert_eq!(program.read(y)?, [21.0, 43.0, 65.0]);
    /// # Ok::<(), kernweld::Error>(())
    /// ```
    #[track_caller]
    pub fn matmul<T: Scalar>(
        &mut self,
        a: impl Into<Factor<T>>,
        b: impl Into<Factor<T>>,
        output: BufferRef<T>,
    ) -> NodeRef<'_> {
        let (a, b) = (a.into(), b.into());
        self.operation(|of| {
            let transposed = [a.is_transposed, b.is_transposed];
            Ok(Operation::Matmul { a: of.factor(a)?, b: of.factor(b)?, output: of.array(output)?, transposed })
        })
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

    fn factor<T>(&mut self, factor: Factor<T>) -> Result<Operand> {
        Ok(Operand { element: factor.element, ..self.array(factor.bytes)? })
    }

    /// With a row for each `T`, if that is several scalars.
    fn items<T: Data>(&mut self, buffer: BufferRef<T>) -> Result<Operand> {
        let width = size_of::<T>() as u64 / T::ELEMENT.size();
        Ok(Operand { width: Some(width).filter(|&width| width != 1), ..self.array(buffer)? })
    }
}
