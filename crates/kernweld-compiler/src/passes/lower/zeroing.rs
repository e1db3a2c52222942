//! Spells out the zeroing that the roles of buffers imply.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Lowering;
use crate::analysis::Use;
use crate::flow::{Item, Origin, OriginKind, Transfer};
use crate::graph::{BufferId, Role, Slice};

impl Lowering<'_, '_> {
    /// Zeroes each output and temporary just before its first use. What nothing writes of an output is zero already,
    /// but a temporary may not have its storage to itself.
    pub(super) fn with_zeroing(&mut self, items: Vec<Item>) -> Vec<Item> {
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
