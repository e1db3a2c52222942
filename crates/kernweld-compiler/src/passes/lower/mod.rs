//! Turns a graph into a flow. Each kernel is made as good as it can be alone, and the same whether or not the graph
//! is optimized afterwards. Every choice that affects a float's bits is made here.

mod barriers;
mod bind;
mod contract;
mod hoist;
mod launch;
pub mod regrid;
mod split;
mod support;
pub mod transfer;
mod workgroup_memory;

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::analysis::Use;
use crate::compile::Context;
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::flow::{Body, Extent, Flow, Item, Loop, Task, Transfer};
use crate::graph::{self, BufferId, CounterId, Element, Graph, Node, NodeKind, Role, Slice};
use crate::plan::{Count, Origin, OriginKind, Word};
pub use hoist::HostValues;
use transfer::Transfers;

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
    launches: FxHashMap<launch::Signature, Arc<Body>>,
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
        let until = repeat.until.map(|slice| Word { allocation: slice.buffer, index: (slice.start / 4) as u32 });
        let counter = counter.map(|allocation| Word { allocation, index: 0 });
        items.push(Item::Loop(Loop {
            name: origin.name,
            span: origin.span,
            count,
            until,
            counter,
            is_branch: false,
            flag: None,
            passes: 1,
            body,
        }));
        Ok(())
    }

    /// Zeroes each output and temporary just before its first use. What nothing writes of an output is zero already,
    /// but a temporary may not have its storage to itself.
    fn with_zeroing(&mut self, items: Vec<Item>) -> Vec<Item> {
        let temporaries = self.graph.buffers.iter().filter(|(_, buffer)| buffer.role == Role::Temp);
        let mut pending: FxHashMap<BufferId, Range<u64>> =
            temporaries.map(|(id, buffer)| (id, 0..buffer.bytes())).collect();
        for item in &items {
            item.for_each_use(&mut |id, Use { bytes, writes, .. }| {
                let buffer = &self.flow.buffers[id];
                if writes && buffer.role == Role::Output {
                    let size = buffer.element.size();
                    let bytes = bytes.start / size * size..bytes.end.next_multiple_of(size);
                    let hull = pending.entry(id).or_insert(bytes.clone());
                    *hull = hull.start.min(bytes.start)..hull.end.max(bytes.end);
                }
            });
        }
        for (id, output) in self.graph.buffers.iter().filter(|(_, buffer)| buffer.role == Role::Output) {
            let written = pending.get(&id).cloned().unwrap_or_default();
            let ends = [0..written.start, written.end..output.bytes()].into_iter().filter(|end| !end.is_empty());
            self.flow.unwritten.extend(ends.map(|end| Slice {
                buffer: id,
                start: end.start,
                len: end.end - end.start,
            }));
        }
        let mut zeroed = Vec::new();
        for item in items {
            item.for_each_use(&mut |id, found| {
                if let Some(bytes) = pending.remove(&id) {
                    let buffer = &self.flow.buffers[id];
                    let origin =
                        Origin { name: format!("zero {}", buffer.name), span: buffer.span, kind: OriginKind::Zeroing };
                    // Shared out as its first user shares it out, the fill can fuse with that user.
                    let shares = found.owner.and_then(|owner| {
                        Some((owner.offsets.start.max(0) as u64, u64::try_from(owner.stride?).ok()?))
                    });
                    // An offset within the stride is a field of the first element.
                    let (first, stride) = shares.unwrap_or((bytes.start, 0));
                    let size = buffer.element.size();
                    let start = bytes.start.min(if stride <= first { first } else { 0 }) / size * size;
                    let len = (bytes.end - start)
                        .next_multiple_of(stride.max(size))
                        .next_multiple_of(size)
                        .min(buffer.bytes() - start);
                    let to = Slice { buffer: id, start, len };
                    self.transfer(Transfer::Fill { to, bits: 0, stride }, origin, &mut zeroed);
                }
            });
            zeroed.push(item);
        }
        zeroed
    }
}

/// The position of a buffer in a task's bindings, where it is added if it is new.
pub fn slot_of(buffers: &mut Vec<BufferId>, buffer: BufferId) -> u32 {
    let position = buffers.iter().position(|&known| known == buffer).unwrap_or_else(|| {
        buffers.push(buffer);
        buffers.len() - 1
    });
    position as u32
}

impl Task {
    pub(crate) fn new(body: &Arc<Body>, buffers: Vec<BufferId>, origin: Origin) -> Task {
        Task { body: Arc::clone(body), buffers, origins: vec![origin] }
    }
}
