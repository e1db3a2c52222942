//! Operations among the threads of a subgroup (a warp) that reach them together, in a kernel that has a
//! `workgroup_size`. These functions panic on the host.

use kernweld_compiler::front::rust::syntax::Intrinsic::{Barrier, Builtin, Subgroup};
use kernweld_compiler::front::rust::syntax::Subgroup::{Ballot, ExclusiveSum, First, InclusiveSum, Reduce, Shuffle};
use kernweld_compiler::ir::Binary::{self, Add, And, Max, Min, Mul, Or, Xor};
use kernweld_compiler::ir::Builtin::{SubgroupCount, SubgroupId, SubgroupLane, SubgroupSize};
use kernweld_compiler::ir::Fence;

use crate::{Int, Scalar};

super::intrinsics! {
    /// The thread's number in its subgroup.
    fn lane() -> usize = Builtin(SubgroupLane);
    /// How many lanes a subgroup has.
    fn size() -> usize = Builtin(SubgroupSize);
    /// The subgroup's number in its workgroup.
    fn id() -> usize = Builtin(SubgroupId);
    /// How many subgroups a workgroup has.
    fn count() -> usize = Builtin(SubgroupCount);
    /// The sum of the values.
    fn sum<T: Scalar>(value: T) -> T = Subgroup(Reduce(Add));
    /// The product of the values.
    fn product<T: Scalar>(value: T) -> T = Subgroup(Reduce(Mul));
    /// The least of the values.
    fn min<T: Scalar>(value: T) -> T = Subgroup(Reduce(Min));
    /// The greatest of the values.
    fn max<T: Scalar>(value: T) -> T = Subgroup(Reduce(Max));
    /// The bits that all the values have.
    fn and<T: Int>(value: T) -> T = Subgroup(Reduce(And));
    /// The bits that any value has.
    fn or<T: Int>(value: T) -> T = Subgroup(Reduce(Or));
    /// The bits that an odd number of the values have.
    fn xor<T: Int>(value: T) -> T = Subgroup(Reduce(Xor));
    /// Whether it holds in every thread.
    fn all(condition: bool) -> bool = Subgroup(Reduce(And));
    /// Whether it holds in any thread.
    fn any(condition: bool) -> bool = Subgroup(Reduce(Or));
    /// The sum of the values up to and including this lane's.
    fn inclusive_sum<T: Scalar>(value: T) -> T = Subgroup(InclusiveSum);
    /// The sum of the values before this lane's.
    fn exclusive_sum<T: Scalar>(value: T) -> T = Subgroup(ExclusiveSum);
    /// A bit for each lane in which it holds. Lane 0 is the lowest bit of the first word.
    fn ballot(condition: bool) -> [u32; 4] = Subgroup(Ballot);
    /// The value of the first thread.
    fn first<T: Scalar>(value: T) -> T = Subgroup(First);
    /// The value of the thread in `lane`. It is unspecified if none runs there.
    fn shuffle<T: Scalar>(value: T, lane: usize) -> T = Subgroup(Shuffle(None));
    /// [`shuffle`](fn@shuffle) from this lane `^ mask`.
    fn shuffle_xor<T: Scalar>(value: T, mask: usize) -> T = Subgroup(Shuffle(Some(Xor)));
    /// [`shuffle`](fn@shuffle) from this lane `- delta`.
    fn shuffle_up<T: Scalar>(value: T, delta: usize) -> T = Subgroup(Shuffle(Some(Binary::Sub)));
    /// [`shuffle`](fn@shuffle) from this lane `+ delta`.
    fn shuffle_down<T: Scalar>(value: T, delta: usize) -> T = Subgroup(Shuffle(Some(Add)));
    /// Waits for the subgroup's threads, and lets them see each other's stores to workgroup memory.
    fn barrier() = Barrier(Fence::Subgroup);
}
