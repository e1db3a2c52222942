//! Generic kernels, which serve a graph at many sizes.
//!
//! A graph is planned with its sizes as constants, so the plans for two sizes have kernels of one *shape* that differ in
//! some constants. Anti-unification (Plotkin 1970) gives the least general kernel that stands for both:
//!
//! ```text
//! y[i] = 2 * x[min(i + 1, 639)]
//! y[i] = 2 * x[min(i + 1, 799)]    =>    y[i] = 2 * x[min(i + 1, param0)]
//! ```
//!
//! A generic kernel replaces one of a plan's only if, with its params, it is that kernel statement for statement. So all
//! that was proved of the plan still holds, and no bit of a result changes.

use rustc_hash::FxHashMap;

use super::{KernelId, Plan, Slot, Step};
use crate::Arena;
use crate::diagnostic::Span;
use crate::ir::{Kernel, Memory, Op, Stmt, StmtKind, Type, Value, walk_mut};
use crate::target::Machine;

/// Past this many, those that were used longest ago are forgotten.
const MAX_KERNELS: usize = 256;
/// Workgroup memory whose length follows the sizes gets room for this many times the most that was seen.
const ROOM_TO_GROW: u32 = 4;

/// A kernel without its constants, and all else that its code depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Shape {
    /// Each use of a constant or a param is a value of its own that nothing defines, so it does not matter which of them
    /// happen to be equal.
    kernel: Kernel,
    /// How many of the plan's earlier kernels have this shape too.
    ordinal: usize,
    /// CUDA addresses huge buffers in another way. This is the number of bits in the gibibytes of the largest.
    magnitude: u32,
    wanted_resident: Option<u32>,
}

/// What a kernel has beside its shape.
#[derive(Clone)]
struct Leaves {
    /// The constant or param that each undefined value stands for.
    uses: Vec<(Value, Op)>,
    /// The cells of each workgroup memory, on the host. There more cells than are needed cost nothing.
    cells: Vec<u32>,
}

/// The kernels of one plan, taken apart.
pub struct Shapes(Arena<KernelId, (Shape, Leaves)>);

/// What a generic kernel has in place of a leaf.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Hole {
    Constant(u64),
    Param(u32),
}

struct Generic<Code> {
    holes: Vec<Hole>,
    cells: Vec<u32>,
    code: Option<Code>,
    last_used: u64,
}

/// One generic kernel for each shape so far, with the `Code` that a device has made of it.
pub struct GenericKernels<Code> {
    known: FxHashMap<Shape, Generic<Code>>,
    clock: u64,
}

impl Shapes {
    pub fn of(plan: &Plan, machine: Machine) -> Shapes {
        let mut launches = plan.kernels.table((0, None));
        for launch in plan.launches() {
            let (largest, resident) = &mut launches[launch.kernel];
            *largest = launch.bindings.iter().map(|&id| plan.allocations[id].bytes).fold(*largest, u64::max);
            *resident = launch.subject.as_ref().and_then(|subject| subject.body.wanted_resident).max(*resident);
        }
        let mut seen = FxHashMap::<Kernel, usize>::default();
        let take_apart = |(id, kernel): (KernelId, &Kernel)| {
            let ((kernel, leaves), (largest, wanted_resident)) = (without_leaves(kernel, machine), launches[id]);
            let ordinal = *seen.entry(kernel.clone()).and_modify(|count| *count += 1).or_default();
            let magnitude = if machine == Machine::Cuda { u64::BITS - (largest >> 30).leading_zeros() } else { 0 };
            (Shape { kernel, ordinal, magnitude, wanted_resident }, leaves)
        };
        Shapes(plan.kernels.iter().map(take_apart).collect())
    }
}

fn without_leaves(old: &Kernel, machine: Machine) -> (Kernel, Leaves) {
    let definitions = old.definitions();
    // No device has params of type `Bool`, so such a constant is part of the shape.
    let leaf = |value: Value| {
        definitions[value].filter(|op| matches!(op, Op::Const(_) | Op::Param(_)) && old.types[value] != Type::Bool)
    };
    let is_kept = |stmt: &Stmt| !matches!(stmt.kind, StmtKind::Let(value, _) if leaf(value).is_some());
    let Kernel { mut body, mut memories, .. } = old.clone();
    let (mut types, mut numbers, mut uses) = (Arena::default(), old.types.table(None), Vec::new());
    let mut renumber = |value: &mut Value| {
        let ty = old.types[*value];
        *value = match leaf(*value) {
            Some(op) => {
                let own = types.push(ty);
                uses.push((own, op));
                own
            }
            None => *numbers[*value].get_or_insert_with(|| types.push(ty)),
        };
    };
    body.retain(is_kept);
    walk_mut(&mut body, &mut |stmt| {
        stmt.span = Span::NONE;
        stmt.kind.blocks_mut().for_each(|block| block.retain(is_kept));
        stmt.kind.for_each_definition_mut(&mut renumber);
        stmt.kind.for_each_operand_mut(&mut renumber);
    });
    let cells = workgroup_lengths(memories.items_mut()).filter(|_| machine == Machine::Host).map(std::mem::take);
    let leaves = Leaves { uses, cells: cells.collect() };
    (Kernel { workgroup: old.workgroup, memories, types, body, pieces: old.pieces.clone() }, leaves)
}

fn workgroup_lengths(memories: &mut [Memory]) -> impl Iterator<Item = &mut u32> {
    memories.iter_mut().filter_map(|memory| if let Memory::Workgroup { len, .. } = memory { Some(len) } else { None })
}

impl<Code> Generic<Code> {
    /// One that has all of a kernel's constants as they are.
    fn of(leaves: &Leaves) -> Generic<Code> {
        let hole =
            |&(_, op): &(Value, Op)| if let Op::Const(bits) = op { Hole::Constant(bits) } else { Hole::Param(0) };
        Generic { holes: leaves.uses.iter().map(hole).collect(), cells: leaves.cells.clone(), code: None, last_used: 0 }
    }

    /// The leaf that each of its params has to be for it to be this kernel, if it can be.
    fn arguments(&self, leaves: &Leaves) -> Option<Vec<(Value, Op)>> {
        let mut arguments: Vec<(Value, Op)> = Vec::new();
        for (&hole, &(value, op)) in self.holes.iter().zip(&leaves.uses) {
            match hole {
                Hole::Constant(bits) => (op == Op::Const(bits)).then_some(())?,
                Hole::Param(param) if let Some(known) = arguments.get(param as usize) => {
                    (known.1 == op).then_some(())?
                }
                Hole::Param(_) => arguments.push((value, op)),
            }
        }
        self.cells.iter().zip(&leaves.cells).all(|(room, needed)| needed <= room).then_some(arguments)
    }

    /// Makes it stand for one more kernel. Leaves that have always been equal share a param, and params are numbered in
    /// order of appearance.
    fn widen(&mut self, shape: &Shape, leaves: &Leaves) {
        let mut params = FxHashMap::default();
        for (hole, &(value, op)) in self.holes.iter_mut().zip(&leaves.uses) {
            if !matches!(*hole, Hole::Constant(bits) if op == Op::Const(bits)) {
                let next = params.len() as u32;
                *hole = Hole::Param(*params.entry((*hole, shape.kernel.types[value], op)).or_insert(next));
            }
        }
        for (room, &needed) in self.cells.iter_mut().zip(&leaves.cells).filter(|(room, needed)| **room != **needed) {
            *room = needed.saturating_mul(ROOM_TO_GROW).max(*room);
        }
        self.code = None;
    }

    fn kernel(&self, shape: &Shape, leaves: &Leaves) -> Kernel {
        let (mut kernel, mut prologue, mut defined) = (shape.kernel.clone(), Vec::new(), FxHashMap::default());
        let mut names: Arena<Value, Value> = kernel.types.ids().collect();
        for (&hole, &(value, _)) in self.holes.iter().zip(&leaves.uses) {
            names[value] = *defined.entry((hole, kernel.types[value])).or_insert_with(|| {
                let op = match hole {
                    Hole::Constant(bits) => Op::Const(bits),
                    Hole::Param(param) => Op::Param(param),
                };
                prologue.push(Stmt { kind: StmtKind::Let(value, op), span: Span::NONE });
                value
            });
        }
        walk_mut(&mut kernel.body, &mut |stmt| stmt.kind.for_each_operand_mut(|value| *value = names[*value]));
        kernel.body.splice(0..0, prologue);
        workgroup_lengths(kernel.memories.items_mut()).zip(&self.cells).for_each(|(len, &room)| *len = room);
        kernel
    }
}

impl<Code> Default for GenericKernels<Code> {
    fn default() -> Self {
        GenericKernels { known: FxHashMap::default(), clock: 0 }
    }
}

impl<Code: Clone> GenericKernels<Code> {
    fn has(&self, (shape, leaves): &(Shape, Leaves)) -> bool {
        self.known.get(shape).is_some_and(|generic| generic.arguments(leaves).is_some())
    }

    /// Whether it has one for each kernel of a plan.
    pub fn covers(&self, shapes: &Shapes) -> bool {
        shapes.0.items().iter().all(|kernel| self.has(kernel))
    }

    /// Puts a generic kernel in place of each of a plan's, and gives the code that it has of them.
    ///
    /// One that it lacks is added. The plans of `other_sizes` then show which constants follow the sizes.
    pub fn substitute(
        &mut self,
        plan: &mut Plan,
        shapes: &Shapes,
        other_sizes: &[Shapes],
    ) -> Arena<KernelId, Option<Code>> {
        self.clock += 1;
        let (mut code, mut arguments) = (Arena::default(), Arena::default());
        for (id, own @ (shape, leaves)) in shapes.0.iter() {
            if !self.has(own) {
                let generic = self.known.entry(shape.clone()).or_insert_with(|| Generic::of(leaves));
                let others = other_sizes.iter().flat_map(|other| other.0.items()).filter(|other| other.0 == *shape);
                others.chain([own]).for_each(|(_, leaves)| generic.widen(shape, leaves));
            }
            let Some(generic) = self.known.get_mut(shape) else { unreachable!("it has been added") };
            let Some(given) = generic.arguments(leaves) else { unreachable!("it has been widened") };
            let argument = |(value, op): (Value, Op)| match op {
                Op::Const(bits) => Argument::Constant(plan.params.constant(shape.kernel.types[value], bits)),
                Op::Param(position) => Argument::Own(position as usize),
                _ => unreachable!("a leaf is a constant or a param"),
            };
            arguments.push(given.into_iter().map(argument).collect());
            code.push(generic.code.clone());
            (plan.kernels[id], generic.last_used) = (generic.kernel(shape, leaves), self.clock);
        }
        pass(&arguments, &mut plan.steps);
        self.forget_oldest(MAX_KERNELS.max(4 * shapes.0.len()));
        code
    }

    /// Keeps the code of the kernels that it last [substituted](Self::substitute).
    pub fn keep(&mut self, shapes: &Shapes, code: &Arena<KernelId, Option<Code>>) {
        for (id, (shape, _)) in shapes.0.iter() {
            self.known.get_mut(shape).into_iter().for_each(|generic| generic.code.clone_from(&code[id]));
        }
    }

    fn forget_oldest(&mut self, kept: usize) {
        let mut ages: Vec<u64> = self.known.values().map(|generic| generic.last_used).collect();
        ages.sort_unstable_by(|a, b| b.cmp(a));
        ages.get(kept).into_iter().for_each(|&oldest| self.known.retain(|_, generic| generic.last_used > oldest));
    }
}

/// What a launch gives a param of a generic kernel.
enum Argument {
    Constant(Slot),
    /// One of the params that it gave its own kernel.
    Own(usize),
}

fn pass(arguments: &Arena<KernelId, Vec<Argument>>, steps: &mut [Step]) {
    for step in steps {
        match step {
            Step::Launch(launch) => {
                let slot = |argument: &Argument| match *argument {
                    Argument::Constant(slot) => slot,
                    Argument::Own(position) => launch.params[position],
                };
                launch.params = arguments[launch.kernel].iter().map(slot).collect();
            }
            Step::Loop(repeat) => pass(arguments, &mut repeat.body),
        }
    }
}
