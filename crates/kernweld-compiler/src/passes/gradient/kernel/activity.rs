//! Activity analysis within a kernel. A value is *varied* if it depends on what the gradient is by, *useful* if the
//! result depends on it, and *active* if it is both. Only active values get adjoints.
//!
//! An integer is varied while it carries a float's bits, as every `f16` does on its way to memory.

use std::collections::BTreeSet;

use crate::ir::{AtomicOp, Binary, Kernel, Memory, MemoryId, Op, StmtKind, Subgroup, Type, Unary, Value, walk};
use crate::{Arena, Id};

/// What is varied in one binding.
#[derive(Clone, Default)]
pub struct Cells {
    /// The types in which varied values get there.
    pub types: BTreeSet<Type>,
    /// Whether the kernel takes it for structs of several types, so that cells of different types are different fields.
    pub has_fields: bool,
}

impl Cells {
    pub fn are_varied_as(&self, ty: Type) -> bool {
        let may_be = |own: &Type| *own == ty || !self.has_fields || own.is_integer() && *own != Type::U16;
        self.types.iter().any(may_be)
    }

    /// Whether an access of this type takes whole varied values, and not parts or pairs of them.
    pub fn are_whole_as(&self, ty: Type) -> bool {
        self.has_fields && self.types.contains(&ty) || self.types.iter().all(|own| own.size() == ty.size())
    }
}

/// How derivatives flow among a kernel's values and memories. Those are numbered together, the values first.
pub struct Dependences {
    values: usize,
    /// Each from a cause to its effect.
    edges: Vec<(usize, usize)>,
    /// For each memory, whether a load may follow a store.
    pub is_reread: Arena<MemoryId, bool>,
}

pub struct Activity {
    pub values: Arena<Value, bool>,
    /// Whether what is stored to a memory is useful.
    pub stores: Arena<MemoryId, bool>,
}

impl Dependences {
    pub fn of(kernel: &Kernel) -> Dependences {
        let (values, definitions, mut edges) = (kernel.types.len(), kernel.definitions(), Vec::new());
        walk(&kernel.body, &mut |stmt| {
            let mut flows = |from: Value, to: Value| edges.push((from.index(), to.index()));
            match &stmt.kind {
                StmtKind::Let(result, op) => causes(kernel, *result, *op, |cause| flows(cause, *result)),
                StmtKind::If(branch) => {
                    branch
                        .merges
                        .iter()
                        .for_each(|it| [it.then, it.otherwise].into_iter().for_each(|v| flows(v, it.result)));
                }
                StmtKind::Loop(repeat) => {
                    for it in &repeat.carried {
                        flows(it.initial, it.current);
                        flows(it.next, it.current);
                        flows(it.current, it.result);
                    }
                }
                _ => {}
            }
            let Some(memory) = stmt.kind.access().map(|access| values + access.memory.index()) else { return };
            edges.extend(stored_by(&stmt.kind).map(|value| (value.index(), memory)));
            // A sum in fixed point is a step function, but nobody means it as one. It counts as varied, and so is refused.
            if let StmtKind::Let(_, Op::Atomic(AtomicOp::Apply(Binary::Add), access, term)) = stmt.kind
                && access.ty.is_integer()
            {
                edges
                    .extend(sources(kernel, &definitions, term).into_iter().map(|value| (value.index(), term.index())));
            }
            if let StmtKind::Let(result, _) = stmt.kind {
                edges.push((memory, result.index()));
            }
        });
        Dependences { values, edges, is_reread: reread_memories(kernel) }
    }

    /// Whether each value is varied, and then each memory. `is_varied` says that of a param's slot.
    pub fn varied(&self, kernel: &Kernel, bindings: &[Cells], is_varied: impl Fn(u32) -> bool) -> Vec<bool> {
        let mut seeds = Vec::new();
        walk(&kernel.body, &mut |stmt| {
            let StmtKind::Let(value, op) = stmt.kind else { return };
            let is_loaded = op.access().is_some_and(|access| {
                kernel.binding_of(access.memory).is_some_and(|slot| bindings[slot].are_varied_as(access.ty))
            });
            seeds.extend((is_loaded || matches!(op, Op::Param(slot) if is_varied(slot))).then_some(value.index()));
        });
        // What a binding holds is settled for the whole graph, and by type.
        let is_local =
            |node: usize| self.memory(node).is_none_or(|id| !matches!(kernel.memories[id], Memory::Binding(_)));
        self.reached(kernel, seeds, self.edges.iter().copied().filter(|&(from, _)| is_local(from)))
    }

    /// `is_useful` says whether a binding's contents after the launch are.
    pub fn activity(&self, kernel: &Kernel, varied: &[bool], is_useful: impl Fn(usize) -> bool) -> Activity {
        let is_result = |memory: MemoryId| kernel.binding_of(memory).is_some_and(&is_useful);
        let seeds = kernel.memories.ids().filter(|&id| is_result(id)).map(|id| self.values + id.index());
        let is_felt = |&(from, to): &(usize, usize)| match self.memory(from) {
            Some(memory) => self.is_reread[memory] && varied[to],
            None => varied[from],
        };
        let backwards = self.edges.iter().copied().filter(is_felt).map(|(from, to)| (to, from));
        let useful = self.reached(kernel, seeds.collect(), backwards);
        Activity {
            values: useful[..self.values].iter().copied().collect(),
            stores: useful[self.values..].iter().copied().collect(),
        }
    }

    fn memory(&self, node: usize) -> Option<MemoryId> {
        node.checked_sub(self.values).map(MemoryId::new)
    }

    fn reached(
        &self,
        kernel: &Kernel,
        mut pending: Vec<usize>,
        edges: impl Iterator<Item = (usize, usize)>,
    ) -> Vec<bool> {
        let mut edges = Vec::from_iter(edges);
        edges.sort_unstable();
        let mut reached = vec![false; self.values + kernel.memories.len()];
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut reached[node], true) {
                let own = edges[edges.partition_point(|edge| edge.0 < node)..].iter().take_while(|edge| edge.0 == node);
                pending.extend(own.map(|edge| edge.1));
            }
        }
        reached
    }
}

/// Visits the operands that a result has a derivative by. A step function has none.
fn causes(kernel: &Kernel, result: Value, op: Op, mut visit: impl FnMut(Value)) {
    use Unary::{Ceil, CountOnes, Floor, LeadingZeros, Round, Trunc};
    match op {
        Op::Unary(Floor | Ceil | Round | Trunc | CountOnes | LeadingZeros, _) | Op::Compare(..) => {}
        Op::Convert(from) => {
            if kernel.types[result].is_float() || !kernel.types[from].is_float() {
                visit(from);
            }
        }
        Op::Binary(Binary::WithGradient, _, surrogate) => visit(surrogate),
        Op::Subgroup(Subgroup::Shuffle(_), a) => visit(a),
        _ if op.access().is_some() => {}
        _ => op.for_each_operand(visit),
    }
}

/// The nearest values that a number was computed from, past any rounding.
fn sources(kernel: &Kernel, definitions: &Arena<Value, Option<Op>>, value: Value) -> Vec<Value> {
    const MOST: usize = 32;
    let (mut found, mut next) = (vec![value], 0);
    while next < found.len().min(MOST) {
        if let Some(op) = definitions[found[next]].filter(Op::is_arithmetic) {
            let is_held = matches!(op, Op::Binary(Binary::WithGradient, ..));
            op.for_each_operand(|operand| {
                found.extend((!is_held && kernel.types[operand] != Type::Bool).then_some(operand))
            });
        }
        next += 1;
    }
    found.split_off(1)
}

pub fn stored_by(kind: &StmtKind) -> Option<Value> {
    match *kind {
        StmtKind::Store(_, value) | StmtKind::Let(_, Op::Atomic(.., value) | Op::CompareExchange { value, .. }) => {
            Some(value)
        }
        _ => None,
    }
}

pub fn is_load(kind: &StmtKind) -> bool {
    kind.reads() && !kind.writes()
}

pub fn is_float_sum(kind: &StmtKind) -> bool {
    matches!(kind, StmtKind::Let(_, Op::Atomic(AtomicOp::Apply(Binary::Add), access, _)) if access.ty.is_float())
}

fn reread_memories(kernel: &Kernel) -> Arena<MemoryId, bool> {
    let (mut written, mut reread) = (kernel.memories.table(false), kernel.memories.table(false));
    let note_store = |kind: &StmtKind, written: &mut Arena<MemoryId, bool>| {
        kind.access().into_iter().for_each(|access| written[access.memory] |= kind.writes());
    };
    walk(&kernel.body, &mut |stmt| {
        // In a loop, a later store comes before the next iteration's load.
        for block in stmt.kind.blocks().filter(|_| stmt.kind.is_loop()) {
            walk(block, &mut |inner| note_store(&inner.kind, &mut written));
        }
        if let Some(access) = stmt.kind.access().filter(|_| is_load(&stmt.kind)) {
            reread[access.memory] |= written[access.memory];
        }
        note_store(&stmt.kind, &mut written);
    });
    reread
}
