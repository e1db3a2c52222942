//! Lowers loops, branches, calls and set-up. A flow has one control item, a body with a count, and a call is inlined:
//!
//! ```text
//! if c { A } else { B }          run A (c != 0) times; run B (c == 0) times
//! call f                   =>    zero f's outputs and temporaries; f's body
//! setup { S }                    run S is_first_run times
//! ```
//!
//! Each such item keeps its kind, a [`Control`]. A count that only the device can compute is stored by a one-thread
//! launch before it.

use std::collections::BTreeSet;

use super::Lowering;
use crate::diagnostic::Result;
use crate::flow::{Control, Count, Counter, Extent, Item, Loop, Origin, Slot, Word};
use crate::graph::{self, Branch, BufferId, Call, Element, Formula, Leaf, Node, Operator, Role, walk};
use crate::ir::Type;
use crate::passes::counters;

/// The counter of a loop whose body is being lowered.
pub(super) struct OpenCounter {
    pub value: Slot,
    /// Its greatest value.
    pub last: u32,
    /// The buffer from which drivers read the counter. It has one only if it is itself a count of threads or
    /// iterations.
    cell: Option<BufferId>,
}

impl Lowering<'_, '_> {
    /// Lowers a count, unless a launch would have to compute it.
    pub(super) fn known_count(&mut self, count: &Formula, origin: &Origin) -> Option<Extent> {
        match count.leaf() {
            Some(Leaf::Number(number)) => Some(Count::Fixed(number.to_f64() as u32)),
            Some(Leaf::Counter(id)) => {
                let (name, counter) = (&self.graph.counters[id], self.counters.get_mut(&id)?);
                let cell = counter.cell.get_or_insert_with(|| self.flow.add_buffer(name.clone(), Element::U32, 1));
                Some(Count::Stored(Word { allocation: *cell, index: 0 }))
            }
            _ => (!count.needs_device()).then(|| Count::Param(self.host_slot(count, Element::U32, origin.span))),
        }
    }

    /// Lowers nodes that run so many times.
    fn counted(&mut self, count: Extent, nodes: &[Node]) -> Result<Vec<Item>> {
        let outer = self.gates.len();
        match count {
            Count::Fixed(0) => self.gates.push(self.flow.params.constant(Type::U32, 0)),
            Count::Param(slot) => self.gates.push(slot),
            _ => {}
        }
        let items = self.nodes(nodes);
        self.gates.truncate(outer);
        items
    }

    pub(super) fn repeat(&mut self, repeat: &graph::Loop, origin: Origin, items: &mut Vec<Item>) -> Result<()> {
        let count = match self.known_count(&repeat.count, &origin) {
            Some(count) => count,
            None => {
                let count = repeat.count.clone().with(Operator::Max, 0).with(Operator::Min, u64::from(u32::MAX));
                Count::Stored(self.store_words(("passes", &origin), [count], items)?[0])
            }
        };
        if let Some(id) = repeat.counter {
            let last = count.fixed().map_or(u32::MAX, |count| count.saturating_sub(1));
            self.counters.insert(
                id,
                OpenCounter { value: self.flow.params.counter(&self.graph.counters[id]), last, cell: None },
            );
        }
        let mut body = self.counted(count, &repeat.body)?;
        let until = repeat.until.as_ref().map(|flag| match flag.fixed().filter(|slice| slice.len > 0) {
            Some(slice) => Ok(Word { allocation: slice.buffer, index: (slice.start / 4) as u32 }),
            None => self.store_words(("flag", &origin), [flag.word(0)], &mut body).map(|[word]| word),
        });
        let until = until.transpose()?;
        if let Some(until) = until {
            self.record_outcome(until, &origin, items, &mut body);
        }
        let counter = repeat.counter.and_then(|id| self.counters.remove(&id));
        if count == Count::Fixed(0) || body.is_empty() {
            return Ok(());
        }
        let counter = counter.filter(|counter| counter.cell.is_some() || counters::is_used(counter.value, &body));
        let value = counter.as_ref().map(|counter| Counter::Value(counter.value));
        let mut repeat = Loop { until, counter: value, ..Loop::new(Control::Repeat, &origin, count, body) };
        if let Some(cell) = counter.and_then(|counter| counter.cell) {
            items.extend(counters::store(&mut repeat, cell, &mut self.flow, &mut self.transfers));
        }
        items.push(Item::Loop(repeat));
        Ok(())
    }

    pub(super) fn branch(&mut self, branch: &Branch, origin: Origin, items: &mut Vec<Item>) -> Result<()> {
        let tests = [Operator::Ne, Operator::Eq].map(|test| branch.condition.clone().with(test, 0));
        // A side may change what the condition reads, so both tests are made first.
        let counts = match tests.each_ref().map(|test| self.known_count(test, &origin)) {
            [Some(then), Some(otherwise)] => [then, otherwise],
            _ => self.store_words(("condition", &origin), tests, items)?.map(Count::Stored),
        };
        for (count, side) in counts.into_iter().zip([&branch.then, &branch.otherwise]) {
            let outer = self.condition;
            self.condition = if let Count::Param(slot) = count { Some(slot) } else { outer };
            let body = if count == Count::Fixed(0) { Vec::new() } else { self.counted(count, side)? };
            self.condition = outer;
            match count {
                Count::Fixed(_) => items.extend(body),
                _ if body.is_empty() => {}
                _ => items.push(Item::Loop(Loop::new(Control::Branch, &origin, count, body))),
            }
        }
        Ok(())
    }

    /// The body takes the call's place, so that launches fuse across it.
    pub(super) fn call(&mut self, call: &Call, origin: Origin, items: &mut Vec<Item>) -> Result<()> {
        let mut slices: Vec<_> = call.temporaries.iter().map(|&buffer| self.graph.whole(buffer).bounds).collect();
        for output in &call.outputs {
            match self.fixed_slice(output) {
                Some(slice) => slices.push(slice),
                None => self.fill(output, &0.into(), super::zeroing::origin(&output.name, origin.span), items)?,
            }
        }
        let body = self.nodes(&call.body).map_err(|error| error.called_at(origin.span))?;
        items.extend(self.zero_before_use(slices, body));
        Ok(())
    }

    pub(super) fn setup(&mut self, nodes: &[Node], origin: Origin, items: &mut Vec<Item>) -> Result<()> {
        let mut body = self.nodes(nodes)?;
        let used: BTreeSet<_> =
            walk(nodes).flat_map(|node| node.kind.written()).map(|view| view.bounds.buffer).collect();
        for buffer in used.into_iter().filter(|&id| matches!(self.graph.buffers[id].role, Role::Temp | Role::Output)) {
            self.zero(self.graph.whole(buffer).bounds, 0, &mut body);
        }
        if !body.is_empty() {
            let count = Count::Param(self.flow.params.is_first_run());
            items.push(Item::Loop(Loop::new(Control::Setup, &origin, count, body)));
        }
        Ok(())
    }
}
