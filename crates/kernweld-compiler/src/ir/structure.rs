//! Turns early exits into flags and single-exit regions.

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::FxHashMap;

use super::{Access, Binary, Cursor, Emit, If, Label, Loop, Op, Stmt, StmtKind, Unary, Value};
use crate::diagnostic::Span;

/// Up to this depth, the code after an exit is nested under the exit's condition, which the analysis reads best.
/// Deeper down it is predicated in place, so that a long run of `return`s does not become deep nesting.
const NEST_EXITS_TO_DEPTH: usize = 16;

/// A statement that may leave early.
pub(super) enum Draft {
    Stmt(Stmt),
    If { condition: Value, then: Region, otherwise: Region, span: Span },
    Scope(Label, Region),
    Loop { label: Label, body: Region, span: Span },
    Exit(Label),
}

#[derive(Default)]
pub(super) struct Region {
    drafts: VecDeque<Draft>,
    /// The labels outside it that it may leave to.
    exits: BTreeSet<Label>,
    always_exits: bool,
}

impl Draft {
    fn exits(&self) -> BTreeSet<Label> {
        match self {
            Draft::Stmt(_) => BTreeSet::new(),
            Draft::Exit(label) => BTreeSet::from([*label]),
            Draft::If { then, otherwise, .. } => &then.exits | &otherwise.exits,
            Draft::Scope(label, body) | Draft::Loop { label, body, .. } => &body.exits - &BTreeSet::from([*label]),
        }
    }

    fn always_exits(&self) -> bool {
        match self {
            Draft::Stmt(_) | Draft::Loop { .. } => false,
            Draft::Exit(_) => true,
            Draft::If { then, otherwise, .. } => then.always_exits && otherwise.always_exits,
            Draft::Scope(label, body) => body.always_exits && !body.exits.contains(label),
        }
    }
}

impl Region {
    /// Appends a statement, unless nothing reaches it.
    pub(super) fn push(&mut self, draft: Draft) {
        if !self.always_exits {
            self.exits.extend(draft.exits());
            self.always_exits = draft.always_exits();
            self.drafts.push_back(draft);
        }
    }

    /// Takes `let ...; if !condition { break }` off the front of a loop's body, and gives the statements, the
    /// condition, and the value that it has when the loop goes on.
    fn take_loop_test(&mut self, label: Label) -> Option<(Vec<Stmt>, Value, bool)> {
        let is_test = |draft: &Draft| matches!(draft, Draft::Stmt(Stmt { kind: StmtKind::Let(_, op), .. }) if op.is_pure() || matches!(op, Op::Load(_)));
        let is_break = |region: &Region| matches!(region.drafts.front(), Some(Draft::Exit(to)) if *to == label);
        let length = self.drafts.iter().position(|draft| !is_test(draft))?;
        let (inner, condition, goes_on) = match &mut self.drafts[length] {
            Draft::Scope(_, body) => body.take_loop_test(label)?,
            Draft::If { condition, then, otherwise, .. } => {
                let goes_on = then.drafts.is_empty() && is_break(otherwise);
                if !(goes_on || otherwise.drafts.is_empty() && is_break(then)) {
                    return None;
                }
                let condition = *condition;
                self.drafts.remove(length);
                (Vec::new(), condition, goes_on)
            }
            _ => return None,
        };
        let outer = self.drafts.drain(..length).filter_map(|draft| match draft {
            Draft::Stmt(stmt) => Some(stmt),
            _ => None,
        });
        let test = outer.chain(inner).collect();
        std::mem::take(self).drafts.into_iter().for_each(|draft| self.push(draft));
        Some((test, condition, goes_on))
    }
}

pub(super) fn structure(cursor: &mut Cursor<'_>, region: Region) {
    Structurer { flags: FxHashMap::default() }.region(cursor, region.drafts, 0);
}

struct Structurer {
    /// For each label, a variable that is true once the thread is leaving to it.
    flags: FxHashMap<Label, Access>,
}

impl Structurer {
    fn region(&mut self, cursor: &mut Cursor<'_>, mut rest: VecDeque<Draft>, depth: usize) {
        let mut running = None;
        while let Some(mut draft) = rest.pop_front() {
            let mut exits = draft.exits();
            let nests = running.is_none() && depth < NEST_EXITS_TO_DEPTH;
            if let Draft::If { then, otherwise, .. } = &mut draft
                && nests
                && (then.always_exits || otherwise.always_exits)
            {
                let goes_on = if then.always_exits { otherwise } else { then };
                goes_on.drafts.append(&mut rest);
                exits.clear();
            }
            match running {
                None => self.draft(cursor, draft, depth),
                Some(running) => {
                    let (block, ()) = cursor.nested(|cursor| self.draft(cursor, draft, depth + 1));
                    block.into_iter().for_each(|stmt| cursor.predicated(running, stmt));
                }
            }
            if !exits.is_empty() && !rest.is_empty() {
                let stays = self.stays(cursor, &exits, running);
                if nests {
                    return cursor.when(stays, |cursor| self.region(cursor, rest, depth + 1));
                }
                running = Some(stays);
            }
        }
    }

    fn draft(&mut self, cursor: &mut Cursor<'_>, draft: Draft, depth: usize) {
        match draft {
            Draft::Stmt(stmt) => cursor.append([stmt]),
            Draft::Exit(label) => {
                let leaving = cursor.bool(true);
                cursor.store(self.flags[&label], leaving);
            }
            Draft::If { condition, then, otherwise, span } => {
                cursor.span = span;
                let [then, otherwise] =
                    [then, otherwise].map(|side| cursor.nested(|cursor| self.region(cursor, side.drafts, depth + 1)).0);
                cursor.push(StmtKind::If(If { condition, then, otherwise, merges: Vec::new() }));
            }
            Draft::Scope(label, body) => {
                self.declare(cursor, label, &body);
                self.region(cursor, body.drafts, depth);
            }
            Draft::Loop { label, mut body, span } => {
                cursor.span = span;
                let own_test = body.take_loop_test(label);
                self.declare(cursor, label, &body);
                let (test, condition) = cursor.nested(|cursor| {
                    let own = own_test.map(|(statements, condition, goes_on)| {
                        cursor.append(statements);
                        if goes_on { condition } else { cursor.unary(Unary::Not, condition) }
                    });
                    self.stays(cursor, &body.exits, own)
                });
                let (body, ()) = cursor.nested(|cursor| self.region(cursor, body.drafts, depth + 1));
                cursor.push(StmtKind::Loop(Loop { carried: Vec::new(), test, condition, body, finite: false }));
            }
        }
    }

    fn declare(&mut self, cursor: &mut Cursor<'_>, label: Label, body: &Region) {
        if body.exits.contains(&label) {
            let leaving = cursor.bool(false);
            self.flags.insert(label, cursor.variable(leaving));
        }
    }

    /// Whether `running` holds and the thread is leaving to none of these labels.
    fn stays(&self, cursor: &mut Cursor<'_>, exits: &BTreeSet<Label>, running: Option<Value>) -> Value {
        let running = running.unwrap_or_else(|| cursor.bool(true));
        exits.iter().fold(running, |running, label| {
            let leaving = cursor.load(self.flags[label]);
            let staying = cursor.unary(Unary::Not, leaving);
            cursor.binary(Binary::And, running, staying)
        })
    }
}
