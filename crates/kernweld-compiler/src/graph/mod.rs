//! A graph as its user wrote it. It means its nodes, run one after another.

mod adapt;
mod formula;
mod function;
mod number;
mod operation;
mod validate;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

pub use formula::{Fault, Formula, INTEGERS, Operator, Term};
pub use function::{Binding, BindingKind, Function, Layout, Member};
pub use number::{Element, Number, extremes, store};
pub use operation::{MAX_OPERAND_ELEMENTS, Operand, Operation, Product, Reduction, Vouched};
pub use validate::validate;

use crate::Arena;
use crate::diagnostic::{Diagnostic, Sources, Span};

/// The most nodes in one graph, with each loop's body counted once.
pub const MAX_NODES: usize = 100_000;
/// The deepest nesting of a graph's loops.
pub const MAX_LOOP_NESTING: usize = 32;
/// The most elements in one buffer: kernels index with 32 bits.
pub const MAX_ELEMENTS: u64 = u32::MAX as u64;

crate::arena::id!(BufferId, "buffer");
crate::arena::id!(ParamId, "param");
crate::arena::id!(
    /// The pass number of one loop. Each loop that has a counter has its own.
    CounterId,
    "counter"
);

#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub name: String,
    pub buffers: Arena<BufferId, Buffer>,
    /// How the buffers of structs and vectors are laid out.
    pub items: BTreeMap<BufferId, Arc<Layout>>,
    pub params: Arena<ParamId, Param>,
    /// Their names.
    pub counters: Arena<CounterId, String>,
    pub nodes: Vec<Node>,
    pub sources: Sources,
    /// What its front end found doubtful.
    pub warnings: Vec<Diagnostic>,
}

impl Graph {
    /// The struct that a buffer was declared with.
    pub fn struct_of(&self, buffer: BufferId) -> Option<&Layout> {
        let item = self.items.get(&buffer).map(|item| &**item);
        item.filter(|item| matches!(item, Layout::Struct { size: 1.., .. }))
    }

    /// The bytes of what messages count in a buffer: its structs, or else its elements.
    pub fn unit_of(&self, buffer: BufferId) -> u64 {
        self.struct_of(buffer).map_or(self.buffers[buffer].element.size(), Layout::min_size)
    }

    /// Its launches in the order written, each with its node.
    pub fn launches(&self) -> Vec<(&Node, &Launch)> {
        let (mut launches, mut pending) = (Vec::new(), Vec::from_iter(self.nodes.iter().rev()));
        while let Some(node) = pending.pop() {
            match &node.kind {
                NodeKind::Launch(launch) => launches.push((node, launch)),
                NodeKind::Loop(repeat) => pending.extend(repeat.body.iter().rev()),
                _ => {}
            }
        }
        launches
    }
}

#[derive(Clone, Debug)]
pub struct Buffer {
    pub name: String,
    pub element: Element,
    pub shape: Vec<u64>,
    pub role: Role,
    pub span: Span,
}

impl Buffer {
    pub fn elements(&self) -> u64 {
        product(&self.shape)
    }

    pub fn bytes(&self) -> u64 {
        self.elements().saturating_mul(self.element.size())
    }
}

fn product(extents: &[u64]) -> u64 {
    extents.iter().fold(1, |product, &extent| extent.saturating_mul(product))
}

/// Who sees a buffer, and what it holds when a run starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// Set by the caller, and never stored to.
    Input,
    /// Zero when each run starts, and readable after it.
    Output,
    /// Starts as zero or as set, is kept between runs, and is readable.
    State,
    /// Zero when each run starts and never visible, so it is free to vanish.
    Temp,
}

/// As graph files spell it.
impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A scalar that may change between runs. It is an integer or a float as its default is.
#[derive(Clone, Debug)]
pub struct Param {
    pub name: String,
    pub default: Number,
    pub span: Span,
    /// Whether it only stands for an expression, which is then its name.
    pub is_expression: bool,
}

impl Param {
    /// What a message calls it.
    pub fn title(&self) -> String {
        match &*self.name {
            "" if self.is_expression => "this expression".into(),
            name if self.is_expression => format!("`{name}`"),
            name => format!("the param `{name}`"),
        }
    }
}

/// A range of a buffer, in bytes. Its ends fall on the buffer's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slice {
    pub buffer: BufferId,
    pub start: u64,
    pub len: u64,
}

impl Slice {
    pub fn range(self) -> Range<u64> {
        self.start..self.start + self.len
    }

    pub fn overlaps(self, other: Slice) -> bool {
        self.buffer == other.buffer && self.start.max(other.start) < self.range().end.min(other.range().end)
    }
}

#[derive(Clone, Debug)]
pub struct Node {
    /// The user's name for it, or else one made from what it does.
    pub name: String,
    pub span: Span,
    pub kind: NodeKind,
}

#[derive(Clone, Debug)]
pub enum NodeKind {
    Launch(Launch),
    /// Like `memmove`.
    Copy {
        from: Slice,
        to: Slice,
    },
    Fill {
        to: Slice,
        value: Number,
    },
    /// The two are the same slice, or do not overlap.
    Swap(Slice, Slice),
    /// Nothing is fused or moved across it.
    Barrier,
    Loop(Loop),
    /// The library replaces it with launches, before the graph is compiled or inspected.
    Operation(Box<Operation>),
}

impl NodeKind {
    /// Every slice that it names, in a loop's body too.
    pub fn slices(&self) -> Vec<Slice> {
        match self {
            NodeKind::Launch(Launch { grid, arguments, .. }) => {
                let buffer =
                    |argument: &Argument| if let Argument::Buffer(slice) = argument { Some(*slice) } else { None };
                let counts = if let Grid::Indirect(counts) = grid { Some(*counts) } else { None };
                arguments.iter().filter_map(buffer).chain(counts).collect()
            }
            &NodeKind::Copy { from: a, to: b } | &NodeKind::Swap(a, b) => vec![a, b],
            NodeKind::Fill { to, .. } => vec![*to],
            NodeKind::Barrier => Vec::new(),
            NodeKind::Loop(repeat) => {
                repeat.body.iter().flat_map(|node| node.kind.slices()).chain(repeat.until).collect()
            }
            NodeKind::Operation(operation) => {
                operation.operands().concat().iter().map(|operand| operand.slice).collect()
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub function: Arc<Function>,
    pub grid: Grid,
    /// One for each of the function's bindings.
    pub arguments: Vec<Argument>,
    pub vouched: Vouched,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Grid {
    /// Rounded up to whole workgroups. The extra threads run.
    Threads([Count; 3]),
    Groups([Count; 3]),
    /// Three `u32` workgroup counts, read when the launch starts.
    Indirect(Slice),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Count {
    Fixed(u32),
    /// An integer param.
    Param(ParamId),
    /// The counter of a loop around this node.
    Counter(CounterId),
    /// Only for a loop: the one `u32` of a temporary, which a launch before it has worked out.
    Stored(BufferId),
}

#[derive(Clone, Debug)]
pub enum Argument {
    Buffer(Slice),
    /// A value for every scalar of a binding that is never stored to.
    Values(Vec<Field>),
}

/// One scalar of a binding that takes values.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// In bytes, by the binding's layout.
    pub offset: u32,
    pub element: Element,
    pub value: Scalar,
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub enum Scalar {
    Fixed(Number),
    Param(ParamId),
    /// The counter of a loop around this node.
    Counter(CounterId),
}

#[derive(Clone, Debug)]
pub struct Loop {
    pub count: Count,
    /// A `u32` slice. The loop ends after the first pass that leaves its first element non-zero.
    pub until: Option<Slice>,
    pub counter: Option<CounterId>,
    /// Its count is a param that is 1 in the first run, and 0 in the others.
    pub is_setup: bool,
    pub body: Vec<Node>,
}
