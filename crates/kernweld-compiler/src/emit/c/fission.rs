//! Loop fission at barriers, as in MCUDA (Stratton et al., 2008).
//!
//! One core runs a whole workgroup, as a loop over its gangs. But no gang may go on from a barrier before the others
//! reach it. So the loop is split there:
//!
//! ```text
//! a = x[i]                 for each gang: frame.a = x[i]; s[k] = frame.a
//! s[k] = a           =>    for each gang: y[i] = frame.a + s[0]
//! barrier
//! y[i] = a + s[0]
//! ```
//!
//! A *collective* statement is a barrier or a subgroup operation, or an `if` or loop around one. The statements between
//! two of them are a *segment*, which runs in a loop over the gangs. What a gang needs in a later segment it keeps in
//! its *frame*. Values that all gangs share are computed once, outside the segments.

use rustc_hash::{FxHashMap, FxHashSet};

use super::shape::{Shape, Shapes};
use super::writer::Writer;
use crate::ir::{Binary, Op, Stmt, StmtKind, Value, any_stmt, walk};

/// The most operations that are repeated at each use of an index, to keep it out of the frame.
const MAX_RECOMPUTED_OPERATIONS: u32 = 8;

pub(super) fn is_collective(kind: &StmtKind) -> bool {
    let waits = |kind: &StmtKind| matches!(kind, StmtKind::Barrier(_)) || is_subgroup_operation(kind);
    waits(kind) || kind.blocks().any(|block| any_stmt(block, &waits))
}

pub(super) fn is_subgroup_operation(kind: &StmtKind) -> bool {
    matches!(kind, StmtKind::Let(_, Op::Subgroup(..)))
}

/// Cuts a block into segments, each with the collective statement that ends it, if one does.
fn segments(block: &[Stmt]) -> impl Iterator<Item = (&[Stmt], Option<&Stmt>)> {
    block.split_inclusive(|stmt| is_collective(&stmt.kind)).map(|piece| match piece.split_last() {
        Some((last, segment)) if is_collective(&last.kind) => (segment, Some(last)),
        _ => (piece, None),
    })
}

/// Where the writer stands in relation to the loop over gangs.
#[derive(Clone, Copy, Default, PartialEq)]
enum Position {
    /// In a statement that one gang runs by itself, as it does every statement of a free kernel.
    #[default]
    Alone,
    BetweenSegments,
    InSegment,
}

#[derive(Default)]
pub(super) struct Fission {
    position: Position,
    pub threads: u32,
    pub gang_threads: u32,
    /// Where the loop over gangs ends, if only the [first threads](super::leaders) run it.
    pub end: Option<String>,
    /// Whether the gangs have a frame each, or use one in turn.
    has_frames: bool,
    framed: FxHashSet<Value>,
    /// Indices that follow from the gang's position, each with its number of operations. They have no variable, so
    /// that the C compiler can see how addresses relate.
    recomputed: FxHashMap<Value, u32>,
    /// The frame's declarations.
    pub fields: Vec<String>,
    /// A gang runs a segment only if all of these hold.
    conditions: Vec<String>,
}

impl Fission {
    /// Stands before the first segment.
    pub fn new(shapes: &Shapes<'_>, threads: u32, gang_threads: u32) -> Fission {
        let (body, mut framed) = (&shapes.facts.kernel.body, FxHashSet::default());
        find_framed(body, &mut framed);
        framed.retain(|&value| shapes[value] != Shape::Shared);
        let has_frames = body.iter().any(|stmt| is_collective(&stmt.kind));
        let (position, recomputed) = (Position::BetweenSegments, find_recomputed(shapes));
        Fission { position, threads, gang_threads, has_frames, framed, recomputed, ..Fission::default() }
    }

    pub fn frames(&self) -> u32 {
        if self.has_frames { self.threads.div_ceil(self.gang_threads) } else { 1 }
    }

    pub fn is_under_way(&self) -> bool {
        self.position != Position::Alone
    }

    pub fn is_recomputed(&self, value: Value) -> bool {
        self.recomputed.contains_key(&value)
    }

    pub fn is_framed(&self, value: Value) -> bool {
        self.framed.contains(&value)
    }
}

/// Collects the values that a collective statement touches, or that a segment uses and does not define.
fn find_framed(block: &[Stmt], framed: &mut FxHashSet<Value>) {
    for (segment, collective) in segments(block) {
        let (mut own, mut used) = (FxHashSet::default(), Vec::new());
        walk(segment, &mut |stmt| {
            own.extend(definitions(&stmt.kind));
            stmt.kind.for_each_operand(|operand| used.push(operand));
        });
        framed.extend(used.into_iter().filter(|value| !own.contains(value)));
        if let Some(Stmt { kind, .. }) = collective {
            framed.extend(definitions(kind));
            kind.for_each_operand(|operand| _ = framed.insert(operand));
            kind.blocks().for_each(|inner| find_framed(inner, framed));
        }
    }
}

fn find_recomputed(shapes: &Shapes<'_>) -> FxHashMap<Value, u32> {
    let mut recomputed = FxHashMap::default();
    walk(&shapes.facts.kernel.body, &mut |stmt| {
        let StmtKind::Let(value, op) = stmt.kind else { return };
        let is_cheap = matches!(
            op,
            Op::Builtin(_) | Op::Bitcast(_) | Op::Convert(_) | Op::Binary(Binary::Add | Binary::Sub | Binary::Mul, ..)
        );
        let mut operations = 1;
        op.for_each_operand(|operand| {
            if shapes[operand] != Shape::Shared {
                operations += recomputed.get(&operand).copied().unwrap_or(MAX_RECOMPUTED_OPERATIONS);
            }
        });
        if is_cheap
            && operations <= MAX_RECOMPUTED_OPERATIONS
            && matches!(shapes[value], Shape::Uniform | Shape::Linear(_))
        {
            recomputed.insert(value, operations);
        }
    });
    recomputed
}

pub(super) fn definitions(kind: &StmtKind) -> Vec<Value> {
    match kind {
        StmtKind::Let(value, _) => vec![*value],
        StmtKind::If(branch) => branch.merges.iter().map(|merge| merge.result).collect(),
        StmtKind::Loop(repeat) => repeat.carried.iter().flat_map(|carry| [carry.current, carry.result]).collect(),
        _ => Vec::new(),
    }
}

impl Writer<'_> {
    pub(super) fn collective_block(&mut self, block: &[Stmt]) {
        for (segment, collective) in segments(block) {
            let (shared, own): (Vec<&Stmt>, _) = (segment.iter())
                .partition(|stmt| matches!(stmt.kind, StmtKind::Let(value, _) if self.shapes[value] == Shape::Shared));
            shared.into_iter().for_each(|stmt| self.stmt(stmt));
            if !self.for_leaders(&own) {
                self.in_gangs(own);
            }
            collective.into_iter().for_each(|stmt| self.stmt(stmt));
        }
    }

    /// Writes statements that each gang runs by itself, in the loop over gangs.
    pub(super) fn in_gangs<'s>(&mut self, stmts: impl IntoIterator<Item = &'s Stmt>) {
        for stmt in stmts {
            self.go_to(Shape::Varying);
            self.fission.position = Position::Alone;
            self.stmt(stmt);
            self.fission.position = Position::InSegment;
        }
    }

    /// Enters or leaves the loop over gangs, so as to stand where a value of this shape is computed.
    pub(super) fn go_to(&mut self, shape: Shape) {
        match (self.fission.position, shape) {
            (Position::InSegment, Shape::Shared) => {
                self.code.close();
                self.fission.position = Position::BetweenSegments;
            }
            (Position::BetweenSegments, Shape::Uniform | Shape::Linear(_) | Shape::Varying) => {
                let gang = self.fission.gang_threads;
                let threads = self.fission.end.clone().unwrap_or_else(|| self.fission.threads.to_string());
                self.code.open(format_args!("for (u32 thread = 0; thread < {threads}; thread += {gang})"));
                if self.fission.has_frames {
                    self.code.line(format_args!("frame = &scratch->frames[thread / {gang}];"));
                }
                if !self.fission.conditions.is_empty() {
                    self.code.line(format_args!("if (!({})) continue;", self.fission.conditions.join(" && ")));
                }
                self.fission.position = Position::InSegment;
            }
            _ => {}
        }
    }

    pub(super) fn skipping_gangs_outside(&mut self, mask: &str, write: impl FnOnce(&mut Self)) {
        if !self.fission.is_under_way() {
            return write(self);
        }
        self.go_to(Shape::Shared);
        self.fission.conditions.push(self.any(mask));
        write(self);
        self.go_to(Shape::Shared);
        self.fission.conditions.pop();
    }

    /// Whether the mask holds any of the threads that run this statement: the gang's, or the workgroup's.
    pub(super) fn any_in_scope(&mut self, mask: &str) -> String {
        if !self.fission.is_under_way() {
            return self.any(mask);
        }
        let flag = self.fresh_name("any");
        self.go_to(Shape::Shared);
        self.line(format!("truth {flag} = 0;"));
        self.go_to(Shape::Varying);
        self.line(format!("if ({}) {{ {flag} = 1; break; }}", self.any(mask)));
        self.go_to(Shape::Shared);
        flag
    }
}
