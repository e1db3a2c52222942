//! What is known of a kernel whatever the width of its gangs.

use crate::Arena;
use crate::ir::{Binary, Kernel, Memory, MemoryId, Op, Stmt, StmtKind, Unary, Value, any_stmt, steering_values, walk};

/// A second vector in a gang doubles the code, which a kernel of more statements than this takes too long to compile.
const MAX_INTERLEAVED_STATEMENTS: usize = 400;

/// A store that passes the cache by is slow unless its whole line follows at once, and a core has few lines under way.
const MAX_STREAMS: usize = 4;
const MIN_STREAMED_ROW: u32 = 64;

pub(super) struct Facts<'a> {
    pub kernel: &'a Kernel,
    pub definitions: Arena<Value, Option<Op>>,
    pub written: Arena<MemoryId, bool>,
    /// The values that an index, a guard or the condition of an `if` or loop depends on.
    pub steers: Arena<Value, bool>,
    /// The buffers that are stored to and never loaded from, if there are few of them.
    pub may_stream: Arena<MemoryId, bool>,
    pub is_accessed: Arena<MemoryId, bool>,
    /// The bindings that there is no point in prefetching.
    pub is_cached: Arena<MemoryId, bool>,
    /// The memories that other processors may update at the same time. One processor runs a whole workgroup.
    pub is_contended: Arena<MemoryId, bool>,
    pub is_used: Arena<Value, bool>,
    /// How many statements may expand to a long piece of the prelude.
    pub expansions: usize,
}

impl Facts<'_> {
    pub fn of(kernel: &Kernel) -> Facts<'_> {
        let mut expansions = 0;
        let (mut is_accessed, is_cached) = (kernel.memories.table(false), kernel.memories.table(false));
        walk(&kernel.body, &mut |stmt| {
            stmt.kind.access().into_iter().for_each(|access| is_accessed[access.memory] = true);
            expansions += usize::from(stmt.kind.access().is_some() || is_inexact(&stmt.kind));
        });
        let (definitions, written) = (kernel.definitions(), kernel.written_memories());
        Facts {
            kernel,
            definitions,
            written,
            steers: steering_values(kernel, |_| true),
            may_stream: streams(kernel),
            is_accessed,
            is_cached,
            is_contended: kernel.memories.items().iter().map(|memory| matches!(memory, Memory::Binding(_))).collect(),
            is_used: kernel.used_values(),
            expansions,
        }
    }

    pub fn constant(&self, value: Value) -> Option<u64> {
        match self.definitions[value] {
            Some(Op::Const(bits)) => Some(bits),
            _ => None,
        }
    }

    pub fn is_buffer(&self, memory: MemoryId) -> bool {
        matches!(self.kernel.memories[memory], Memory::Binding(_))
    }

    pub fn touches_buffer(&self, block: &[Stmt]) -> bool {
        any_stmt(block, &|kind| kind.access().is_some_and(|access| self.is_buffer(access.memory)))
    }

    /// Whether the memory is a buffer that stays the same throughout a launch.
    pub fn is_read_only(&self, memory: MemoryId) -> bool {
        self.is_buffer(memory) && !self.written[memory]
    }

    pub fn is_private(&self, memory: MemoryId) -> bool {
        matches!(self.kernel.memories[memory], Memory::Private { .. })
    }

    /// Whether the kernel waits on long chains of instructions, which a second vector in each gang would overlap.
    pub fn gains_by_interleaving(&self) -> bool {
        let has_latency = |kind: &StmtKind| match kind {
            // A workgroup's loop over a buffer feeds a reduction, whose many masked steps are slow to compile twice.
            StmtKind::Loop(repeat) => self.kernel.workgroup.is_none() || !self.touches_buffer(&repeat.body),
            _ => is_inexact(kind),
        };
        self.kernel.size() <= MAX_INTERLEAVED_STATEMENTS && any_stmt(&self.kernel.body, &has_latency)
    }
}

fn streams(kernel: &Kernel) -> Arena<MemoryId, bool> {
    let (mut stores, mut is_read) = (Vec::new(), kernel.memories.table(false));
    walk(&kernel.body, &mut |stmt| match stmt.kind {
        StmtKind::Store(access, _) => stores.push(access.memory),
        _ => stmt.kind.access().into_iter().for_each(|access| is_read[access.memory] = true),
    });
    stores.retain(|&memory| !is_read[memory] && matches!(kernel.memories[memory], Memory::Binding(_)));
    stores.sort_unstable();
    stores.dedup();
    let has_long_rows = kernel.workgroup.is_none_or(|size| size[0] >= MIN_STREAMED_ROW);
    let mut may_stream = kernel.memories.table(false);
    if has_long_rows && stores.len() <= MAX_STREAMS {
        stores.into_iter().for_each(|memory| may_stream[memory] = true);
    }
    may_stream
}

fn is_inexact(kind: &StmtKind) -> bool {
    matches!(kind, StmtKind::Let(_, op) if !op.is_exact())
}

/// A guess at the instructions that one gang runs in a block.
pub(super) fn cost(block: &[Stmt]) -> u64 {
    const GUESSED_ITERATIONS: u64 = 64;
    let of_stmt = |stmt: &Stmt| {
        let inner = stmt.kind.blocks().map(|block| cost(block)).fold(1, u64::saturating_add);
        match &stmt.kind {
            StmtKind::Let(_, Op::Const(_) | Op::Param(_) | Op::Builtin(_)) => 0,
            StmtKind::Let(_, Op::Binary(Binary::Div | Binary::Rem, ..) | Op::Unary(Unary::Sqrt, _)) => 10,
            StmtKind::Loop(_) => inner.saturating_mul(GUESSED_ITERATIONS),
            kind if kind.is_atomic() => 200,
            kind if is_inexact(kind) => 20,
            kind if kind.access().is_some() => 2,
            _ => inner,
        }
    };
    block.iter().map(of_stmt).fold(0, u64::saturating_add)
}
