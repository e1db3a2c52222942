//! The nodes of a graph, and walks over them.

use std::sync::Arc;

use super::{
    BufferId, CounterId, Element, Fault, Formula, Function, Layout, Leaf, Operation, Operator, ParamId, View, Vouched,
};
use crate::diagnostic::Span;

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
    /// Like `memmove`. It goes as far as the shorter side.
    Copy {
        from: View,
        to: View,
    },
    Fill {
        to: View,
        value: Formula,
    },
    /// A swap goes as far as the shorter side. Where sides that move overlap, the first is written last.
    Swap(View, View),
    /// Nothing is fused or moved across it.
    Barrier,
    Loop(Loop),
    Branch(Branch),
    Call(Call),
    /// Nodes that run before the first run only. Set-up comes before all other nodes, and only states keep its work.
    Setup(Vec<Node>),
    /// The library replaces it with launches, before the graph is lowered or inspected.
    Operation(Box<Operation>),
    /// The derivatives of what the nodes above it in its list compute. It is replaced before operations are.
    Gradient(Box<Gradient>),
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub function: Arc<Function>,
    pub grid: Grid,
    /// One for each of the function's bindings.
    pub arguments: Vec<Argument>,
    pub vouched: Vouched,
}

#[derive(Clone, Debug, Hash)]
pub enum Grid {
    /// Rounded up to whole workgroups. The extra threads run.
    Threads([Formula; 3]),
    Groups([Formula; 3]),
    /// Three `u32` workgroup counts, read when the launch starts.
    Indirect(View),
}

#[derive(Clone, Debug)]
pub enum Argument {
    Buffer(View),
    /// A value for every scalar of a binding that is never stored to.
    Values(Vec<Field>),
}

/// One scalar of a binding that takes values.
#[derive(Clone, Debug)]
pub struct Field {
    /// Its offset in bytes, by the binding's layout.
    pub offset: u32,
    pub element: Element,
    pub value: Formula,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Loop {
    /// It is worked out once, when the loop starts.
    pub count: Formula,
    /// A view of `u32`s. The loop ends after the first iteration that leaves its first element non-zero.
    pub until: Option<View>,
    pub counter: Option<CounterId>,
    pub body: Vec<Node>,
}

#[derive(Clone, Debug)]
pub struct Branch {
    /// It is worked out once, before either side runs.
    pub condition: Formula,
    /// These run if the condition is not zero.
    pub then: Vec<Node>,
    pub otherwise: Vec<Node>,
}

/// One call of another graph. Sizes differ from call to call, so each has its own copy of the callee's nodes, in which
/// the arguments stand in place of the callee's buffers and params.
#[derive(Clone, Debug)]
pub struct Call {
    /// The callee's temporaries, which nothing else uses. They start each call as zero.
    pub temporaries: Vec<BufferId>,
    /// What the callee's outputs are bound to. These start each call as zero too.
    pub outputs: Vec<View>,
    pub body: Vec<Node>,
}

#[derive(Clone, Debug)]
pub struct Gradient {
    /// It is that of the sum of these results, each with a weight for each element. One with no weights has one element.
    pub of: Vec<(View, Option<View>)>,
    /// Each with the view that gets its derivative.
    pub by: Vec<(Variable, View)>,
    /// The bytes that one loop may keep.
    pub memory: Option<u64>,
}

#[derive(Clone, Debug)]
pub enum Variable {
    /// As it was before the first of the nodes.
    Buffer(View),
    Param(ParamId),
}

impl Grid {
    pub fn line(threads: impl Into<Formula>) -> Grid {
        Grid::Threads([threads.into(), 1.into(), 1.into()])
    }
}

impl Launch {
    /// The arguments that its kernel stores to.
    pub fn written(&self) -> Vec<&View> {
        let kernel = &self.function.kernel;
        let written = kernel.written_memories();
        let slots = written.ids().filter(|&id| written[id]).filter_map(|id| kernel.binding_of(id));
        slots
            .filter_map(|slot| if let Argument::Buffer(view) = &self.arguments[slot] { Some(view) } else { None })
            .collect()
    }

    /// Gives the runtime-sized array of a binding that takes values so many items.
    pub fn fix_length(&mut self, position: usize, items: u32) {
        let fix = |layout: &mut Layout| {
            if let Layout::Array { count, .. } = layout {
                *count = Some(items);
            }
            layout.min_size() as u32
        };
        match &mut Arc::make_mut(&mut self.function).bindings[position].layout {
            Layout::Struct { members, size } => {
                *size = members.last_mut().map_or(0, |last| last.offset + fix(&mut last.layout))
            }
            array => _ = fix(array),
        }
    }
}

/// Defines the accessors of a node's own parts, by shared or by mutable reference. Nested nodes are not its own parts.
macro_rules! parts {
    ($blocks:ident, $views:ident, $counts:ident, $values:ident, $operands:ident, $iter:ident $(, $mutable:tt)?) => {
        /// The lists of nodes within it.
        pub fn $blocks(& $($mutable)? self) -> Vec<& $($mutable)? Vec<Node>> {
            match self {
                NodeKind::Loop(Loop { body, .. }) | NodeKind::Call(Call { body, .. }) | NodeKind::Setup(body) => vec![body],
                NodeKind::Branch(Branch { then, otherwise, .. }) => vec![then, otherwise],
                _ => Vec::new(),
            }
        }

        pub fn $views(& $($mutable)? self) -> Vec<& $($mutable)? View> {
            match self {
                NodeKind::Launch(Launch { grid, arguments, .. }) => {
                    let counts = if let Grid::Indirect(counts) = grid { Some(counts) } else { None };
                    let buffers = arguments.$iter().filter_map(|it| if let Argument::Buffer(view) = it { Some(view) } else { None });
                    buffers.chain(counts).collect()
                }
                NodeKind::Copy { from: a, to: b } | NodeKind::Swap(a, b) => vec![a, b],
                NodeKind::Fill { to, .. } | NodeKind::Loop(Loop { until: Some(to), .. }) => vec![to],
                NodeKind::Call(call) => call.outputs.$iter().collect(),
                NodeKind::Gradient(gradient) => {
                    let Gradient { of, by, .. } = & $($mutable)? **gradient;
                    let given = by.$iter().flat_map(|(from, to)| if let Variable::Buffer(from) = from { vec![from, to] } else { vec![to] });
                    of.$iter().flat_map(|(result, weights)| std::iter::once(result).chain(weights)).chain(given).collect()
                }
                NodeKind::Operation(operation) => {
                    operation.$operands().into_iter().flatten().map(|operand| & $($mutable)? operand.view).collect()
                }
                _ => Vec::new(),
            }
        }

        /// Its numbers of threads, workgroups or iterations.
        pub fn $counts(& $($mutable)? self) -> Vec<& $($mutable)? Formula> {
            match self {
                NodeKind::Launch(Launch { grid: Grid::Threads(counts) | Grid::Groups(counts), .. }) => counts.$iter().collect(),
                NodeKind::Loop(Loop { count, .. }) => vec![count],
                _ => Vec::new(),
            }
        }

        /// Its other formulas, but for those of its views.
        pub fn $values(& $($mutable)? self) -> Vec<& $($mutable)? Formula> {
            match self {
                NodeKind::Launch(launch) => {
                    let lists = launch.arguments.$iter().filter_map(|it| if let Argument::Values(fields) = it { Some(fields) } else { None });
                    lists.flatten().map(|field| & $($mutable)? field.value).collect()
                }
                NodeKind::Fill { value, .. } | NodeKind::Branch(Branch { condition: value, .. }) => vec![value],
                NodeKind::Operation(operation) => match & $($mutable)? **operation {
                    Operation::Random { seed, .. } => vec![seed],
                    _ => Vec::new(),
                },
                _ => Vec::new(),
            }
        }
    };
}

impl NodeKind {
    parts!(blocks, views, counts, values, operands, iter);
    parts!(blocks_mut, views_mut, counts_mut, values_mut, operands_mut, iter_mut, mut);

    /// All its own formulas.
    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        self.counts().into_iter().chain(self.values()).chain(self.views().into_iter().flat_map(View::formulas))
    }

    /// Visits all its own formulas.
    pub fn edit_formulas(&mut self, mut edit: impl FnMut(&mut Formula)) {
        self.counts_mut().into_iter().for_each(&mut edit);
        self.values_mut().into_iter().for_each(&mut edit);
        self.views_mut().into_iter().flat_map(View::formulas_mut).for_each(edit);
    }

    /// The views that it stores to itself.
    pub fn written(&self) -> Vec<&View> {
        match self {
            NodeKind::Launch(launch) => launch.written(),
            NodeKind::Copy { to, .. } => vec![to],
            NodeKind::Gradient(gradient) => gradient.by.iter().map(|(_, to)| to).collect(),
            NodeKind::Fill { .. } | NodeKind::Swap(..) | NodeKind::Call(_) => self.views(),
            NodeKind::Operation(operation) => operation.operands()[1].iter().map(|operand| &operand.view).collect(),
            _ => Vec::new(),
        }
    }
}

/// These nodes and all those within them, in the order written.
pub fn walk(nodes: &[Node]) -> impl Iterator<Item = &Node> {
    let mut pending = Vec::from_iter(nodes.iter().rev());
    std::iter::from_fn(move || {
        let node = pending.pop()?;
        pending.extend(node.kind.blocks().into_iter().flatten().rev());
        Some(node)
    })
}

/// One iteration of a loop's body, with a number in place of the counter. A branch that this settles leaves only the
/// side that it takes, since the other may make no sense in this iteration.
pub fn iteration_of(body: &[Node], counter: CounterId, iteration: u32) -> Result<Vec<Node>, (Span, Fault)> {
    let mut nodes = Vec::new();
    for node in body {
        let (mut node, mut outcome) = (node.clone(), Ok(()));
        // On the device a negative count is zero.
        for count in node.kind.counts_mut().into_iter().filter(|count| count.has_counter(counter)) {
            *count = count.clone().with(Operator::Max, 0);
        }
        node.kind.edit_formulas(|formula| {
            let number = |leaf| (leaf == Leaf::Counter(counter)).then(|| Formula::number(iteration));
            outcome = outcome.and_then(|()| formula.substitute(number)).map(|fixed| *formula = fixed);
        });
        outcome.map_err(|fault| (node.span, fault))?;
        if let NodeKind::Branch(Branch { condition, then, otherwise }) = &node.kind
            && let Some(truth) = condition.fixed()
        {
            nodes.extend(iteration_of(if truth.to_f64() != 0.0 { then } else { otherwise }, counter, iteration)?);
            continue;
        }
        for block in node.kind.blocks_mut() {
            *block = iteration_of(block, counter, iteration)?;
        }
        nodes.push(node);
    }
    Ok(nodes)
}
