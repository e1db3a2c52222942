//! The simplifier: constant folding, value numbering, range analysis, unrolling and dead-code elimination, repeated
//! until the kernel stops changing.
//!
//! Front ends guard every access, and fusion pastes kernels together, so most kernels start with much that is
//! redundant. Every pass that writes a kernel ends by simplifying it. With 64 threads and an `x` of 64 cells:
//!
//! ```text
//! j = i / 8 * 8 + i % 8          a = x[i]
//! a = x[j] if j < 64       =>    y[i] = a * a
//! b = x[i] if i < 64
//! y[i] = a * b
//! ```
//!
//! No bit of a result changes. It also gives the many spellings of an index one form, so that no other pass has to
//! match on spelling.

mod control;
mod dead;
mod exact_floats;
mod indices;
mod rules;
mod unroll;

use rustc_hash::{FxBuildHasher, FxHashMap};

pub use dead::remove_dead_code;

use crate::Arena;
use crate::analysis::{Domain, Facts, Form};
use crate::diagnostic::Span;
use crate::flow::{Count, Extents, ParamTable, Sketch};
use crate::ir::{
    Access, Block, Builtin, Compare, Emit, Kernel, MemoryId, Op, Stmt, StmtKind, Type, Value, promote_private_memory,
    walk_mut,
};

/// Each round unrolls one level of loops. Most kernels settle in two or three.
const MAX_ROUNDS: usize = 10;
/// The workgroups or threads that [`simplify_for_any_grid`] imagines past the end of each axis.
const OVERHANG: u32 = 2;
/// So many stores to other cells of a memory may come between a store and a load that takes its value.
const MAX_PASSED_STORES: usize = 8;

pub fn simplify(sketch: &mut Sketch, params: &ParamTable) {
    simplify_with(sketch, params, Mode::default());
}

/// As [`simplify`], but if the graph is resizable, nothing follows from a size that happens to be a multiple of something.
pub fn simplify_for_any_size(sketch: &mut Sketch, params: &ParamTable) {
    simplify_with(sketch, params, Mode { ignores_factors: params.is_resizable, ..Mode::default() });
}

/// As [`simplify_for_any_size`], and nothing follows from where the grid happens to end either. It is for a grid whose
/// counts are rounded up along some axes, so that it may or may not overhang its arrays.
pub fn simplify_for_any_grid(sketch: &mut Sketch, is_rounded: [bool; 3], params: &ParamTable) {
    if !params.is_resizable {
        return simplify(sketch, params);
    }
    let grid = sketch.grid;
    walk_mut(&mut sketch.kernel.body, &mut |stmt| {
        if let StmtKind::Let(_, op) = &mut stmt.kind
            && let Op::Builtin(Builtin::GroupCount(axis)) = *op
            && let Count::Fixed(count) = grid[usize::from(axis)]
        {
            *op = Op::Const(count.into());
        }
    });
    // What holds for every thread of a larger grid holds for those of this one.
    for (extent, is_rounded) in sketch.grid.iter_mut().zip(is_rounded) {
        if let (Count::Fixed(count), true) = (extent, is_rounded) {
            *count = count.saturating_add(OVERHANG);
        }
    }
    simplify_for_any_size(sketch, params);
    sketch.grid = grid;
}

/// As [`simplify`], but a loop that writes to a binding is not unrolled.
pub fn simplify_keeping_loops(sketch: &mut Sketch, params: &ParamTable) {
    simplify_with(sketch, params, Mode { keeps_loops: true, ..Mode::default() });
}

#[derive(Clone, Copy, Default)]
struct Mode {
    keeps_loops: bool,
    ignores_factors: bool,
}

fn simplify_with(sketch: &mut Sketch, params: &ParamTable, mode: Mode) {
    let mut size = sketch.kernel.size();
    for _ in 0..MAX_ROUNDS {
        promote_private_memory(&mut sketch.kernel);
        let mut simplifier = Simplifier::new(&sketch.kernel, sketch.domain(), size);
        simplifier.mode = mode;
        simplifier.assume_grid(&sketch.grid, params);
        simplifier.block(&sketch.kernel.body);
        let reshaped = simplifier.reshaped;
        sketch.kernel = simplifier.finish();
        remove_dead_code(&mut sketch.kernel);
        if std::mem::replace(&mut size, sketch.kernel.size()) == size && !reshaped {
            break;
        }
    }
}

/// Something that has been computed, and need not be again.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Known {
    Op(Type, Op),
    Form(Type, Form),
    /// The contents of a cell, with the [version](Simplifier::versions) of its memory.
    Cell(Access, u32),
}

/// Copies a kernel statement by statement, simplifying each as it is emitted.
struct Simplifier {
    kernel: Kernel,
    /// The new value for each of the old kernel's.
    values: Arena<Value, Option<Value>>,
    old_types: Arena<Value, Type>,
    facts: Facts,
    /// Constants, params and ids, which are visible everywhere.
    prologue: Block,
    block: Block,
    span: Span,
    known: FxHashMap<Known, Value>,
    /// The keys of `known` that go out of scope, oldest first.
    scoped: Vec<Known>,
    /// For each memory, a number that changes whenever its contents may have.
    versions: Arena<MemoryId, u32>,
    /// The latest stores to each memory.
    stores: Arena<MemoryId, Vec<Access>>,
    written: Arena<MemoryId, bool>,
    /// An estimate of the new kernel's statements.
    size: usize,
    /// Another round may find more, even if the size has not changed.
    reshaped: bool,
    /// How many rules are being applied, one inside another.
    depth: u32,
    mode: Mode,
}

impl Emit for Simplifier {
    fn kernel(&mut self) -> &mut Kernel {
        &mut self.kernel
    }

    fn push(&mut self, kind: StmtKind) {
        self.block.push(Stmt { kind, span: self.span });
    }

    fn op(&mut self, ty: Type, op: Op) -> Value {
        match op {
            Op::Const(_) | Op::Param(_) | Op::Builtin(_) => self.leaf(ty, op),
            _ if op.is_arithmetic() => self.arithmetic(ty, op),
            Op::Uniform(value) if self.facts.constant(value).is_some() => value,
            _ => self.effect(ty, op),
        }
    }
}

impl Simplifier {
    fn new(old: &Kernel, domain: Domain, size: usize) -> Simplifier {
        let mut facts = Facts::new(domain);
        facts.reserve(size);
        Simplifier {
            kernel: Kernel {
                memories: old.memories.clone(),
                types: Arena::with_capacity(size),
                ..Kernel::new(old.workgroup)
            },
            values: old.types.table(None),
            old_types: old.types.clone(),
            facts,
            prologue: Block::with_capacity(size),
            block: Block::with_capacity(size),
            span: Span::NONE,
            known: FxHashMap::with_capacity_and_hasher(size, FxBuildHasher),
            scoped: Vec::with_capacity(size),
            versions: old.memories.table(0),
            stores: old.memories.table(Vec::new()),
            written: old.written_memories(),
            size,
            reshaped: false,
            depth: 0,
            mode: Mode::default(),
        }
    }

    /// A free kernel's threads are inside its grid, also where that is a param.
    fn assume_grid(&mut self, grid: &Extents, params: &ParamTable) {
        for (axis, extent) in (0..).zip(grid) {
            if let (Count::Param(slot), None) = (extent, self.kernel.workgroup) {
                let (id, end) = (self.builtin(Builtin::GlobalId(axis)), params.expand(*slot, self));
                let inside = self.compare(Compare::Lt, id, end);
                self.facts.assume(inside, true);
            }
        }
    }

    fn finish(mut self) -> Kernel {
        self.prologue.append(&mut self.block);
        Kernel { body: self.prologue, ..self.kernel }
    }

    /// What an old value is here.
    fn get(&mut self, old: Value) -> Value {
        let Some(mut value) = self.values[old] else { unreachable!("{old} is used before it is defined") };
        while let Some(Op::Select(condition, a, b)) = self.facts.op(value)
            && let Some(truth) = self.facts.truth(condition)
        {
            value = if truth { a } else { b };
        }
        if self.facts.ty(value) == Type::Bool
            && let Some(truth) = self.facts.truth(value)
        {
            return self.bool(truth);
        }
        value
    }

    fn remember(&mut self, key: Known, value: Value) {
        if self.known.insert(key.clone(), value).is_none() {
            self.scoped.push(key);
        }
    }

    fn leaf(&mut self, ty: Type, op: Op) -> Value {
        if let Some(&value) = self.known.get(&Known::Op(ty, op)) {
            return value;
        }
        if let Op::Builtin(_) = op
            && let Some(only) = self.facts.range_of(ty, op, None).as_point()
        {
            return self.constant(ty, only as u64);
        }
        let value = self.kernel.types.push(ty);
        self.facts.define(value, ty, op);
        self.prologue.push(Stmt { kind: StmtKind::Let(value, op), span: self.span });
        self.known.insert(Known::Op(ty, op), value);
        value
    }

    /// The access without a guard that always holds; `None` if it never happens.
    fn checked(&mut self, access: Access) -> Option<Access> {
        match access.guard.map(|guard| self.facts.truth(guard)) {
            Some(Some(false)) => None,
            Some(Some(true)) => Some(Access { guard: None, ..access }),
            _ => Some(access),
        }
    }

    fn contents(&self, access: Access) -> Known {
        Known::Cell(access, self.versions[access.memory])
    }

    fn effect(&mut self, ty: Type, mut op: Op) -> Value {
        if let Some(access) = op.access_mut() {
            let Some(checked) = self.checked(*access) else { return self.constant(ty, 0) };
            *access = checked;
        }
        if let Op::Load(access) = op
            && let Some(&value) = self.known.get(&self.contents(access))
        {
            return value;
        }
        let value = self.kernel.types.push(ty);
        self.facts.define(value, ty, op);
        self.push(StmtKind::Let(value, op));
        match op {
            Op::Load(access) => self.remember(self.contents(access), value),
            // Programs do rely on an atomic to order what is around it.
            _ if op.access().is_some() => self.forget_memory(),
            _ => {}
        }
        value
    }

    fn store_cell(&mut self, access: Access, value: Value) {
        let Some(access) = self.checked(access) else { return };
        let mut value = value;
        while let Some(Op::Select(condition, then, _)) = self.facts.op(value)
            && access.guard == Some(condition)
        {
            value = then;
        }
        self.store(access, value);
        // The fields of one record are a constant apart, so a store to one leaves the others as they were.
        let index = self.facts.form(access.index);
        let is_elsewhere = |other: &Access| {
            let distance = self.facts.form(other.index).plus(-1, &index).as_constant();
            other.ty == access.ty && distance.is_some_and(|distance| distance as u32 != 0)
        };
        let earlier =
            self.stores[access.memory].iter().rev().take(MAX_PASSED_STORES).rev().filter(|it| is_elsewhere(it));
        let kept: Vec<_> = earlier.filter_map(|&it| Some((it, *self.known.get(&self.contents(it))?))).collect();
        self.versions[access.memory] += 1;
        self.stores[access.memory] = kept.iter().map(|&(other, _)| other).chain([access]).collect();
        kept.into_iter().for_each(|(other, value)| self.remember(self.contents(other), value));
        if access.ty == access.ty.register() {
            let loaded = self.zero_unless(access.guard, value);
            self.remember(self.contents(access), loaded);
        }
    }

    /// Takes it that each memory that the kernel writes has changed.
    fn forget_memory(&mut self) {
        for (version, &written) in self.versions.items_mut().iter_mut().zip(self.written.items()) {
            *version += u32::from(written);
        }
    }
}
