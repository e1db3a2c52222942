//! Function merging. A device's compiler takes tens of milliseconds for each kernel, and specialization makes a kernel
//! for each shape. So kernels that differ only in buffers and constants become one, with params for the constants that
//! differ:
//!
//! ```text
//! kernel 0: a[i] = 2 * a[i]           kernel 0: x[i] = param0 * x[i]
//! kernel 1: b[i] = 3 * b[i]     =>
//! ... and two or more others
//! ```

use rustc_hash::{FxHashMap, FxHashSet};

use crate::flow::{ParamTable, Slot};
use crate::ir::{Binary, Kernel, Memory, Op, StmtKind, Type, Value, walk, walk_mut};
use crate::plan::{KernelId, Step};
use crate::{Arena, Id};

/// Up to this many variants of a kernel each keep their own constants.
const MAX_SPECIALIZED: usize = 3;
/// Multipliers up to this are strides, which back ends choose instructions by.
const MAX_STRIDE: u64 = 64;

/// A kernel with its own constants. Its id is provisional until [`Library::finish`].
pub(super) struct Variant {
    pub id: KernelId,
    /// For each of its bindings, the number that the binding had before [`Library::add`] renumbered them.
    pub bindings: Vec<u32>,
}

/// The constants and params of a kernel that may differ between its variants, in order.
type Leaves = Vec<Op>;

#[derive(Default)]
pub(super) struct Library {
    /// Kernels with their leaves blanked, and the number of each.
    shapes: FxHashMap<Kernel, usize>,
    variants: Arena<KernelId, (usize, Leaves)>,
    ids: FxHashMap<(usize, Leaves), KernelId>,
}

const BLANK: Op = Op::Param(u32::MAX);

impl Library {
    pub fn add(&mut self, mut kernel: Kernel) -> Variant {
        let bindings = renumber(&mut kernel);
        let pinned = pinned_constants(&kernel);
        let mut leaves = Vec::new();
        walk_mut(&mut kernel.body, &mut |stmt| {
            if let StmtKind::Let(value, op @ (Op::Const(_) | Op::Param(_))) = &mut stmt.kind
                && !pinned.contains(value)
            {
                leaves.push(std::mem::replace(op, BLANK));
            }
        });
        let count = self.shapes.len();
        let variant = (*self.shapes.entry(kernel).or_insert(count), leaves);
        Variant { id: *self.ids.entry(variant.clone()).or_insert_with(|| self.variants.push(variant)), bindings }
    }

    /// Makes the plan's kernels, and gives each launch its kernel and params.
    pub fn finish(self, steps: &mut [Step], params: &mut ParamTable) -> Arena<KernelId, Kernel> {
        let mut shapes: Vec<(Kernel, usize)> = self.shapes.into_iter().collect();
        shapes.sort_unstable_by_key(|(_, number)| *number);
        let mut families: Vec<Vec<KernelId>> = vec![Vec::new(); shapes.len()];
        self.variants.iter().for_each(|(id, (shape, _))| families[*shape].push(id));

        let mut kernels = Arena::default();
        let mut outcome = self.variants.table((KernelId::new(0), Vec::new()));
        for ((shape, _), family) in shapes.iter().zip(&families) {
            for sharers in family.chunks(if family.len() > MAX_SPECIALIZED { family.len() } else { 1 }) {
                let mut kernel = shape.clone();
                let (mut position, mut count) = (0, 0);
                walk_mut(&mut kernel.body, &mut |stmt| {
                    let StmtKind::Let(value, op @ BLANK) = &mut stmt.kind else { return };
                    let leaf = |variant: KernelId| self.variants[variant].1[position];
                    *op = leaf(sharers[0]);
                    if matches!(op, Op::Param(_)) || sharers.iter().any(|&variant| leaf(variant) != *op) {
                        sharers.iter().for_each(|&variant| {
                            outcome[variant].1.push(slot(leaf(variant), shape.types[*value], params))
                        });
                        *op = Op::Param(count);
                        count += 1;
                    }
                    position += 1;
                });
                let id = kernels.push(kernel);
                sharers.iter().for_each(|&variant| outcome[variant].0 = id);
            }
        }
        assign(steps, &outcome);
        kernels
    }
}

fn slot(leaf: Op, ty: Type, params: &mut ParamTable) -> Slot {
    match leaf {
        Op::Param(slot) => Slot::new(slot as usize),
        Op::Const(bits) => params.constant(ty, bits),
        _ => unreachable!("a leaf is a constant or a param"),
    }
}

fn assign(steps: &mut [Step], outcome: &Arena<KernelId, (KernelId, Vec<Slot>)>) {
    for step in steps {
        match step {
            Step::Launch(launch) => (launch.kernel, launch.params) = outcome[launch.kernel].clone(),
            Step::Loop(repeat) => assign(&mut repeat.body, outcome),
        }
    }
}

/// Numbers values and bindings in order of appearance, and gives the old number of each binding.
fn renumber(kernel: &mut Kernel) -> Vec<u32> {
    let old = std::mem::take(&mut kernel.types);
    let mut numbers = old.table(None);
    let mut renumber =
        |value: &mut Value| *value = *numbers[*value].get_or_insert_with(|| kernel.types.push(old[*value]));
    walk_mut(&mut kernel.body, &mut |stmt| {
        stmt.kind.for_each_definition_mut(&mut renumber);
        stmt.kind.for_each_operand_mut(&mut renumber);
    });
    let mut bindings = Vec::new();
    for memory in kernel.memories.items_mut() {
        if let Memory::Binding(slot) = memory {
            bindings.push(std::mem::replace(slot, bindings.len() as u32));
        }
    }
    bindings
}

/// The constants that would cost speed as params.
fn pinned_constants(kernel: &Kernel) -> FxHashSet<Value> {
    let definitions = kernel.definitions();
    let mut pinned = FxHashSet::default();
    walk(&kernel.body, &mut |stmt| match stmt.kind {
        StmtKind::Let(value, Op::Const(_)) if kernel.types[value] == Type::Bool => _ = pinned.insert(value),
        StmtKind::Let(_, Op::Binary(op, _, right)) if kernel.types[right].is_integer() => {
            if let Some(Op::Const(number)) = definitions[right] {
                pinned.extend(
                    (matches!(op, Binary::Div | Binary::Rem) || op == Binary::Mul && number <= MAX_STRIDE)
                        .then_some(right),
                );
            }
        }
        _ => {}
    });
    pinned
}
