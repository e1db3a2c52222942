//! The workgroup of the running thread, in a kernel that has a `workgroup_size`. These functions panic on the host.

use kernweld_compiler::front::rust::syntax::Intrinsic::{Barrier, Builtin, GroupSize, Shared};
use kernweld_compiler::ir::Builtin::{GroupCount, GroupId};
use kernweld_compiler::ir::Fence;

use crate::Value;

super::intrinsics! {
    /// The workgroup's position in the grid, along x.
    fn x() -> usize = Builtin(GroupId(0));
    /// The workgroup's position in the grid, along y.
    fn y() -> usize = Builtin(GroupId(1));
    /// The workgroup's position in the grid, along z.
    fn z() -> usize = Builtin(GroupId(2));
    /// How many workgroups the grid has along x.
    fn count_x() -> usize = Builtin(GroupCount(0));
    /// How many workgroups the grid has along y.
    fn count_y() -> usize = Builtin(GroupCount(1));
    /// How many workgroups the grid has along z.
    fn count_z() -> usize = Builtin(GroupCount(2));
    /// How many threads a workgroup has along x.
    fn size_x() -> usize = GroupSize(0);
    /// How many threads a workgroup has along y.
    fn size_y() -> usize = GroupSize(1);
    /// How many threads a workgroup has along z.
    fn size_z() -> usize = GroupSize(2);
    /// Memory that the workgroup's threads share. It is zero when the workgroup starts.
    ///
    /// Each call in the source has memory of its own, and so has each call of a helper that makes one. A call in a loop
    /// gives the same memory on every iteration.
    fn shared<T: Value>() -> &'static mut T = Shared(T::describe());
    /// Waits for the workgroup's threads, and lets them see each other's stores to [`shared`](fn@shared) memory.
    fn barrier() = Barrier(Fence::Workgroup);
    /// As [`barrier`](fn@barrier), for their stores to buffers too.
    fn storage_barrier() = Barrier(Fence::Storage);
}
