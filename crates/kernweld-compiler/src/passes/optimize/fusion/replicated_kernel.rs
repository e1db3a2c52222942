//! Writes the kernel for [replication](super::replication): a replica of the producer, a barrier, and the reader.

use std::ops::Range;
use std::sync::Arc;

use super::merge::{Part, finish};
use crate::analysis::{Footprint, RangeSet};
use crate::flow::{Body, Count, ONE, ParamTable, Sketch};
use crate::ir::{
    Access, Binary, Block, Builtin, Compare, Cursor, Emit, Fence, Kernel, Memory, MemoryId, StmtKind, Type, Value,
};
use crate::passes::simplify::simplify;

/// The most bytes of one buffer that a workgroup keeps, and in a buffer that has a snapshot.
pub(super) const MAX_BYTES: u64 = 16 << 10;

/// What a replica needs of one of the producer's buffers.
pub(super) struct Needs {
    /// The bytes that it reads from memory, as they were before the producer.
    pub old: Range<u64>,
    /// The bytes that it keeps in workgroup memory, if any.
    kept: Range<u64>,
}

impl Needs {
    /// `None` if there are too many bytes to keep, or if the old ones have gaps, which nothing may have written.
    pub fn of(producer: &Footprint, reader: Option<&Footprint>) -> Option<Needs> {
        let read = |footprint: &Footprint| -> RangeSet {
            footprint.uses.iter().filter(|found| found.reads).map(|found| found.bytes.clone()).collect()
        };
        let hull = |set: &RangeSet| set.hull_within(&(0..u64::MAX)).unwrap_or(0..0);
        let (mut old, wanted) = (read(producer), reader.map(read).unwrap_or_default());
        if !producer.writes() || !producer.reads_back && wanted.ranges().next().is_none() {
            return Some(Needs { old: hull(&old), kept: 0..0 });
        }
        if !wanted.ranges().all(|range| producer.overwritten.covers(range)) {
            old.extend(&wanted);
        }
        let kept = producer.uses.iter().map(|found| found.bytes.clone()).chain(wanted.ranges()).collect();
        let (kept, has_gaps) = (hull(&kept), old.ranges().nth(1).is_some());
        (kept.end - kept.start <= MAX_BYTES && !has_gaps).then(|| Needs { old: hull(&old), kept })
    }
}

/// Where a replica's accesses to one buffer go, by the fused kernel's bindings.
struct Route {
    /// The buffer or its snapshot, and the buffer itself.
    source: u32,
    target: u32,
    own: Option<Kept>,
}

/// A workgroup's copy of some cells of a buffer.
struct Kept {
    memory: MemoryId,
    ty: Type,
    first: u32,
    /// The cells that start as they are in the buffer.
    old: Range<u32>,
}

impl Kept {
    fn at(&self, cursor: &mut Cursor<'_>, access: Access) -> Access {
        Access { memory: self.memory, index: cursor.binary_u32(Binary::Sub, access.index, self.first), ..access }
    }
}

/// The parts are the producer on its snapshots, the producer on its own buffers, and the reader.
pub(super) fn join(parts: &[Part], size: [u32; 3], lengths: Vec<u64>, params: &ParamTable) -> Option<Arc<Body>> {
    let [replica, producer, reader] = parts else { return None };
    let (mut kernel, threads) = (Kernel::new(Some(size)), size.iter().product::<u32>());
    let mut routes = Vec::new();
    for (slot, own) in producer.body.footprints.iter().enumerate() {
        let Some((source, target)) = replica.slots[slot].zip(producer.slots[slot]) else { continue };
        let other = reader.slots.iter().position(|&other| other == Some(target));
        let Needs { old, kept } = Needs::of(own, other.map(|other| &reader.body.footprints[other]))?;
        let mut route = Route { source, target, own: None };
        if !kept.is_empty() {
            let ty = cell_type([(&producer.body.kernel, Some(slot)), (&reader.body.kernel, other)])?;
            let cells = |bytes: u64| (bytes / ty.size()) as u32;
            let len = cells(kept.end - kept.start).max(1);
            let memory = kernel.memories.push(Memory::Workgroup { ty, len, zeroed: false });
            route.own = Some(Kept { memory, ty, first: cells(kept.start), old: cells(old.start)..cells(old.end) });
        }
        routes.push(route);
    }
    let free_threads = |body: &Body| body.fixed_grid()?.into_iter().try_fold(1, u32::checked_mul);
    let mut grid = reader.body.grid;
    if reader.body.kernel.workgroup.is_none() {
        grid = [Count::Fixed(free_threads(&reader.body).filter(|&count| count < 1 << 31)?.div_ceil(threads)), ONE, ONE];
    }
    kernel.rebuild(|cursor, _| {
        let thread = cursor.local_index(size);
        load_old_cells(cursor, &routes, thread, threads);
        let body = replica.import(cursor);
        let (body, ()) = cursor.nested(|cursor| route_producer(cursor, body, &routes));
        let [zero, one] = [0, 1].map(|number| cursor.u32(number));
        if producer.body.kernel.workgroup.is_some() {
            let (body, ()) = cursor.nested(|cursor| cursor.with_group_id(body, [zero; 3], [one; 3], size));
            store_in_first_workgroup(cursor, body);
        } else {
            let end = cursor.u32(free_threads(&producer.body)?);
            cursor.count_from(thread, end, threads, |cursor, number| {
                let id = params.emit_coordinates(number, &producer.body.grid, cursor);
                let (body, ()) = cursor.nested(|cursor| cursor.with_global_id(body, id));
                store_in_first_workgroup(cursor, body);
            });
        }
        cursor.push(StmtKind::Barrier(Fence::Workgroup));
        let body = reader.import(cursor);
        let (body, ()) = cursor.nested(|cursor| route_reader(cursor, body, &routes));
        if reader.body.kernel.workgroup.is_some() {
            cursor.append(body);
        } else {
            let (number, end) = (cursor.builtin(Builtin::GlobalId(0)), cursor.u32(free_threads(&reader.body)?));
            let inside = cursor.compare(Compare::Lt, number, end);
            cursor.when(inside, |cursor| {
                let id = params.emit_coordinates(number, &reader.body.grid, cursor);
                cursor.with_global_id(body, id);
            });
        }
        Some(())
    })?;
    let mut sketch = Sketch { kernel, grid, lengths };
    simplify(&mut sketch, params);
    Some(finish(sketch, &parts[1..]))
}

/// The one type of whole words with which some kernels plainly access a binding of theirs.
fn cell_type(bindings: [(&Kernel, Option<usize>); 2]) -> Option<Type> {
    let mut types = Vec::new();
    for (kernel, slot) in bindings.into_iter().filter(|(_, slot)| slot.is_some()) {
        for kind in kernel.accesses() {
            let access = kind.access().filter(|access| kernel.binding_of(access.memory) == slot);
            types.extend(access.map(|access| Some(access.ty).filter(|ty| ty.size() >= 4 && !kind.is_atomic())));
        }
    }
    types.iter().all(|ty| *ty == types[0]).then(|| types[0])?
}

fn load_old_cells(cursor: &mut Cursor<'_>, routes: &[Route], thread: Value, threads: u32) {
    for Route { source, own, .. } in routes {
        let Some(own) = own.as_ref().filter(|own| !own.old.is_empty()) else { continue };
        let (memory, count) = (cursor.kernel().binding_memory(*source), cursor.u32(own.old.end - own.old.start));
        cursor.count_from(thread, count, threads, |cursor, offset| {
            let index = cursor.binary_u32(Binary::Add, offset, own.old.start);
            let from = Access { memory, ty: own.ty, index, guard: None };
            let (value, to) = (cursor.load(from), own.at(cursor, from));
            cursor.store(to, value);
        });
        cursor.push(StmtKind::Barrier(Fence::Workgroup));
    }
}

/// Sends a replica's loads to the workgroup's copies, and its stores both there and to the buffers themselves.
fn route_producer(cursor: &mut Cursor<'_>, body: Block, routes: &[Route]) {
    cursor.rewrite(body, &mut |cursor, mut kind| {
        let slot = kind.access().and_then(|access| cursor.kernel().binding_of(access.memory));
        let (Some(access), Some(route)) =
            (kind.access(), routes.iter().find(|route| Some(route.source as usize) == slot))
        else {
            return cursor.push(kind);
        };
        if let StmtKind::Store(_, value) = kind {
            let memory = cursor.kernel().binding_memory(route.target);
            cursor.store(Access { memory, ..access }, value);
        }
        match &route.own {
            Some(own) => kind.access_mut().into_iter().for_each(|access| *access = own.at(cursor, *access)),
            None if kind.writes() => return,
            None => {}
        }
        cursor.push(kind);
    });
}

/// This comes after the replica's own ids are in place, since it needs the real workgroup's.
fn store_in_first_workgroup(cursor: &mut Cursor<'_>, body: Block) {
    let is_first = cursor.is_first(Builtin::GroupId);
    cursor.rewrite(body, &mut |cursor, mut kind| {
        if let StmtKind::Store(access, _) = &mut kind
            && cursor.kernel().binding_of(access.memory).is_some()
        {
            access.guard = Some(cursor.and(access.guard, is_first));
        }
        cursor.push(kind);
    });
}

fn route_reader(cursor: &mut Cursor<'_>, body: Block, routes: &[Route]) {
    cursor.rewrite(body, &mut |cursor, mut kind| {
        if let Some(access) = kind.access_mut()
            && let Some(slot) = cursor.kernel().binding_of(access.memory)
            && let Some(Route { own: Some(own), .. }) = routes.iter().find(|route| route.target as usize == slot)
        {
            *access = own.at(cursor, *access);
        }
        cursor.push(kind);
    });
}
