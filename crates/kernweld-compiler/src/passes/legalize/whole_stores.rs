//! Makes a conditional store unconditional, where its thread has loaded the cell anyway (part of the pass `coarsen`).
//!
//! A GPU's cache is very slow to change part of a sector that it holds. A kernel that stored to one cell in ten ran at a
//! fifth of an H200's bandwidth. Storing every cell moves more bytes, but it fills the sectors, and can be made wide:
//!
//! ```text
//! old = a[i]                   old = a[i]
//! if c: a[i] = new      =>     a[i] = c ? new : old
//! ```

use rustc_hash::FxHashMap;

use crate::flow::{Body, ParamTable, Sketch};
use crate::ir::{Access, Cursor, Emit, If, Op, Stmt, StmtKind, Value, walk};
use crate::passes::simplify::simplify;

/// A store, with the condition under which it runs and the arithmetic that only it needs.
struct Conditional<'a> {
    condition: Value,
    before: &'a [Stmt],
    access: Access,
    value: Value,
}

impl Conditional<'_> {
    fn of(kind: &StmtKind) -> Option<Conditional<'_>> {
        let is_cheap = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Let(_, op) if op.is_pure() && op.is_exact());
        match kind {
            &StmtKind::Store(access @ Access { guard: Some(condition), .. }, value) => {
                Some(Conditional { condition, before: &[], access: Access { guard: None, ..access }, value })
            }
            StmtKind::If(If { condition, then, otherwise, merges }) if otherwise.is_empty() && merges.is_empty() => {
                let (&Stmt { kind: StmtKind::Store(access, value), .. }, before) = then.split_last()? else {
                    return None;
                };
                before.iter().all(is_cheap).then_some(Conditional { condition: *condition, before, access, value })
            }
            _ => None,
        }
    }

    fn emit_always(&self, cursor: &mut Cursor<'_>, old: Value) {
        cursor.append(self.before.iter().cloned());
        let new = cursor.op(self.access.ty, Op::Bitcast(self.value));
        let value = cursor.select(self.condition, new, old);
        cursor.store(self.access, value);
    }
}

/// `None` if there is no such store.
pub(super) fn with_whole_stores(body: &Body, params: &ParamTable) -> Option<Body> {
    let has_one = body.kernel.body.iter().any(|stmt| Conditional::of(&stmt.kind).is_some());
    (body.kernel.workgroup.is_none() && has_one).then_some(())?;
    // No other thread may touch the cell, or this store could undo one of theirs.
    let is_own = |access: Access| {
        let uses = body.kernel.binding_of(access.memory).map_or(&[][..], |binding| &body.footprints[binding].uses);
        access.ty.size() >= 4 && !uses.is_empty() && uses.iter().all(|a| uses.iter().all(|b| a.stays_in_thread(b)))
    };
    let (mut sketch, mut is_changed) = (Sketch::clone(body), false);
    sketch.kernel.rebuild(|cursor, statements| {
        // What each cell holds that has been loaded without a guard.
        let mut loaded = FxHashMap::<Access, Value>::default();
        for stmt in statements {
            cursor.span = stmt.span;
            let store = Conditional::of(&stmt.kind).filter(|store| is_own(store.access));
            match store.and_then(|store| Some((*loaded.get(&store.access)?, store))) {
                Some((old, store)) => {
                    store.emit_always(cursor, old);
                    is_changed = true;
                }
                None => cursor.append([stmt.clone()]),
            }
            walk(std::slice::from_ref(&stmt), &mut |inner| {
                if let Some(written) = inner.kind.access().filter(|_| inner.kind.writes()) {
                    loaded.retain(|known, _| known.memory != written.memory);
                }
            });
            if let StmtKind::Let(value, Op::Load(access @ Access { guard: None, .. })) = stmt.kind {
                loaded.insert(access, value);
            }
        }
    });
    is_changed.then(|| {
        simplify(&mut sketch, params);
        sketch.analyze()
    })
}
