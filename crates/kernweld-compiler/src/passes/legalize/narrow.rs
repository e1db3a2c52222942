//! Thread coarsening for a kernel that has workgroups. Each thread does the work of four neighbours, so that their
//! accesses can be wide:
//!
//! ```text
//! workgroups of 256          workgroups of 64
//! s[k] = x[i]          =>    s[4 * k + j] = x[4 * i + j]      for each j in 0..4
//! barrier                    barrier
//! ```
//!
//! Each of the four keeps its own values and its own order, so a sum keeps its bits.

use crate::flow::Sketch;
use crate::ir::{Binary, Builtin, Cursor, Emit, Kernel, Memory, MemoryId, Op, StmtKind, any_stmt};
use crate::passes::coarsening::WIDTH;
use crate::{Arena, Id};

/// The most statements in the new kernel, counted before the neighbours share any.
const MAX_SIZE: usize = 4000;
/// A workgroup keeps at least two warps. Fewer would leave a multiprocessor short of threads.
const MIN_THREADS: u32 = 64;

/// Gives the kernel with a quarter of the threads along x, unless it has loops or uses its subgroups.
pub(super) fn narrowed(sketch: &Sketch) -> Option<Sketch> {
    let (old, [width, height, depth]) = (&sketch.kernel, sketch.kernel.workgroup?);
    let is_barrier = |kind: &StmtKind| matches!(kind, StmtKind::Barrier(_));
    let stands_in_the_way = |kind: &StmtKind| match kind {
        StmtKind::Loop(_) | StmtKind::Let(_, Op::Subgroup(..)) => true,
        StmtKind::Let(_, Op::Builtin(builtin)) => !matches!(
            builtin,
            Builtin::GlobalId(_) | Builtin::LocalId(_) | Builtin::GroupId(_) | Builtin::GroupCount(_)
        ),
        StmtKind::If(branch) => [&branch.then, &branch.otherwise].iter().any(|side| any_stmt(side, &is_barrier)),
        _ => false,
    };
    let is_large = width.is_multiple_of(WIDTH) && sketch.group_threads() >= WIDTH * MIN_THREADS;
    let is_simple =
        old.size() * WIDTH as usize <= MAX_SIZE && old.private_bytes() == 0 && !any_stmt(&old.body, &stands_in_the_way);
    (is_large && is_simple).then_some(())?;

    // The copies share all their memories, as they would share bindings.
    let memories: Arena<MemoryId, Memory> = old.memories.ids().map(|id| Memory::Binding(id.index() as u32)).collect();
    let shared = Kernel { memories, ..old.clone() };
    let mut kernel = Kernel { memories: old.memories.clone(), ..Kernel::new(Some([width / WIDTH, height, depth])) };
    kernel.rebuild(|cursor, _| {
        let ids = [Builtin::GlobalId(0), Builtin::LocalId(0)];
        let firsts = ids.map(|id| {
            let own = cursor.builtin(id);
            cursor.binary_u32(Binary::Mul, own, WIDTH)
        });
        let copy = |neighbour: u32| {
            let own = firsts.map(|first| cursor.binary_u32(Binary::Add, first, neighbour));
            let body = cursor.import(&shared, |_, memory| MemoryId::new(memory as usize));
            let substitute = |_: &mut Cursor<'_>, builtin| Some(own[ids.iter().position(|&id| id == builtin)?]);
            cursor.nested(|cursor| cursor.with_builtins(body, substitute)).0
        };
        let copies = (0..WIDTH).map(copy).collect();
        cursor.interleave(copies);
    });
    Some(Sketch { kernel, grid: sketch.grid, lengths: sketch.lengths.clone() })
}
