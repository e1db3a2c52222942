//! The kernel IR: structured SSA over scalars.
//!
//! A [`Kernel`] is one function with no calls. Control flow is [`If`] and [`Loop`], each with one exit. A value is
//! visible in the rest of the block that defines it and in the blocks nested there. Every operation is total, so a
//! pure one may be moved anywhere that its operands reach.

mod builder;
mod cursor;
mod emit;
pub mod eval;
mod op;
mod pressure;
mod print;
mod printer;
mod promote;
mod steering;
mod structure;
mod verify;
mod walk;

pub use builder::{Builder, Label};
pub use cursor::Cursor;
pub use emit::Emit;
pub use op::{Access, AtomicOp, Binary, Builtin, Compare, Op, Subgroup, Type, Unary};
pub use printer::{Notation, Piece, Style, print_line};
pub use promote::promote_private_memory;
pub use steering::steering_values;
pub use verify::verify;
pub use walk::{any_stmt, walk, walk_mut};

use crate::Arena;
use crate::diagnostic::Span;

/// The most statements in one kernel, with its helpers inlined and its vectors taken apart.
pub const MAX_STATEMENTS: usize = 1_000_000;
/// The deepest nesting of `if` and `loop` in one kernel, with its helpers inlined.
pub const MAX_NESTING: usize = 100;

crate::arena::id!(
    /// An SSA value.
    Value,
    "v"
);
crate::arena::id!(
    /// One of a kernel's [`Memory`]s.
    MemoryId,
    "m"
);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// The size of a workgroup. `None` marks a *free* kernel: its threads share nothing and know only their global
    /// id, so its grid counts threads exactly and a back end may group them as it likes.
    pub workgroup: Option<[u32; 3]>,
    pub memories: Arena<MemoryId, Memory>,
    pub types: Arena<Value, Type>,
    pub body: Block,
    /// What it prints.
    pub pieces: Vec<Piece>,
}

/// Something that loads and stores address. Once a kernel is bound to its buffers, two memories never overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    /// The launch's nth binding: plain bytes, which accesses of several types may share.
    Binding(u32),
    /// Shared by a workgroup. While `zeroed` is set it starts as zero; no kernel of a plan has it set.
    Workgroup { ty: Type, len: u32, zeroed: bool },
    /// A thread's own. It starts undefined.
    Private { ty: Type, len: u32 },
    /// A store to it prints the kernel's nth piece.
    Printer(u32),
    /// A vector or array that is a value. A load from it has no use, but shows the index and its bounds check.
    Value,
    /// Loads from it have no use. They show the coordinates of the next access, and then the extents of its axes.
    Coordinates,
}

impl Memory {
    /// Whether its accesses are only for an inspection to see. Binding drops those.
    pub fn is_for_show(self) -> bool {
        matches!(self, Memory::Printer(_) | Memory::Value | Memory::Coordinates)
    }
}

pub type Block = Vec<Stmt>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stmt {
    pub kind: StmtKind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum StmtKind {
    Let(Value, Op),
    Store(Access, Value),
    /// Loads consecutive cells, 16 bytes in all, from an address that is a multiple of 16. Only GPU plans have it.
    LoadWide(Vec<Value>, Access),
    /// The store that matches [`StmtKind::LoadWide`].
    StoreWide(Access, Vec<Value>),
    /// A hint that a cell will soon be needed. It has no effect on results.
    Prefetch(Access),
    If(If),
    Loop(Loop),
    Barrier(Fence),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct If {
    pub condition: Value,
    pub then: Block,
    pub otherwise: Block,
    pub merges: Vec<Merge>,
}

/// A value defined by an [`If`], from whichever branch ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Merge {
    pub result: Value,
    pub then: Value,
    pub otherwise: Value,
}

/// `while ({ test; condition }) { body }`
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Loop {
    pub carried: Vec<Carry>,
    /// Only `Let`s of pure operations and loads. Its values are visible in the body.
    pub test: Block,
    pub condition: Value,
    pub body: Block,
    /// Proved to end.
    pub finite: bool,
}

/// A variable of a [`Loop`]. All of a loop's variables take their `next` values at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Carry {
    /// Its value inside the loop.
    pub current: Value,
    pub initial: Value,
    pub next: Value,
    /// Its value after the loop.
    pub result: Value,
}

/// Who waits at a barrier, and which of their stores it publishes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Deserialize)]
pub enum Fence {
    /// The running threads of the subgroup; workgroup memory.
    Subgroup,
    /// The workgroup; workgroup memory. In a plan, every thread of a workgroup reaches it, or none.
    Workgroup,
    /// As `Workgroup`, and buffers too.
    Storage,
    /// WGSL's `storageBarrier`, which promises only buffers. Binding makes it `Storage`.
    Buffers,
    /// Each thread by itself, for the launch before this one; all that it stored. Only CUDA's plans have it.
    Launch,
}

impl Kernel {
    pub fn new(workgroup: Option<[u32; 3]>) -> Kernel {
        Kernel {
            workgroup,
            memories: Arena::default(),
            types: Arena::default(),
            body: Block::new(),
            pieces: Vec::new(),
        }
    }

    /// The number of statements, nested ones included.
    pub fn size(&self) -> usize {
        let mut size = 0;
        walk(&self.body, &mut |_| size += 1);
        size
    }

    pub fn workgroup_bytes(&self) -> u64 {
        let bytes = |memory: &Memory| match *memory {
            // Devices align each array for wide accesses.
            Memory::Workgroup { ty, len, .. } => (u64::from(len) * ty.size()).next_multiple_of(16),
            _ => 0,
        };
        self.memories.items().iter().map(bytes).sum()
    }

    /// The memory of a binding, which is added if there is none.
    pub fn binding_memory(&mut self, slot: u32) -> MemoryId {
        let known = self.memories.iter().find(|(_, memory)| **memory == Memory::Binding(slot)).map(|(id, _)| id);
        known.unwrap_or_else(|| self.memories.push(Memory::Binding(slot)))
    }

    /// The binding that a memory is, if it is one.
    pub fn binding_of(&self, memory: MemoryId) -> Option<usize> {
        if let Memory::Binding(slot) = self.memories[memory] { Some(slot as usize) } else { None }
    }

    /// The bytes of private memory that one thread has.
    pub fn private_bytes(&self) -> u64 {
        let bytes = |memory: &Memory| match *memory {
            Memory::Private { ty, len } => u64::from(len) * ty.size(),
            _ => 0,
        };
        self.memories.items().iter().map(bytes).sum()
    }

    /// Which memories the kernel stores to, plainly or atomically.
    pub fn written_memories(&self) -> Arena<MemoryId, bool> {
        let mut written = self.memories.table(false);
        walk(&self.body, &mut |stmt| {
            if let Some(access) = stmt.kind.access() {
                written[access.memory] |= stmt.kind.writes();
            }
        });
        written
    }

    /// Whether it may start before the launch that it follows has ended, and waits for that by itself.
    pub fn starts_early(&self) -> bool {
        self.body.iter().any(|stmt| stmt.kind == StmtKind::Barrier(Fence::Launch))
    }

    /// Whether some of its statements write to a binding.
    pub fn writes_binding(&self, block: &[Stmt]) -> bool {
        let is_binding = |access: Access| matches!(self.memories[access.memory], Memory::Binding(_));
        any_stmt(block, &|kind| kind.writes() && kind.access().is_some_and(is_binding))
    }

    /// Whether it updates atomics and uses what some atomic held, which may follow the order of its threads.
    pub fn sees_order_of_atomics(&self) -> bool {
        let (is_used, mut held) = (self.used_values(), Vec::new());
        walk(&self.body, &mut |stmt| {
            if let (true, StmtKind::Let(value, _)) = (stmt.kind.is_atomic(), &stmt.kind) {
                held.push(*value);
            }
        });
        held.into_iter().any(|value| is_used[value]) && any_stmt(&self.body, &|kind| kind.is_atomic() && kind.writes())
    }

    /// The statements that access memory, in order.
    pub fn accesses(&self) -> Vec<&StmtKind> {
        let mut found = Vec::new();
        walk(&self.body, &mut |stmt| found.extend(stmt.kind.access().map(|_| &stmt.kind)));
        found
    }

    /// Which values are operands of some statement.
    pub fn used_values(&self) -> Arena<Value, bool> {
        let mut used = self.types.table(false);
        walk(&self.body, &mut |stmt| stmt.kind.for_each_operand(|operand| used[operand] = true));
        used
    }

    /// The operation behind each value that a `Let` defines.
    pub fn definitions(&self) -> Arena<Value, Option<Op>> {
        let mut definitions = self.types.table(None);
        walk(&self.body, &mut |stmt| {
            if let StmtKind::Let(value, op) = stmt.kind {
                definitions[value] = Some(op);
            }
        });
        definitions
    }
}
