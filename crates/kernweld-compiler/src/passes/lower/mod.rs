//! Turns a graph into a flow. Each kernel is made as good as it can be alone, and the same whether or not the graph
//! is optimized afterwards. Every choice that affects a float's bits is made here.

mod barriers;
mod bind;
mod contract;
mod hoist;
mod launch;
mod outcome;
pub mod regrid;
mod support;
mod tables;
mod workgroup_memory;
mod zeroing;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::diagnostic::{Diagnostic, Result, Span};
use crate::flow::{Body, Count, Extent, Flow, Item, Loop, Origin, OriginKind, Transfer, Word};
use crate::graph::{self, BufferId, CounterId, Element, Graph, Node, NodeKind, Role, Slice};
use crate::passes::Context;
use crate::passes::transfers::Transfers;

pub fn lower(graph: &Graph, context: &mut Context<'_>) -> Result<Flow> {
    graph.warnings.iter().for_each(|warning| context.warn(warning.clone()));
    let flow = Flow { buffers: graph.buffers.clone(), ..Flow::default() };
    let transfers = Transfers::new(context.target.limits);
    let mut lowering =
        Lowering { graph, context, flow, transfers, launches: FxHashMap::default(), counters: FxHashMap::default() };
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
    /// The buffer that holds each counter that something uses.
    counters: FxHashMap<CounterId, BufferId>,
}

impl Lowering<'_, '_> {
    fn nodes(&mut self, nodes: &[Node]) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for node in nodes {
            let origin = |kind| Origin { name: node.name.clone(), span: node.span, kind };
            match &node.kind {
                NodeKind::Launch(launch) => self.launch(launch, origin(OriginKind::Kernel), &mut items)?,
                &NodeKind::Copy { from, to } if from == to => {}
                &NodeKind::Copy { from, to } => {
                    let from = if from.overlaps(to) {
                        self.snapshot(from, origin(OriginKind::Transfer), &mut items)
                    } else {
                        from
                    };
                    self.transfer(Transfer::Copy { from, to }, origin(OriginKind::Transfer), &mut items);
                }
                &NodeKind::Fill { to, value } => {
                    let bits = self.flow.buffers[to.buffer].element.encode(value).unwrap_or_default();
                    self.transfer(Transfer::Fill { to, bits, stride: 0 }, origin(OriginKind::Transfer), &mut items);
                }
                &NodeKind::Swap(a, b) if a == b => {}
                &NodeKind::Swap(a, b) => self.transfer(Transfer::Swap(a, b), origin(OriginKind::Transfer), &mut items),
                NodeKind::Barrier => items.push(Item::Barrier),
                NodeKind::Operation(_) => return Err(Diagnostic::bug(node.span, "an operation was not expanded")),
                NodeKind::Loop(repeat) => self.repeat(repeat, origin(OriginKind::Control), &mut items)?,
            }
        }
        Ok(items)
    }

    fn transfer(&mut self, transfer: Transfer, origin: Origin, items: &mut Vec<Item>) {
        items.extend(self.transfers.task(transfer, origin, &self.flow).map(Item::Task));
    }

    /// Copies a slice aside.
    fn snapshot(&mut self, from: Slice, origin: Origin, items: &mut Vec<Item>) -> Slice {
        let source = &self.flow.buffers[from.buffer];
        let (name, element) = (format!("a copy of {}", source.name), source.element);
        let to =
            Slice { buffer: self.flow.add_buffer(name, element, from.len / element.size()), start: 0, len: from.len };
        self.transfer(Transfer::Copy { from, to }, origin, items);
        to
    }

    /// An input that holds these bytes.
    fn table(&mut self, bytes: Vec<u8>, kernel: &str) -> BufferId {
        if let Some((known, _)) = self.flow.tables.iter().find(|(_, known)| **known == *bytes) {
            return *known;
        }
        let buffer = self.flow.add_buffer(format!("the constants of {kernel}"), Element::U8, bytes.len() as u64);
        self.flow.buffers[buffer].role = Role::Input;
        self.flow.tables.push((buffer, bytes.into()));
        buffer
    }

    fn counter(&mut self, counter: CounterId) -> BufferId {
        let name = &self.graph.counters[counter];
        *self.counters.entry(counter).or_insert_with(|| self.flow.add_buffer(name.clone(), Element::U32, 1))
    }

    fn extent(&mut self, count: graph::Count, span: Span) -> Extent {
        match count {
            graph::Count::Fixed(count) => Count::Fixed(count),
            graph::Count::Param(param) => Count::Param(self.flow.params.param(param, Element::U32, span)),
            graph::Count::Counter(counter) => Count::Stored(Word { allocation: self.counter(counter), index: 0 }),
            graph::Count::Stored(allocation) => Count::Stored(Word { allocation, index: 0 }),
        }
    }

    fn repeat(&mut self, repeat: &graph::Loop, origin: Origin, items: &mut Vec<Item>) -> Result<()> {
        let count = self.extent(repeat.count, origin.span);
        let mut body = self.nodes(&repeat.body)?;
        let until = repeat.until.map(|slice| Word { allocation: slice.buffer, index: (slice.start / 4) as u32 });
        if let Some(until) = until {
            self.record_outcome(until, &origin, items, &mut body);
        }
        if count == Count::Fixed(0) || body.is_empty() {
            return Ok(());
        }
        let counter = repeat.counter.and_then(|counter| self.counters.remove(&counter));
        if let Some(buffer) = counter {
            let to = Slice { buffer, start: 0, len: 4 };
            let named =
                |verb: &str| Origin { name: format!("{verb} {}", self.flow.buffers[buffer].name), ..origin.clone() };
            let (reset, advance) = (named("reset"), named("advance"));
            self.transfer(Transfer::Fill { to, bits: 0, stride: 0 }, reset, items);
            self.transfer(Transfer::Increment { from: to, to }, advance, &mut body);
        }
        let counter = counter.map(|allocation| Word { allocation, index: 0 });
        items.push(Item::Loop(Loop {
            name: origin.name,
            span: origin.span,
            count,
            until,
            counter,
            is_branch: false,
            is_setup: repeat.is_setup,
            flag: None,
            passes: 1,
            body,
        }));
        Ok(())
    }
}
