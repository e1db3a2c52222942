//! Makes zero-initialization explicit. Outputs and temporaries start each run, and each call, as zero. So each gets a
//! fill just before its first use:
//!
//! ```text
//! atomic_add(y[x[i]], 1)    =>    y[i] = 0
//!                                 atomic_add(y[x[i]], 1)
//! ```
//!
//! Later passes need not know the rule. Dead-store elimination removes the fills that are overwritten, and others fuse.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Lowering;
use crate::analysis::Use;
use crate::diagnostic::Span;
use crate::flow::{Item, Origin, OriginKind, Transfer};
use crate::graph::{BufferId, NodeKind, Role, Slice, walk};

pub(super) fn origin(buffer: &str, span: Span) -> Origin {
    Origin { name: format!("zero {buffer}"), span, kind: OriginKind::Zeroing }
}

impl Lowering<'_, '_> {
    /// Adds the zeroing to the whole graph's items. Of an output, only the range that the graph writes is zeroed, since
    /// the rest stays zero from run to run. A temporary may share its storage, so all of it is.
    pub(super) fn with_zeroing(&mut self, items: Vec<Item>) -> Vec<Item> {
        let calls = walk(&self.graph.nodes)
            .filter_map(|node| if let NodeKind::Call(call) = &node.kind { Some(call) } else { None });
        let of_calls: FxHashSet<BufferId> = calls.flat_map(|call| &call.temporaries).copied().collect();
        let mut written = FxHashMap::<BufferId, Range<u64>>::default();
        for item in &items {
            item.for_each_use(&mut |id, Use { bytes, writes, .. }| {
                let buffer = &self.flow.buffers[id];
                if writes && buffer.role == Role::Output {
                    let size = buffer.element.size();
                    let bytes = bytes.start / size * size..bytes.end.next_multiple_of(size);
                    let hull = written.entry(id).or_insert(bytes.clone());
                    *hull = hull.start.min(bytes.start)..hull.end.max(bytes.end);
                }
            });
        }
        let mut slices = Vec::new();
        for (id, buffer) in self.graph.buffers.iter() {
            let slice = |bytes: Range<u64>| Slice { buffer: id, start: bytes.start, len: bytes.end - bytes.start };
            if buffer.role == Role::Output {
                let written = written.remove(&id).unwrap_or_default();
                let ends = [0..written.start, written.end..buffer.bytes()].into_iter().filter(|end| !end.is_empty());
                self.flow.unwritten.extend(ends.map(slice));
                slices.push(slice(written));
            } else if buffer.role == Role::Temp && !of_calls.contains(&id) {
                slices.push(slice(0..buffer.bytes()));
            }
        }
        self.zeroed(slices, items, true).0
    }

    /// Adds the zeroing to a call's items. An output that they do not use is zeroed after them.
    pub(super) fn zero_before_use(&mut self, slices: Vec<Slice>, items: Vec<Item>) -> Vec<Item> {
        let (mut items, unused) = self.zeroed(slices, items, false);
        unused.into_iter().for_each(|slice| self.zero(slice, 0, &mut items));
        items
    }

    /// Zeroes each slice just before the first use of its buffer, and also gives the slices whose buffers are never
    /// used. With `may_widen`, the rest of each buffer should be zero too, so a fill may go past its slice.
    fn zeroed(&mut self, slices: Vec<Slice>, items: Vec<Item>, may_widen: bool) -> (Vec<Item>, Vec<Slice>) {
        let mut pending = FxHashMap::<BufferId, Vec<Slice>>::default();
        slices
            .iter()
            .filter(|slice| slice.len > 0)
            .for_each(|&slice| pending.entry(slice.buffer).or_default().push(slice));
        let mut zeroed = Vec::new();
        for item in items {
            item.for_each_use(&mut |id, found| {
                for slice in pending.remove(&id).unwrap_or_default() {
                    // If each thread of the fill takes the same cells as that thread of the first user, the two can
                    // fuse.
                    let shares = found.owner.as_ref().and_then(|owner| {
                        Some((owner.offsets.start.max(0) as u64, u64::try_from(owner.stride?).ok()?))
                    });
                    let (first, stride) = shares.unwrap_or((slice.start, 0));
                    self.zero(
                        if may_widen { self.in_whole_shares(slice, first, stride) } else { slice },
                        stride,
                        &mut zeroed,
                    );
                }
            });
            zeroed.push(item);
        }
        (zeroed, slices.into_iter().filter(|slice| pending.contains_key(&slice.buffer)).collect())
    }

    /// Widens a slice to the shares of threads that have `stride` bytes each, from byte `first` on.
    fn in_whole_shares(&self, slice: Slice, first: u64, stride: u64) -> Slice {
        let buffer = &self.flow.buffers[slice.buffer];
        let size = buffer.element.size();
        // An offset within the stride is a field of the first element.
        let start = slice.start.min(if stride <= first { first } else { 0 }) / size * size;
        let len = (slice.range().end - start).next_multiple_of(stride.max(size)).next_multiple_of(size);
        Slice { start, len: len.min(buffer.bytes() - start), ..slice }
    }

    pub(super) fn zero(&mut self, to: Slice, stride: u64, items: &mut Vec<Item>) {
        let buffer = &self.flow.buffers[to.buffer];
        self.transfer(Transfer::Fill { to, bits: 0, stride }, origin(&buffer.name, buffer.span), items);
    }
}
