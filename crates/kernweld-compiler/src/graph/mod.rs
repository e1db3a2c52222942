//! A graph as its user wrote it. It means its nodes, run one after another.

mod formula;
mod function;
mod lengths;
mod node;
mod number;
mod operands;
mod operation;
mod operator;
mod polynomial;
mod product;
mod texture;
mod validate;
mod view;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

pub use formula::{Formula, Leaf, Term};
pub use function::{Binding, BindingKind, Function, Layout, Member};
pub use node::{
    Argument, Branch, Call, Field, Gradient, Grid, Launch, Loop, Node, NodeKind, Variable, iteration_of, walk,
};
pub use number::{Element, Number, extremes, store};
pub use operands::{Array, Usage};
pub use operation::{MAX_OPERAND_ELEMENTS, Operand, Operation, Reduction, Vouched};
pub use operator::{Fault, INTEGERS, Operator};
pub(crate) use polynomial::gcd;
pub use product::{BATCH_AXES, BatchAxis, Factors, Matrices, Product, Sides};
pub use texture::{Encoding, Texel, Texture, TextureFormat};
pub use validate::validate;
pub use view::{Motion, View};

use crate::Arena;
use crate::diagnostic::{Diagnostic, Result, Sources, Span};

/// The most nodes in one graph, with each loop's body counted once.
pub const MAX_NODES: usize = 100_000;
/// The deepest nesting of a graph's loops and branches.
pub const MAX_NESTING: usize = 32;
/// The most elements in one buffer: kernels index with 32 bits.
pub const MAX_ELEMENTS: u64 = u32::MAX as u64;

/// `cause` starts the message, if there is one.
pub fn too_many_nodes(cause: &str, span: Span) -> Diagnostic {
    Diagnostic::unsupported(span, format!("{cause}the graph has more than {MAX_NODES} nodes, which is the limit"))
}

crate::arena::id!(BufferId, "buffer");
crate::arena::id!(ParamId, "param");
crate::arena::id!(
    /// The iteration number of one loop. Each loop that has a counter has its own.
    CounterId,
    "counter"
);

#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub name: String,
    pub buffers: Arena<BufferId, Buffer>,
    /// How the buffers of structs and vectors are laid out.
    pub items: BTreeMap<BufferId, Arc<Layout>>,
    pub textures: BTreeMap<BufferId, Arc<Texture>>,
    pub params: Arena<ParamId, Param>,
    /// The params that follow others, each after those that it follows.
    pub derived: Vec<(ParamId, Formula)>,
    /// The params that a plan may take to have these values. It is then right for no others.
    pub held: Vec<(ParamId, Number)>,
    /// Their names.
    pub counters: Arena<CounterId, String>,
    pub nodes: Vec<Node>,
    pub sources: Sources,
    /// What its front end found doubtful.
    pub warnings: Vec<Diagnostic>,
    /// What the passes from graph to graph decided.
    pub notes: Vec<String>,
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
        walk(&self.nodes)
            .filter_map(|node| if let NodeKind::Launch(launch) = &node.kind { Some((node, launch)) } else { None })
            .collect()
    }

    pub fn whole(&self, buffer: BufferId) -> View {
        View::whole(buffer, &self.buffers[buffer]).of_texture(self.textures.get(&buffer).cloned())
    }

    /// What each param is in a new program.
    pub fn defaults(&self) -> Arena<ParamId, Number> {
        self.params.items().iter().map(|param| param.default).collect()
    }

    /// Brings the params that follow others up to date.
    pub fn derive_params(&self, values: &mut Arena<ParamId, Number>) -> Result<()> {
        for (id, formula) in &self.derived {
            values[*id] = formula.value(values, self.params[*id].span)?;
        }
        Ok(())
    }

    pub fn is_derived(&self, param: ParamId) -> bool {
        self.derived.iter().any(|(derived, _)| *derived == param)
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
}

/// A range of a buffer, in bytes. Its ends fall on the buffer's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
