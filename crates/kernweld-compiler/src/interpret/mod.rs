//! The reference interpreter. It runs each statement across a whole workgroup under a mask, so a barrier is nothing.

pub(crate) mod floats;
mod memory;
mod subgroup;

use std::sync::atomic::{AtomicBool, Ordering};

use crate::diagnostic::{Diagnostic, Span};
use crate::ir::{Builtin, Kernel, Op, Stmt, StmtKind, Value};
use crate::plan::FloatMode;
use crate::{Arena, Id};
pub use memory::Bytes;
use memory::Memories;
pub(crate) use memory::{BoundBytes, Columns};

/// The width of a subgroup on the `cuda`, `cpu` and `reference` devices.
pub const SUBGROUP_SIZE: u32 = 32;

/// How many threads of a free kernel run together.
const FREE_LANES: u32 = 256;

/// Why a launch did not finish.
#[derive(Debug)]
pub enum Halt {
    /// The stop flag was set.
    Stopped,
    /// The kernel broke a rule of the IR, such as an unguarded access out of bounds.
    Fault(Diagnostic),
}

/// The threads that run together, and how many such groups a launch has.
#[derive(Clone, Copy, Default)]
pub(crate) struct Shape {
    size: [u32; 3],
    groups: [u32; 3],
}

impl Shape {
    pub fn lanes(self) -> usize {
        self.size.iter().product::<u32>() as usize
    }

    /// Of the thread with this number, counting group by group.
    pub fn global_id(self, thread: u32) -> [u32; 3] {
        let digits = |number: u32, [x, y, _]: [u32; 3]| [number % x, number / x % y, number / x / y];
        let lanes = self.lanes() as u32;
        let (group, local) = (digits(thread / lanes, self.groups), digits(thread % lanes, self.size));
        [0, 1, 2].map(|axis| group[axis].wrapping_mul(self.size[axis]).wrapping_add(local[axis]))
    }
}

/// Watches a launch.
pub(crate) trait Observer {
    fn start_workgroup(&mut self, shape: Shape, first_thread: u32);

    /// An access or a barrier that is about to run.
    fn statement(&mut self, stmt: &Stmt, running: &[usize], columns: &Columns);

    fn end_workgroup(&mut self);
}

/// Runs one launch. `grid` counts workgroups, or the threads of a free kernel.
pub fn run(
    kernel: &Kernel,
    grid: [u32; 3],
    params: &[u64],
    bindings: &mut [Bytes<'_>],
    stop: &AtomicBool,
) -> Result<(), Halt> {
    run_in(FloatMode::default(), kernel, grid, params, bindings, stop)
}

/// As [`run`], with other float arithmetic than IEEE's.
pub fn run_in(
    floats: FloatMode,
    kernel: &Kernel,
    grid: [u32; 3],
    params: &[u64],
    bindings: &mut [Bytes<'_>],
    stop: &AtomicBool,
) -> Result<(), Halt> {
    let windows: Vec<BoundBytes> = bindings.iter().enumerate().map(BoundBytes::whole).collect();
    observe(kernel, grid, (params, floats), bindings, &windows, stop, None)
}

/// As [`run`], with each binding a window on one of `memories`.
pub(crate) fn observe(
    kernel: &Kernel,
    grid: [u32; 3],
    (params, floats): (&[u64], FloatMode),
    memories: &mut [Bytes<'_>],
    windows: &[BoundBytes],
    stop: &AtomicBool,
    observer: Option<&mut dyn Observer>,
) -> Result<(), Halt> {
    if grid.contains(&0) {
        return Ok(());
    }
    let size = kernel.workgroup.unwrap_or([FREE_LANES.min(grid[0]), 1, 1]);
    let groups = if kernel.workgroup.is_some() { grid } else { [grid[0].div_ceil(size[0]), grid[1], grid[2]] };
    let lanes = size.iter().product::<u32>() as usize;
    let mut machine = Machine {
        kernel,
        params,
        floats,
        stop,
        size,
        groups,
        group: [0; 3],
        lanes,
        columns: kernel.types.table(Vec::new()),
        memories: Memories::new(kernel, lanes, memories, windows),
        observer,
    };
    let mut first_thread = 0_u32;
    let all: Vec<usize> = (0..lanes).collect();
    for z in 0..groups[2] {
        for y in 0..groups[1] {
            for x in 0..groups[0] {
                let running =
                    if kernel.workgroup.is_some() { lanes } else { lanes.min((grid[0] - x * size[0]) as usize) };
                machine.poll()?;
                machine.group = [x, y, z];
                machine.memories.start_workgroup();
                machine
                    .observer
                    .iter_mut()
                    .for_each(|observer| observer.start_workgroup(Shape { size, groups }, first_thread));
                machine.block(&kernel.body, &all[..running])?;
                machine.observer.iter_mut().for_each(|observer| observer.end_workgroup());
                first_thread = first_thread.wrapping_add(lanes as u32);
            }
        }
    }
    Ok(())
}

struct Machine<'a, 'b, 'c> {
    kernel: &'a Kernel,
    params: &'a [u64],
    floats: FloatMode,
    stop: &'a AtomicBool,
    size: [u32; 3],
    groups: [u32; 3],
    group: [u32; 3],
    lanes: usize,
    /// Each value, for each lane. A column is empty until its value is first defined.
    columns: Arena<Value, Vec<u64>>,
    memories: Memories<'a, 'b>,
    observer: Option<&'c mut dyn Observer>,
}

impl Machine<'_, '_, '_> {
    fn poll(&self) -> Result<(), Halt> {
        if self.stop.load(Ordering::Relaxed) { Err(Halt::Stopped) } else { Ok(()) }
    }

    /// Takes a value's column, to be filled and put back.
    fn take(&mut self, value: Value) -> Vec<u64> {
        let mut column = std::mem::take(&mut self.columns[value]);
        column.resize(self.lanes, 0);
        column
    }

    fn copy(&mut self, to: Value, from: Value, running: &[usize]) {
        let mut column = self.take(to);
        running.iter().for_each(|&lane| column[lane] = self.columns[from][lane]);
        self.columns[to] = column;
    }

    fn split(&self, condition: Value, running: &[usize]) -> (Vec<usize>, Vec<usize>) {
        running.iter().partition(|&&lane| self.columns[condition][lane] != 0)
    }

    /// `running` lists the lanes that run, in order.
    fn block(&mut self, block: &[Stmt], running: &[usize]) -> Result<(), Halt> {
        if running.is_empty() {
            return Ok(());
        }
        for stmt in block {
            let fault = |fault: String| Halt::Fault(Diagnostic::bug(stmt.span, fault));
            if let Some(observer) = &mut self.observer
                && (stmt.kind.access().is_some() || matches!(stmt.kind, StmtKind::Barrier(_)))
            {
                observer.statement(stmt, running, &self.columns);
            }
            match &stmt.kind {
                kind if kind.access().is_some_and(|access| self.kernel.memories[access.memory].is_for_show()) => {}
                StmtKind::Let(
                    value,
                    Op::Const(_) | Op::Param(_) | Op::Length { .. } | Op::Builtin(Builtin::LocalId(_)),
                ) if !self.columns[*value].is_empty() => {}
                StmtKind::Let(value, op) => {
                    let mut column = self.take(*value);
                    self.op(*value, *op, running, &mut column, stmt.span)?;
                    self.columns[*value] = column;
                }
                StmtKind::Store(access, value) => {
                    self.memories.store(*access, 0, &self.columns, running, &self.columns[*value]).map_err(fault)?;
                }
                StmtKind::LoadWide(values, access) => {
                    memory::check_wide(*access, &self.columns, running).map_err(fault)?;
                    for (offset, &value) in values.iter().enumerate() {
                        let mut column = self.take(value);
                        self.memories.load(*access, offset, &self.columns, running, &mut column).map_err(fault)?;
                        self.columns[value] = column;
                    }
                }
                StmtKind::Prefetch(_) => {}
                StmtKind::StoreWide(access, values) => {
                    memory::check_wide(*access, &self.columns, running).map_err(fault)?;
                    for (offset, &value) in values.iter().enumerate() {
                        self.memories
                            .store(*access, offset, &self.columns, running, &self.columns[value])
                            .map_err(fault)?;
                    }
                }
                StmtKind::Barrier(_) => {}
                StmtKind::If(branch) => {
                    let (then, otherwise) = self.split(branch.condition, running);
                    self.block(&branch.then, &then)?;
                    self.block(&branch.otherwise, &otherwise)?;
                    for merge in &branch.merges {
                        self.copy(merge.result, merge.then, &then);
                        self.copy(merge.result, merge.otherwise, &otherwise);
                    }
                }
                StmtKind::Loop(repeat) => {
                    // The results hold the variables between iterations, so that all of them change at once.
                    repeat.carried.iter().for_each(|carry| self.copy(carry.result, carry.initial, running));
                    let mut inside = running.to_vec();
                    while !inside.is_empty() {
                        self.poll()?;
                        repeat.carried.iter().for_each(|carry| self.copy(carry.current, carry.result, &inside));
                        self.block(&repeat.test, &inside)?;
                        inside.retain(|&lane| self.columns[repeat.condition][lane] != 0);
                        self.block(&repeat.body, &inside)?;
                        repeat.carried.iter().for_each(|carry| self.copy(carry.result, carry.next, &inside));
                    }
                }
            }
        }
        Ok(())
    }

    /// Pure operations are total, so they are computed for every lane, running or not.
    fn op(&mut self, value: Value, op: Op, running: &[usize], out: &mut [u64], span: Span) -> Result<(), Halt> {
        let (types, columns) = (&self.kernel.types, &self.columns);
        let fault = |fault: String| Halt::Fault(Diagnostic::bug(span, fault));
        match op {
            Op::Const(bits) => out.fill(bits),
            Op::Param(slot) => out.fill(self.params[slot as usize]),
            Op::Builtin(builtin) => self.builtin(builtin, out),
            Op::Length { memory, offset, stride } => {
                out.fill(
                    (self.memories.bytes(memory.index()) as u64).saturating_sub(offset.into()) / u64::from(stride),
                );
            }
            Op::Uniform(operand) => out.copy_from_slice(&columns[operand]),
            Op::Load(access) | Op::AtomicLoad(access) => {
                self.memories.load(access, 0, columns, running, out).map_err(fault)?
            }
            Op::Atomic(..) | Op::CompareExchange { .. } => {
                self.memories.update(op, columns, running, out).map_err(fault)?
            }
            Op::Subgroup(op, operand) => subgroup::run(op, types[value], &columns[operand], columns, running, out),
            _ => floats::evaluate(self.floats, op, types[value], |operand| (types[operand], &columns[operand]), out),
        }
        if let Some(way) = self.floats.perturbation.filter(|_| types[value].is_float()) {
            floats::perturb(way, op, types[value], |operand| &columns[operand], out);
        }
        Ok(())
    }

    fn builtin(&self, builtin: Builtin, out: &mut [u64]) {
        let mut along = |axis: u8, first: u32| {
            let run = self.size[..usize::from(axis)].iter().product::<u32>() as usize;
            let ids = (0..self.size[usize::from(axis)]).cycle();
            out.chunks_mut(run).zip(ids).for_each(|(lanes, id)| lanes.fill(first.wrapping_add(id).into()));
        };
        let width = u64::from(SUBGROUP_SIZE);
        match builtin {
            Builtin::LocalId(axis) => along(axis, 0),
            Builtin::GlobalId(axis) => {
                along(axis, self.group[usize::from(axis)].wrapping_mul(self.size[usize::from(axis)]))
            }
            Builtin::GroupId(axis) => out.fill(self.group[usize::from(axis)].into()),
            Builtin::GroupCount(axis) => out.fill(self.groups[usize::from(axis)].into()),
            Builtin::SubgroupLane => out.iter_mut().zip(0..).for_each(|(out, lane)| *out = lane % width),
            Builtin::SubgroupId => out.iter_mut().zip(0..).for_each(|(out, lane)| *out = lane / width),
            Builtin::SubgroupSize => out.fill(width),
            Builtin::SubgroupCount => out.fill((self.lanes as u64).div_ceil(width)),
        }
    }
}
