//! Cuts each buffer to the part that held lengths use (part of the pass `dead-stores`).
//!
//! Tiles and bands find a buffer's rows and planes from its length. The capacity behind a length in a param says nothing of
//! those, and would also be what second buffers and temporaries take:
//!
//! ```text
//! t: 1,000,000 cells                          t: 3,072 cells
//! t[j * 64 + i] = ...   64 x 48 threads  =>   t[j * 64 + i] = ...   64 x 48 threads
//! ```
//!
//! A buffer that the caller sees still gets an allocation of its declared length.

use std::sync::Arc;

use crate::flow::{Body, ByBody, Flow, Item, Sketch, for_each_task};
use crate::ir::Builtin;
use crate::passes::Context;

pub fn cut_capacities(flow: &mut Flow, context: &mut Context<'_>) {
    let (mut ends, mut pitches) = (flow.buffers.table(0), flow.buffers.table(1));
    for item in &flow.items {
        item.for_each_use(&mut |buffer, found| ends[buffer] = found.bytes.end.max(ends[buffer]));
    }
    let mut known = ByBody::default();
    for_each_task(&flow.items, &mut |task| {
        for (&buffer, pitch) in task.buffers.iter().zip(known.recall(&task.body, (), || outer_pitches(&task.body))) {
            pitches[buffer] = pitch.max(pitches[buffer]);
        }
    });
    for id in flow.buffers.ids().filter(|id| context.is_declared(*id) && ends[*id] > 0) {
        // A buffer of which only the interior is used still has whole rows.
        let (buffer, bytes) = (&mut flow.buffers[id], ends[id].next_multiple_of(pitches[id]));
        if bytes < buffer.bytes() {
            buffer.shape = vec![bytes.div_ceil(buffer.element.size())];
        }
    }
    let mut items = std::mem::take(&mut flow.items);
    give_lengths(&mut items, flow, &mut ByBody::default());
    flow.items = items;
}

/// For each binding, the most bytes from one row or plane of threads to the next.
fn outer_pitches(body: &Body) -> Vec<u64> {
    let (sites, mut pitches) = (body.sites(), vec![1; body.lengths.len()]);
    for (site, binding) in sites.sites.iter().filter_map(|site| Some((site, body.binding(site)?))) {
        let strides = [1, 2].into_iter().filter_map(|axis| sites.id(Builtin::GlobalId(axis)));
        let cells = strides.map(|id| site.index.coefficient(id).unsigned_abs()).max().unwrap_or(0);
        pitches[binding] = pitches[binding].max(cells * site.access.ty.size());
    }
    pitches
}

fn give_lengths(items: &mut [Item], flow: &Flow, known: &mut ByBody<Vec<u64>, Arc<Body>>) {
    for item in items {
        match item {
            Item::Task(task) => {
                let (old, lengths) = (Arc::clone(&task.body), task.buffers.iter().map(|&it| flow.buffers[it].bytes()));
                let lengths: Vec<u64> = lengths.collect();
                task.body = known.recall(&old, lengths.clone(), || {
                    let body = Body::new(Sketch { lengths, ..Sketch::clone(&old) }, old.footprints.clone(), old.work);
                    Arc::new(Body { width: old.width, transfer: old.transfer, product: old.product, ..body })
                });
            }
            Item::Loop(repeat) => give_lengths(&mut repeat.body, flow, known),
            Item::Barrier => {}
        }
    }
}
