//! What a loop has to be like for its iterations to become threads.

use crate::analysis::is_index;
use crate::flow::Sketch;
use crate::ir::{Binary, Carry, Compare, Kernel, Loop, Memory, Op, Stmt, StmtKind, Value};

/// `for (counter = initial; counter < end; counter += step)`
pub(super) struct Counted {
    pub counter: Carry,
    pub end: Value,
    pub step: Value,
}

impl Counted {
    /// Recognizes such a loop, if the counter is all that one iteration hands to the next.
    pub fn of(kind: &StmtKind, kernel: &Kernel) -> Option<Counted> {
        let StmtKind::Loop(Loop { carried, test, condition, .. }) = kind else { return None };
        let (&[counter], [_]) = (&carried[..], &test[..]) else { return None };
        let definitions = kernel.definitions();
        let (Op::Compare(Compare::Lt, tested, end), Op::Binary(Binary::Add, a, b)) =
            (definitions[*condition]?, definitions[counter.next]?)
        else {
            return None;
        };
        let step = if a == counter.current { b } else { Some(a).filter(|_| b == counter.current)? };
        let keeps_state = kernel.memories.items().iter().any(|memory| matches!(memory, Memory::Private { .. }));
        (tested == counter.current && is_index(kernel.types[tested]) && !keeps_state).then_some(Counted {
            counter,
            end,
            step,
        })
    }
}

/// Whether no thread touches what another writes.
pub(super) fn has_independent_threads(sketch: &Sketch) -> bool {
    let footprints = sketch.clone().analyze().footprints;
    footprints
        .iter()
        .all(|footprint| footprint.uses.iter().all(|a| footprint.uses.iter().all(|b| a.stays_in_thread(b))))
}

pub(super) fn only_computes(stmt: &Stmt) -> bool {
    matches!(stmt.kind, StmtKind::Let(_, op) if op.is_pure() || matches!(op, Op::Load(_)))
}
