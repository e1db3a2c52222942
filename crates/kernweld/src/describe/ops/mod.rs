//! The library's operations, and their expansion into launches (also called decomposition).
//!
//! A graph is built before its device is known, so it holds each operation as one node. Planning replaces that node
//! with the temporaries and launches that suit the device, before the graph is lowered:
//!
//! ```text
//! sum x into y    =>    partial[g] = sum of run g of x      a workgroup for each run
//!                       y[0] = sum of partial               one workgroup
//! ```
//!
//! The kernels are written in the kernel language, so they fuse with the user's. Their shapes follow only from the
//! graph and the kind of device, so results are the same from run to run.
//!
//! `methods` and `factor` have the builder's side, `staging` the copies that an operand may need, `lengths` the versions
//! for a length in a param, and each other module one operation.

mod compact;
mod factor;
mod histogram;
mod lengths;
mod matmul;
mod methods;
mod random;
mod reduce;
mod scan;
mod sort;
mod staging;
mod top_k;
mod transpose;

use kernweld_compiler::compile::differentiate;
use kernweld_compiler::diagnostic::{Result, Span};
use kernweld_compiler::graph::{Array, Node, NodeKind, Operation, Vouched, walk};
use kernweld_compiler::target::{Machine, Target};

use crate::Launch;
use crate::prelude::*;
pub use factor::Factor;

/// The threads in a workgroup on a GPU.
const GPU_THREADS: usize = 256;
/// On the CPU a workgroup is one vector, or a few short ones, so that it goes through memory in order.
const CPU_THREADS: usize = 16;

/// Evaluates `$body` with `$T` as the type of an element, and `$Wide` as the type in which those are added up.
macro_rules! with_types {
    ($element:expr, $T:ident, $Wide:ident => $body:expr) => {
        with_types!($element, $T, $Wide, $body; I8 i8 i32, U8 u8 u32, I16 i16 i32, U16 u16 u32, I32 i32 i32,
            U32 u32 u32, I64 i64 i64, U64 u64 u64, F16 f16 f32, BF16 bf16 f32, F32 f32 f32, F64 f64 f64)
    };
    ($element:expr, $T:ident, $Wide:ident, $body:expr; $($name:ident $own:ident $wide:ident),*) => {
        match $element {
            $(crate::Element::$name => {
                #[allow(unused_imports)]
                use half::{bf16, f16};
                type $T = $own;
                type $Wide = $wide;
                $body
            })*
            other => unreachable!("{other} is not a type of element"),
        }
    };
}
use with_types;

/// Evaluates `$body` with `$Bits` as the unsigned type that is as large as an element.
macro_rules! with_bits {
    ($element:expr, $Bits:ident => $body:expr) => {
        with_bits!($element, $Bits, $body; 1 u8, 2 u16, 4 u32, _ u64)
    };
    ($element:expr, $Bits:ident, $body:expr; $($size:tt $bits:ident),*) => {
        match $element.size() {
            $($size => {
                type $Bits = $bits;
                $body
            })*
        }
    };
}
use with_bits;

/// A type that operations compute in.
trait Wide: Scalar {
    const IS_FLOAT: bool;
    /// The least value, which for a float is minus infinity.
    const LEAST: Self;
    const GREATEST: Self;
}

macro_rules! wide {
    ($($ty:ty: $is_float:literal, $least:ident, $greatest:ident;)*) => {$(
        impl Wide for $ty {
            const IS_FLOAT: bool = $is_float;
            const LEAST: Self = <$ty>::$least;
            const GREATEST: Self = <$ty>::$greatest;
        }
    )*};
}

wide! {
    i32: false, MIN, MAX;
    u32: false, MIN, MAX;
    i64: false, MIN, MAX;
    u64: false, MIN, MAX;
    f32: true, NEG_INFINITY, INFINITY;
    f64: true, NEG_INFINITY, INFINITY;
}

#[kernel]
fn convert<From: Scalar, To: Scalar>(x: &[From], y: &mut [To], padding: To) {
    y[thread::x()] = if x.len() == 0 { padding } else { x[thread::x()].cast::<To>() };
}

impl Graph {
    /// The graph with launches in place of its gradients and operations. It has passed validation, and the result is not validated
    /// again: an operation that only moves elements takes them as bits, whatever their type.
    pub(crate) fn expanded(&self, target: &Target) -> Result<Graph> {
        let mut graph = self.clone();
        if walk(&self.inner.nodes).any(|node| matches!(node.kind, NodeKind::Gradient(_))) {
            differentiate(graph.edit(), target)?;
            graph = graph.with_handles_since(self);
        }
        if walk(&graph.inner.nodes).any(|node| matches!(node.kind, NodeKind::Operation(_))) {
            matmul::transposes::fold(graph.edit());
            let nodes = std::mem::take(&mut graph.edit().nodes);
            graph.add_expanded(nodes, target, false)?;
        }
        Ok(graph)
    }

    fn add_expanded(&mut self, nodes: Vec<Node>, target: &Target, is_in_loop: bool) -> Result<()> {
        for mut node in nodes {
            if let NodeKind::Operation(operation) = &node.kind {
                let (name, span, operation) = (&*node.name, node.span, operation.with_arrays(node.span)?);
                self.on_behalf(span, |graph| {
                    Expander { graph, target, name, span, first: 0, is_in_loop }.by_live_length(operation);
                    Ok(())
                })?;
                continue;
            }
            let is_in_loop = is_in_loop || matches!(node.kind, NodeKind::Loop(_));
            for block in node.kind.blocks_mut() {
                let (expanded, outcome) =
                    self.nested(|graph| graph.add_expanded(std::mem::take(block), target, is_in_loop));
                *block = outcome.map(|()| expanded)?;
            }
            self.push_node(node);
        }
        Ok(())
    }
}

/// Adds the nodes that one operation becomes. A mistake is kept in the graph, as the builder keeps any.
struct Expander<'a> {
    graph: &'a mut Graph,
    target: &'a Target,
    /// The name of the operation's node.
    name: &'a str,
    span: Span,
    /// The position of its first node.
    first: usize,
    is_in_loop: bool,
}

impl Expander<'_> {
    fn operation(&mut self, operation: &Operation<Array>) {
        self.first = self.graph.inner.nodes.len();
        let [_, written] = operation.operands();
        if written.iter().all(|operand| operand.elements() == 0) {
            return;
        }
        let mut apart = |input: &Array| self.apart(input, &written);
        match operation {
            &Operation::Reduce { reduction, ref input, ref output, axis } => {
                let input = apart(input);
                self.reduce(reduction, &input, output, axis);
            }
            Operation::Scan { input, output, exclusive } => {
                let input = if input.view.coincides_or_is_apart(&output.view) { input.clone() } else { apart(input) };
                self.scan(&input, output, *exclusive);
            }
            Operation::Sort { keys, values } => self.sort(keys, values.as_ref()),
            Operation::TopK { input, values, indices } => {
                let input = apart(input);
                self.top_k(&input, values, indices);
            }
            Operation::Compact { input, keep, output, count } => {
                let input = apart(input);
                self.compact(&input, keep, output, count);
            }
            Operation::Histogram { input, output } => {
                let input = apart(input);
                self.histogram(&input, output);
            }
            Operation::Transpose { input, output } => {
                let input = apart(input);
                self.transpose(&input, output);
            }
            Operation::Matmul { a, b, output, transposed } => {
                let factors = [a, b].map(apart);
                self.matmul(factors, *transposed, output);
            }
            Operation::Random { output, seed, normal } => self.random(output, seed, *normal),
        }
        if let [only] = &mut self.graph.edit().nodes[self.first..] {
            only.name = self.name.into();
        }
    }

    fn is_gpu(&self) -> bool {
        self.target.machine != Machine::Host
    }

    /// Whether a subgroup is sure to be 32 neighbouring threads of a GPU.
    fn has_warps(&self) -> bool {
        self.target.machine == Machine::Cuda && self.target.limits.subgroups
    }

    fn has_workgroup_bytes(&self, bytes: usize) -> bool {
        bytes <= self.target.limits.max_workgroup_memory_bytes as usize
    }

    fn handle<T: Data>(&self, operand: &Array) -> BufferRef<T> {
        self.graph.handle_for(&operand.view)
    }

    fn temp<T: Data>(&mut self, what: &str, len: usize) -> BufferRef<T> {
        let temp = self.graph.temp(len);
        if let Some(buffer) = self.graph.edit().buffers.items_mut().last_mut() {
            buffer.name = format!("the {what} of {}", self.name);
        }
        temp
    }

    /// Reports tell nodes apart by their names, so a step that comes again is numbered.
    fn step_name(&self, step: &str) -> String {
        let name = format!("{}: {step}", self.name);
        match self.graph.inner.nodes[self.first..].iter().filter(|node| node.name.starts_with(&name)).count() {
            0 => name,
            earlier => format!("{name} {}", earlier + 1),
        }
    }

    fn launch(&mut self, step: &str, grid: impl Into<Grid>, kernel: Launch) {
        self.launch_vouching(step, grid, kernel, Vouched::default());
    }

    /// The kernel stores to all of the arguments at these positions, so they need no zeroing.
    fn launch_overwriting(&mut self, step: &str, grid: impl Into<Grid>, kernel: Launch, arguments: &[usize]) {
        self.launch_vouching(step, grid, kernel, Vouched { overwrites: arguments.into(), ..Vouched::default() });
    }

    fn launch_vouching(&mut self, step: &str, grid: impl Into<Grid>, kernel: Launch, vouched: Vouched) {
        let (name, position) = (self.step_name(step), self.graph.inner.nodes.len());
        self.graph.launch(grid, kernel).name(&name);
        if let Some(Node { kind: NodeKind::Launch(launch), .. }) = self.graph.edit().nodes.get_mut(position) {
            launch.vouched = vouched;
        }
    }

    fn clear<T>(&mut self, buffer: BufferRef<T>) {
        let name = self.step_name("clear");
        self.graph.step(|graph, span| {
            let to = graph.view_for(buffer, span)?;
            graph.add_node(NodeKind::Fill { to, value: 0.into() }, Some(&name), span);
            Ok(())
        });
    }

    /// Gives `x` as elements of type `W`. A conversion fuses into whatever reads it.
    fn widened<T: Scalar, W: Scalar>(&mut self, x: BufferRef<T>) -> BufferRef<W> {
        self.widened_or(x, W::ZERO)
    }

    /// As [`Expander::widened`], with `padding` for each element of a view that turns out to be empty.
    fn widened_or<T: Scalar, W: Scalar>(&mut self, x: BufferRef<T>, padding: W) -> BufferRef<W> {
        if T::ELEMENT == W::ELEMENT {
            return x.cast();
        }
        let wide = self.temp("wide input", x.len());
        self.launch("widen", x.len(), convert::<T, W>(x, wide, padding));
        wide
    }

    /// Has `compute` produce elements of type `W`, and converts them into `y`.
    fn narrowed<T: Scalar, W: Scalar>(&mut self, y: BufferRef<T>, compute: impl FnOnce(&mut Self, BufferRef<W>)) {
        if T::ELEMENT == W::ELEMENT {
            return compute(self, y.cast());
        }
        let wide = self.temp("wide output", y.len());
        compute(self, wide);
        self.launch("narrow", y.len(), convert::<W, T>(wide, y, T::ZERO));
    }
}

/// An empty buffer, for an argument that a kernel will not use.
fn unused<T: Data, U: Data>(any: BufferRef<T>) -> BufferRef<U> {
    any.slice(..0).cast()
}
