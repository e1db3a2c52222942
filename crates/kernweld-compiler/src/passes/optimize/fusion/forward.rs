//! Store-to-load forwarding, by scalar replacement. A thread's own cells of a buffer live in variables, with at most
//! one load before the first access and one store after the last. A fused producer then hands its value to its consumer
//! in a register, rounded as the store would have rounded it.

use rustc_hash::FxHashMap;

use crate::analysis::{Form, Site, Sites, Use, UseList};
use crate::diagnostic::Span;
use crate::flow::Sketch;
use crate::ir::{Access, Compare, Cursor, Emit, MemoryId, Op, StmtKind, Type, Value, walk};

/// The most cells of one buffer that a thread keeps in variables.
const MAX_CELLS: usize = 64;

/// One cell that each thread has to itself.
struct Cell {
    memory: MemoryId,
    ty: Type,
    index: Form,
    /// The cells in its buffer.
    len: u32,
    /// The top-level statements that hold its first access and its last store.
    first: usize,
    last_store: usize,
    /// The span of its first store.
    span: Span,
    variables: Option<Variables>,
}

#[derive(Clone, Copy)]
struct Variables {
    current: Access,
    /// What to store in the end. Unlike `current` it never holds the old contents, so their load can often go.
    pending: Access,
    dirty: Access,
}

/// Returns whether it replaced any cell.
pub(super) fn forward_stores(sketch: &mut Sketch) -> bool {
    let sites = sketch.sites();
    let mut positions = Vec::new();
    for (position, stmt) in sketch.kernel.body.iter().enumerate() {
        walk(std::slice::from_ref(stmt), &mut |inner| positions.extend(inner.kind.access().map(|_| position)));
    }
    let mut by_memory: FxHashMap<MemoryId, Vec<(&Site, usize)>> = FxHashMap::default();
    sites
        .sites
        .iter()
        .zip(positions)
        .for_each(|(site, position)| by_memory.entry(site.access.memory).or_default().push((site, position)));

    let mut cells: Vec<Cell> = Vec::new();
    let mut cell_at: FxHashMap<(MemoryId, Value), usize> = FxHashMap::default();
    let numbering = sketch.numbering(&sites);
    for accesses in sketch.kernel.memories.ids().filter_map(|memory| by_memory.get(&memory)) {
        let Some(len) = sketch.binding(accesses[0].0).map(|slot| sketch.lengths[slot]) else { continue };
        let use_of = |site: &Site| sites.use_of(site, numbering.as_ref(), len);
        let own = own_cells(accesses, &sites, use_of).unwrap_or_default();
        let first_store = |same: &[(&Site, usize)]| same.iter().position(|(site, _)| site.writes);
        // A record's stores move all together or not at all, so that they can still become one.
        let gains = own.iter().any(|same| first_store(same).is_some_and(|first| first + 1 < same.len()));
        for same in own.into_iter().filter(|_| gains) {
            let Some(first_store) = first_store(&same) else { continue };
            cell_at.extend(same.iter().map(|(site, _)| ((site.access.memory, site.access.index), cells.len())));
            let Site { access: Access { memory, ty, .. }, index, span, .. } = same[first_store].0;
            let last_store =
                same.iter().filter(|(site, _)| site.writes).map(|(_, position)| *position).max().unwrap_or(0);
            let len = (len / ty.size()) as u32;
            cells.push(Cell {
                memory: *memory,
                ty: *ty,
                index: index.clone(),
                len,
                first: same[0].1,
                last_store,
                span: *span,
                variables: None,
            });
        }
    }
    if cells.is_empty() {
        return false;
    }
    let mut around: FxHashMap<usize, (Vec<usize>, Vec<usize>)> = FxHashMap::default();
    for (number, cell) in cells.iter().enumerate() {
        around.entry(cell.first).or_default().0.push(number);
        around.entry(cell.last_store).or_default().1.push(number);
    }
    sketch.kernel.rebuild(|cursor, body| {
        for (position, stmt) in body.into_iter().enumerate() {
            let (opening, closing) = around.remove(&position).unwrap_or_default();
            cursor.span = stmt.span;
            opening.into_iter().for_each(|cell| cells[cell].open(cursor));
            cursor.rewrite(vec![stmt], &mut |cursor, kind| match kind
                .access()
                .and_then(|access| cell_at.get(&(access.memory, access.index)))
            {
                Some(&cell) => cells[cell].access(cursor, &kind),
                None => cursor.push(kind),
            });
            closing.into_iter().for_each(|cell| cells[cell].close(cursor));
        }
    });
    true
}

/// The accesses to one buffer, by cell, if every access goes to a fixed cell of the thread's own.
fn own_cells<'a>(
    accesses: &[(&'a Site, usize)],
    sites: &Sites,
    use_of: impl Fn(&Site) -> Use,
) -> Option<Vec<Vec<(&'a Site, usize)>>> {
    let reference = accesses[0].0;
    let mut cells: Vec<Vec<(&Site, usize)>> = Vec::new();
    let mut uses = UseList::new();
    for &(site, position) in accesses {
        let is_fixed =
            site.index.atoms().all(|atom| matches!(sites.facts.op(atom), Some(Op::Builtin(_) | Op::Param(_))));
        let is_alike =
            site.access.ty.size() == reference.access.ty.size() && site.index.terms() == reference.index.terms();
        if site.atomic || !is_fixed || !is_alike || cells.len() > MAX_CELLS {
            return None;
        }
        use_of(site).add_to(&mut uses);
        match cells.iter_mut().find(|cell| cell[0].0.index == site.index) {
            Some(cell) => cell.push((site, position)),
            None => cells.push(vec![(site, position)]),
        }
    }
    uses.iter().all(|a| uses.iter().all(|b| a.stays_in_thread(b))).then_some(cells)
}

impl Cell {
    fn open(&mut self, cursor: &mut Cursor<'_>) {
        let (index, len) = (self.index.emit(cursor), cursor.u32(self.len));
        let guard = Some(cursor.compare(Compare::Lt, index, len));
        let old = cursor.load(Access { memory: self.memory, ty: self.ty, index, guard });
        let (zero, clean) = (cursor.constant(self.ty.register(), 0), cursor.bool(false));
        self.variables = Some(Variables {
            current: cursor.variable(old),
            pending: cursor.variable(zero),
            dirty: cursor.variable(clean),
        });
    }

    fn access(&self, cursor: &mut Cursor<'_>, kind: &StmtKind) {
        let Some(Variables { current, pending, dirty }) = self.variables else {
            unreachable!("opened before its first access")
        };
        match *kind {
            StmtKind::Store(Access { guard, .. }, value) => {
                let value = cursor.op(self.ty.register(), Op::Bitcast(value));
                let value = cursor.as_stored(value, self.ty);
                let stored = cursor.bool(true);
                for (variable, value) in [(current, value), (pending, value), (dirty, stored)] {
                    cursor.store(Access { guard, ..variable }, value);
                }
            }
            StmtKind::Let(result, Op::Load(Access { guard, .. })) => {
                let value = cursor.load(Access { guard, ..current });
                cursor.define(result, value);
            }
            _ => unreachable!("only plain accesses are forwarded"),
        }
    }

    fn close(&self, cursor: &mut Cursor<'_>) {
        let Some(Variables { pending, dirty, .. }) = self.variables else {
            unreachable!("opened before its first access")
        };
        cursor.span = self.span;
        let (index, value, guard) = (self.index.emit(cursor), cursor.load(pending), Some(cursor.load(dirty)));
        cursor.store(Access { memory: self.memory, ty: self.ty, index, guard }, value);
    }
}
