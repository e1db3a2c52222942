//! Kernels with workgroups. One core runs a whole workgroup, in loops over its gangs that are [split at
//! barriers](super::fission).

use super::Isa;
use super::facts::Facts;
use super::fission::{Fission, is_subgroup_operation};
use super::function::Function;
use super::ids::{subgroups, threads};
use super::shape::{Gang, Level, Shape, Shapes};
use super::sweeps::Calls;
use super::writer::Writer;
use crate::ir::any_stmt;

pub(super) fn function(facts: &Facts<'_>, size: [u32; 3], calls: Calls, isa: Isa) -> Function {
    let (body, threads) = (&facts.kernel.body, threads(size));
    let interleaves = calls.is_empty() && facts.gains_by_interleaving() && size[0].is_multiple_of(2 * isa.lanes());
    let vectors = if interleaves { 2 } else { 1 };
    // Half a vector that stays in one row is faster than a whole one that must gather from two.
    let has_short_rows = size[0] < threads && size[0] % isa.lanes() == isa.lanes() / 2;
    let gang_threads = if has_short_rows { isa.lanes() / 2 } else { vectors * isa.lanes() };
    let shapes = Shapes::of(facts, Gang::InWorkgroup { size, threads: gang_threads });
    let fission = Fission::new(&shapes, threads, gang_threads);

    let mut function = Function::new(facts, vectors);
    function.frames = fission.frames();
    if any_stmt(body, &is_subgroup_operation) {
        function.shared.push(format!("Subgroup subgroups[{}];", subgroups(size)));
        function.body.line("FOR_SUBGROUPS(subgroup) {}");
    }
    let mut writer = Writer::new(&shapes, &mut function.body, isa.lanes(), vectors);
    writer.calls = calls;
    writer.hoist(Level::Launch);
    writer.fission = fission;
    if has_short_rows {
        writer.mask = Some(format!("first_lanes({gang_threads})"));
    } else if !threads.is_multiple_of(gang_threads) {
        writer.mask = Some(format!("first_lanes({threads} - thread)"));
    }
    writer.code.open("FOR_ROWS(row, 1) for (u32 x = row.x; x < row.end; x++)");
    writer.block(body);
    writer.go_to(Shape::Shared);
    writer.code.close();
    function.frame.append(&mut writer.fission.fields);
    function
}
