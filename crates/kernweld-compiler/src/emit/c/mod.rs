//! C with explicit vectors, for the CPU.
//!
//! A *gang* is the threads that run a statement together: one in each lane of a vector or two. A value that the gang
//! shares, or that grows evenly along it, is a scalar ([`shape`]). Where its threads part ways the gang takes both
//! ways under masks ([`control`]). A workgroup's gangs run in loops between barriers ([`fission`]), and a free kernel
//! has a second, faster body for the stretches of a row where no edge is near ([`runs`]). A loop that a workgroup
//! shares out becomes such a kernel ([`sweeps`]), or goes in rounds if it sums ([`rounds`]). Lanes that would idle are left
//! out, both in a loop over rows of different lengths ([`one_by_one`]) and in the steps of a reduction ([`leaders`]).

mod arithmetic;
mod control;
mod facts;
mod fission;
mod free;
mod function;
mod grid_stride;
mod ids;
mod isa;
mod leaders;
mod memory;
mod neighbours;
mod one_by_one;
mod parts;
mod pieces;
mod records;
mod rounds;
mod runs;
mod shape;
mod sweeps;
mod together;
mod types;
mod upsampling;
mod workgroup;
mod writer;

use std::collections::BTreeSet;

pub use grid_stride::strides_by_grid;
pub use isa::Isa;

use super::lines::Lines;
use crate::interpret::SUBGROUP_SIZE;
use crate::ir::{Kernel, StmtKind, any_stmt};
use crate::plan::KernelId;
use facts::Facts;
use function::Function;
use neighbours::Field;
use parts::Part;
use sweeps::Calls;

/// The threads of a free kernel in one item of work. It is a whole number of gangs.
const ITEM_THREADS: u32 = 32;

/// A translation unit that exports an `Entry` (see `prelude/launch.h`) for each kernel, named as its id prints.
pub fn source<'a>(kernels: impl IntoIterator<Item = (KernelId, &'a Kernel)>, isa: Isa) -> String {
    let mut code = Lines::default();
    code.line(format_args!("// Compile with {}", isa.flags().collect::<Vec<_>>().join(" ")));
    code.line(format_args!("#define LANES {}", isa.lanes()));
    code.line(format_args!("#define HAS_FMA {}", u8::from(isa.has_fma())));
    code.line(format_args!("#define SUBGROUP_SIZE {SUBGROUP_SIZE}\n\n{}", isa.prelude()));
    let (mut fields, mut parts) = (BTreeSet::new(), Vec::new());
    let mut write = |function: Function, name: &str, code: &mut Lines| {
        for Field { stride, cell, last } in function.fields.iter().filter(|&&field| fields.insert(field)) {
            code.line(format_args!("FIELD({stride}, {cell}, {last})"));
        }
        function.write(name, code);
    };
    for (id, kernel) in kernels {
        let known_parts = parts.len();
        let function = function_of(kernel, &mut parts, isa);
        for (number, Part { kernel, in_scratch, next_iteration }) in parts.iter().enumerate().skip(known_parts) {
            let prefetches = any_stmt(&kernel.body, &|kind| matches!(kind, StmtKind::Prefetch(_)));
            let is_cached = in_scratch.iter().map(|&in_scratch| in_scratch || prefetches).collect();
            let is_contended = in_scratch.iter().map(|in_scratch| !in_scratch).collect();
            // Its stores are for the next sweep to load.
            let facts =
                Facts { may_stream: kernel.memories.table(false), is_cached, is_contended, ..Facts::of(kernel) };
            write(free::function(&facts, *next_iteration, isa), &format!("part{number}"), &mut code);
        }
        write(function, &id.to_string(), &mut code);
        code.line(format_args!("ENTRY({id})\n"));
    }
    code.text
}

/// The parts that it calls are added to `parts`, if they are new.
fn function_of(kernel: &Kernel, parts: &mut Vec<Part>, isa: Isa) -> Function {
    let Some(size) = kernel.workgroup else {
        let facts = Facts::of(kernel);
        return pieces::function(&facts, parts, isa).unwrap_or_else(|| free::function(&facts, None, isa));
    };
    let in_rounds = rounds::in_rounds(kernel);
    let kernel = in_rounds.as_ref().unwrap_or(kernel);
    let as_sweeps = grid_stride::as_sweeps(kernel);
    match as_sweeps.iter().chain([kernel]).find_map(|whole| Some((whole, sweeps::extract(whole, parts)?))) {
        Some((whole, (hollow, calls))) => {
            let kernel = &grid_stride::in_lockstep(&hollow);
            workgroup::function(&Facts { kernel, ..Facts::of(whole) }, size, calls, isa)
        }
        None => workgroup::function(&Facts::of(&grid_stride::in_lockstep(kernel)), size, Calls::default(), isa),
    }
}

/// How many items of work a launch is: workgroups, or short stretches of a free kernel's rows.
pub fn items(kernel: &Kernel, [x, y, z]: [u32; 3]) -> u64 {
    let row = if kernel.workgroup.is_some() { x } else { x.div_ceil(ITEM_THREADS) };
    (u64::from(row) * u64::from(y)).saturating_mul(z.into())
}

/// A guess at the instructions that one item takes. It is at least 1.
pub fn item_cost(kernel: &Kernel, isa: Isa) -> u64 {
    let threads = kernel.workgroup.map_or(ITEM_THREADS, |size| size.iter().product());
    facts::cost(&kernel.body).max(1).saturating_mul(threads.div_ceil(isa.lanes()).into())
}
