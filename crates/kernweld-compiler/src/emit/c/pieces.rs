//! Free kernels that give each stretch of threads a piece of its own, as launches that are side by side do.
//!
//! The pieces are often alike but for their buffers and lengths. They then share a [part](super::parts), which is
//! compiled once.

use std::ops::Range;

use super::facts::Facts;
use super::function::Function;
use super::parts::{Call, Part};
use super::shape::{Gang, Level, Shapes};
use super::writer::Writer;
use super::{ITEM_THREADS, Isa};
use crate::ir::{Binary, Builtin, Compare, Op, Stmt, StmtKind, Type, Value, walk};

/// Fewer compile quickly enough as they are.
const MIN_PIECES: usize = 8;
/// A smaller number that is added may be the distance to a neighbour, which is better known.
const MIN_PASSED_OFFSET: u32 = 64;

/// Unless too few of the kernel's pieces are alike. New parts are added to `parts`.
pub(super) fn function(facts: &Facts<'_>, parts: &mut Vec<Part>, isa: Isa) -> Option<Function> {
    let is_x = |stmt: &Stmt| match stmt.kind {
        StmtKind::Let(x, Op::Builtin(Builtin::GlobalId(0))) => Some(x),
        _ => None,
    };
    let (x, mut pieces) = (facts.kernel.body.iter().find_map(is_x)?, Vec::new());
    split(&facts.kernel.body, 0..1 << 32, x, facts, &mut pieces);
    (pieces.len() >= MIN_PIECES).then_some(())?;

    let (shapes, mut all_parts) = (Shapes::of(facts, Gang::Anywhere), parts.clone());
    let call = |(threads, body): (Range<u64>, &[Stmt])| {
        let call = Call::new(body.to_vec(), x, &lengths(body, facts), None, facts, &mut all_parts);
        let is_ready = call.values().all(|value| shapes.levels[value] == Level::Launch);
        (is_ready && threads.start.is_multiple_of(ITEM_THREADS.into())).then_some((threads, call))
    };
    let calls: Vec<_> = pieces.into_iter().map(call).collect::<Option<_>>()?;
    (2 * (all_parts.len() - parts.len()) <= calls.len()).then_some(())?;
    *parts = all_parts;

    let mut function = Function::new(facts, 1);
    let mut writer = Writer::new(&shapes, &mut function.body, isa.lanes(), 1);
    writer.hoist(Level::Launch);
    writer.code.open(format_args!("FOR_ROWS(row, {ITEM_THREADS})"));
    for (Range { start, end }, call) in &calls {
        writer.call(call, &format!("max_u64(row.x, {start})"), &format!("min_u64(row.end, {end})"));
    }
    writer.code.close();
    Some(function)
}

/// Follows the branches on `x < constant` that end each block.
fn split<'a>(
    block: &'a [Stmt],
    threads: Range<u64>,
    x: Value,
    facts: &Facts<'_>,
    pieces: &mut Vec<(Range<u64>, &'a [Stmt])>,
) {
    if block.is_empty() || threads.is_empty() {
        return;
    }
    if let [before @ .., Stmt { kind: StmtKind::If(branch), .. }] = block
        && before.iter().all(|stmt| matches!(stmt.kind, StmtKind::Let(_, op) if op.is_pure()))
        && let Some(Op::Compare(Compare::Lt, id, bound)) = facts.definitions[branch.condition]
        && let Some(bound) = facts.constant(bound).filter(|_| id == x)
        // A last test guards one piece, which may need what comes before it.
        && !(branch.otherwise.is_empty() && before.len() > 1)
    {
        split(&branch.then, threads.start..threads.end.min(bound), x, facts, pieces);
        split(&branch.otherwise, threads.start.max(bound)..threads.end, x, facts, pieces);
    } else {
        pieces.push((threads, block));
    }
}

/// The constants that a piece only compares with, or moves its index by.
fn lengths(body: &[Stmt], facts: &Facts<'_>) -> Vec<Value> {
    let (mut passed, mut kept) = (Vec::new(), Vec::new());
    walk(body, &mut |stmt| {
        stmt.kind.for_each_operand(|value| {
            let Some(bits) = facts.constant(value).filter(|_| facts.kernel.types[value] == Type::U32) else { return };
            match stmt.kind {
                StmtKind::Let(_, Op::Compare(..)) => passed.push(value),
                StmtKind::Let(_, Op::Binary(Binary::Add | Binary::Sub, ..))
                    if (bits as i32).unsigned_abs() >= MIN_PASSED_OFFSET =>
                {
                    passed.push(value)
                }
                _ => kept.push(value),
            }
        });
    });
    passed.retain(|value| !kept.contains(value));
    passed
}
