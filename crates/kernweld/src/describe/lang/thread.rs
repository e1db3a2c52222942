//! Which thread is running. These functions panic on the host.

use kernweld_compiler::front::rust::syntax::Intrinsic::{Builtin, Index, LocalIndex, ThreadCount};

/// The thread's coordinates, in the order of a [`Shaped`](crate::Shaped) array's axes: `let [y, x] = thread::index();`.
///
/// There is one for each axis of the shape that [`Graph::launch_over`](crate::Graph::launch_over) was given. On any other
/// grid they are `[x]`, `[y, x]` or `[z, y, x]`.
#[kernweld_macros::intrinsic(Index(RANK))]
#[track_caller]
pub fn index<const RANK: usize>() -> [i32; RANK] {
    panic!("`thread::index` can only be called in a kernel")
}
use kernweld_compiler::ir::Builtin::{GlobalId, LocalId};

super::intrinsics! {
    /// The thread's position in the whole grid, along x.
    fn x() -> usize = Builtin(GlobalId(0));
    /// The thread's position in the whole grid, along y.
    fn y() -> usize = Builtin(GlobalId(1));
    /// The thread's position in the whole grid, along z.
    fn z() -> usize = Builtin(GlobalId(2));
    /// How many threads the grid has along x.
    fn count_x() -> usize = ThreadCount(0);
    /// How many threads the grid has along y.
    fn count_y() -> usize = ThreadCount(1);
    /// How many threads the grid has along z.
    fn count_z() -> usize = ThreadCount(2);
    /// The thread's position in its workgroup, along x.
    fn local_x() -> usize = Builtin(LocalId(0));
    /// The thread's position in its workgroup, along y.
    fn local_y() -> usize = Builtin(LocalId(1));
    /// The thread's position in its workgroup, along z.
    fn local_z() -> usize = Builtin(LocalId(2));
    /// The thread's number in its workgroup, with x counting fastest.
    fn local_index() -> usize = LocalIndex;
}
