//! What each watcher is shown: one access by the threads of one workgroup.

use crate::diagnostic::Span;
use crate::graph::{Function, Graph, Slice};
use crate::interpret::{Columns, Shape};
use crate::ir::{Access, Memory, Stmt, StmtKind, Value};

/// The workgroup that is running.
#[derive(Clone, Copy, Default)]
pub(super) struct Group {
    pub shape: Shape,
    pub first_thread: u32,
}

impl Group {
    /// What the thread in a lane does at a place.
    pub fn place(self, span: Span, lane: usize, action: &str) -> Witness {
        place(span, self.shape.global_id(self.first_thread.wrapping_add(lane as u32)), action)
    }
}

type Witness = (Span, Option<[u32; 3]>, String);

pub(super) fn place(span: Span, thread: [u32; 3], action: &str) -> Witness {
    let name = match thread {
        [x, 0, 0] => x.to_string(),
        [x, y, 0] => format!("({x}, {y})"),
        [x, y, z] => format!("({x}, {y}, {z})"),
    };
    (span, Some(thread), format!("thread {name} {action}"))
}

#[derive(Clone, Copy)]
pub(super) struct Moment<'m> {
    pub graph: &'m Graph,
    pub function: &'m Function,
    pub group: Group,
    pub stmt: &'m Stmt,
    pub access: Access,
    pub memory: Memory,
    /// What the memory is bound to, if that is a buffer.
    pub slice: Option<Slice>,
    pub running: &'m [usize],
    pub columns: &'m Columns,
}

impl Moment<'_> {
    /// The lanes whose access is in bounds, each with its cell.
    pub fn cells(&self) -> impl Iterator<Item = (usize, u64)> {
        let (guards, indices) = (self.access.guard.map(|guard| &self.columns[guard]), &self.columns[self.access.index]);
        self.running
            .iter()
            .filter(move |&&lane| guards.is_none_or(|guards| guards[lane] != 0))
            .map(|&lane| (lane, indices[lane]))
    }

    pub fn stored(&self) -> Option<Value> {
        if let StmtKind::Store(_, value) = self.stmt.kind { Some(value) } else { None }
    }
}

pub(super) fn verb(writes: bool, is_atomic: bool) -> &'static str {
    match (writes, is_atomic) {
        (true, true) => "atomically updates",
        (true, false) => "writes",
        (false, _) => "reads",
    }
}
