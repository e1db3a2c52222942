//! Free kernels: along each row, [runs](super::runs) of whole gangs, and one masked vector wherever no run fits.

use super::facts::Facts;
use super::function::Function;
use super::neighbours::{Neighbours, stream_stride};
use super::shape::{Gang, Level, Shapes};
use super::writer::Writer;
use super::{ITEM_THREADS, Isa};
use crate::ir::{Access, StmtKind};

/// A kernel of more statements than this takes too long to compile twice, and gets only the masked body.
const MAX_VERSIONED_STATEMENTS: usize = 5000;

/// The masked body seldom runs, so it is worth inlining only while that is cheap.
const MAX_EXPANSIONS_AT_EDGES: usize = 16;

/// In threads. The cells of a run that is gone through twice have to stay in the first cache.
const MAX_ALTERNATING_RUN: u32 = 1024;

/// In vectors. A shorter stretch of a row is not worth the masked vector that aligns its stores.
const MIN_ALIGNED_VECTORS: u32 = 64;

/// `next_iteration` is that of a [part](super::parts::Part).
pub(super) fn function(facts: &Facts<'_>, next_iteration: Option<u32>, isa: Isa) -> Function {
    let (body, lanes) = (&facts.kernel.body, isa.lanes());
    let next_iteration = next_iteration.map(|threads| format!("{threads}u"));
    let vectors = if facts.gains_by_interleaving() { 2 } else { 1 };
    let mut function = Function::new(facts, vectors);
    let code = &mut function.body;

    let anywhere = Shapes::of(facts, Gang::Anywhere);
    Writer::new(&anywhere, code, lanes, 1).hoist(Level::Launch);
    code.open(format_args!("FOR_ROWS(row, {ITEM_THREADS}) for (u64 x = row.x; x < row.end;)"));
    code.line("u32 masked = LANES;");

    if facts.kernel.size() <= MAX_VERSIONED_STATEMENTS {
        let (in_run, gang) = (Shapes::of(facts, Gang::InRun), vectors * lanes);
        let neighbours = Neighbours::in_run(&in_run, lanes);
        function.fields.extend(neighbours.places.values().map(|place| place.field).filter(|field| field.stride > 1));
        let mut writer = Writer::new(&in_run, code, lanes, vectors);
        writer.code.open(format_args!("if (row.end - x >= {gang})"));
        writer.hoist(Level::Run);
        writer.code.line("u64 run = row.end - x;");
        writer.limit_run(body, &neighbours);
        writer.code.line(format_args!("run -= run % {gang};"));
        // A store across two cache lines takes both, and the rows of a caller's array may start anywhere.
        if let Some(store) = first_dense_store(&in_run) {
            let (cells, index) = (writer.cells(store, "u32"), writer.scalar(store.index));
            let is_long = format!("row.end - x >= {MIN_ALIGNED_VECTORS} * LANES");
            writer.code.line(format_args!("if ({is_long}) masked = lanes_to_boundary({cells}, {index});"));
            writer.code.line("if (masked < LANES) run = 0;");
        }
        if neighbours.loads_behind_stores {
            // A load that overlaps part of a store waits until that is in the cache. So every other gang goes first.
            writer.code.line(format_args!("run = min_u64(run, {MAX_ALTERNATING_RUN});"));
            writer.code.line(format_args!("for (u64 start = 0; start <= {gang}; start += {gang})"));
            writer.code.open(format_args!("for (u64 step = start; step < run; step += 2 * {gang})"));
        } else {
            writer.code.open(format_args!("for (u64 step = 0; step < run; step += {gang})"));
        }
        (writer.stepping, writer.next_iteration) = (true, next_iteration.clone());
        (writer.places, writer.records) = (neighbours.places, neighbours.records);
        writer.block(body);
        code.close();
        code.line("x += run;");
        code.line("if (run > 0) continue;");
        code.close();
    }

    code.line("vtruth present = first_lanes(min_u64(row.end - x, masked));");
    let mut writer = Writer::new(&anywhere, code, lanes, 1);
    (writer.mask, writer.next_iteration) = (Some("present".into()), next_iteration);
    writer.compact = facts.expansions > MAX_EXPANSIONS_AT_EDGES;
    writer.block(body);
    code.line("x += masked;");
    code.close();
    function
}

fn first_dense_store(shapes: &Shapes<'_>) -> Option<Access> {
    let stores = shapes.facts.kernel.accesses().into_iter().filter(|kind| matches!(kind, StmtKind::Store(..)));
    stores.filter_map(StmtKind::access).find(|&store| store.ty.size() == 4 && stream_stride(shapes, store) == Some(1))
}
