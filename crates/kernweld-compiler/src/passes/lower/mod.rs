//! Lowering turns a graph into a flow. Each node becomes tasks, and each kernel is specialized for its arguments.
//!
//! ```text
//! launch scale(x = a[4..8], y = t, gain = 2 * p)    =>    t[i] = 0                    4 threads
//!                                                         t[i] = slot0 * a[4 + i]     4 threads
//! ```
//!
//! A kernel is made as good as it can be alone, and the same whether or not the graph is optimized afterwards. So every
//! choice that affects a float's bits is made here.
//!
//! | files | lower |
//! | --- | --- |
//! | `launch`, `moves`, `control`, `formulas` | each kind of node, and the numbers that it takes |
//! | `zeroing`, `outcome` | what a graph only implies: buffers start as zero, and loops report how they ended |
//! | `held` | the lengths in params that this plan may take for constants |
//! | `specialize` | one kernel, by way of all the other files |

mod barriers;
mod bind;
mod contract;
mod control;
mod formulas;
mod held;
mod hoist;
mod launch;
mod moves;
mod outcome;
pub mod regrid;
mod specialize;
mod subgroups;
mod support;
mod tables;
mod workgroup_memory;
mod zeroing;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::diagnostic::{Diagnostic, Result};
use crate::flow::{Body, Flow, Item, Origin, OriginKind, Slot, Transfer};
use crate::graph::{BufferId, CounterId, Element, Function, Graph, Node, NodeKind, Role};
use crate::passes::transfers::Transfers;
use crate::passes::{Context, Tally};
pub(super) use bind::{Bound, BoundMotion};
pub(super) use formulas::Source;
pub(super) use specialize::standalone;

pub fn lower(graph: &Graph, context: &mut Context<'_>) -> Result<Flow> {
    graph.warnings.iter().for_each(|warning| context.warn(warning.clone()));
    graph.notes.iter().for_each(|note| context.decide(Tally::None, note.clone()));
    let mut lowering = Lowering {
        graph,
        flow: Flow { buffers: graph.buffers.clone(), ..Flow::default() },
        transfers: Transfers::new(context.target.limits),
        context,
        launches: FxHashMap::default(),
        moves: FxHashMap::default(),
        counters: FxHashMap::default(),
        condition: None,
        gates: Vec::new(),
    };
    lowering.flow.params.is_resizable = lowering.context.options.is_resizable;
    if !graph.held.is_empty() {
        let lengths = graph.held.iter().filter(|(id, _)| !graph.is_derived(*id));
        let lengths = Vec::from_iter(lengths.map(|(id, value)| format!("{} = {value}", graph.params[*id].name)));
        let decision = format!("planned for {}: other lengths get another plan", lengths.join(", "));
        lowering.context.decide(Tally::None, decision);
    }
    let items = lowering.nodes(&graph.nodes)?;
    lowering.flow.items = lowering.with_zeroing(items);
    Ok(lowering.flow)
}

struct Lowering<'a, 'b> {
    graph: &'a Graph,
    context: &'a mut Context<'b>,
    flow: Flow,
    transfers: Transfers,
    /// Each body, and the buffer of its constant arrays if it has one.
    launches: FxHashMap<launch::Signature, (Arc<Body>, Option<BufferId>)>,
    moves: FxHashMap<moves::Move, Arc<Function>>,
    /// The counters of the loops around this point.
    counters: FxHashMap<CounterId, control::OpenCounter>,
    /// The condition of the innermost enclosing branch that the host decides.
    condition: Option<Slot>,
    /// The counts of all the enclosing branches and loops that the host decides.
    gates: Vec<Slot>,
}

impl Lowering<'_, '_> {
    fn nodes(&mut self, nodes: &[Node]) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for node in nodes {
            let node = held::in_node(node, self.graph);
            let (origin, items) = (|kind| Origin { name: node.name.clone(), span: node.span, kind }, &mut items);
            match &node.kind {
                NodeKind::Launch(launch) => self.launch(launch, origin(OriginKind::Kernel), items)?,
                NodeKind::Copy { from, to } => self.copy(from, to, origin(OriginKind::Transfer), items)?,
                NodeKind::Fill { to, value } => self.fill(to, value, origin(OriginKind::Transfer), items)?,
                NodeKind::Swap(a, b) => self.swap(a, b, origin(OriginKind::Transfer), items)?,
                NodeKind::Barrier => items.push(Item::Barrier),
                NodeKind::Loop(repeat) => self.repeat(repeat, origin(OriginKind::Control), items)?,
                NodeKind::Branch(branch) => self.branch(branch, origin(OriginKind::Control), items)?,
                NodeKind::Call(call) => self.call(call, origin(OriginKind::Control), items)?,
                NodeKind::Setup(body) => self.setup(body, origin(OriginKind::Control), items)?,
                NodeKind::Operation(_) | NodeKind::Gradient(_) => {
                    return Err(Diagnostic::bug(node.span, "this node was not expanded"));
                }
            }
        }
        Ok(items)
    }

    fn transfer(&mut self, transfer: Transfer, origin: Origin, items: &mut Vec<Item>) {
        items.extend(self.transfers.task(transfer, origin, &self.flow).map(Item::Task));
    }

    /// Gives an input buffer that holds these bytes. Equal tables share one.
    fn table(&mut self, bytes: Vec<u8>, name: String) -> BufferId {
        if let Some((known, _)) = self.flow.tables.iter().find(|(_, known)| **known == *bytes) {
            return *known;
        }
        let buffer = self.flow.add_buffer(name, Element::U8, bytes.len() as u64);
        self.flow.buffers[buffer].role = Role::Input;
        self.flow.tables.push((buffer, bytes.into()));
        buffer
    }
}
