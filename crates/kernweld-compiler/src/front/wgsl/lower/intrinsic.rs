//! The built-in functions that need memory or other threads.

use super::Importer;
use crate::diagnostic::Result;
use crate::front::common::collective::{across_subgroup, ballot, barrier, compare_exchange, update};
use crate::front::common::item::Item;
use crate::front::common::scalar::Scalar;
use crate::front::wgsl::tree::{Intrinsic, Source};
use crate::front::wgsl::types::Type;
use crate::ir::{Binary, Builtin, Fence, Op, Subgroup};

impl<'k> Importer<'k> {
    pub fn intrinsic(&mut self, intrinsic: Intrinsic, arguments: &[Item<'k>], result: &Type) -> Result<Item<'k>> {
        let code = self.code;
        let (place, lane) = (|| arguments[0].pointer(), |n: usize| arguments[n].lane());
        let word = |n: usize| lane(n).convert(Scalar::U32);
        Ok(match intrinsic {
            Intrinsic::ArrayLength | Intrinsic::BufferLength => place().length().into(),
            Intrinsic::View => {
                let (Type::Pointer(view) | Type::Reference(view)) = result else { unreachable!("a view is a pointer") };
                let (align, size) = (view.ty.traits().align as u32, arguments.get(2).map(|_| word(2)));
                Item::Pointer(place().view(self.ty(&view.ty)?, align, word(1), size))
            }
            Intrinsic::AtomicLoad => place().load()?,
            Intrinsic::AtomicStore => place().store(&arguments[1]).map(|()| Item::nothing())?,
            Intrinsic::Atomic(op) => update(place(), op, lane(1)).into(),
            Intrinsic::CompareExchange => {
                let old = compare_exchange(place(), lane(1), lane(2));
                [old, old.eq(lane(1))].into_iter().collect()
            }
            Intrinsic::Barrier(fence) => {
                barrier(code, fence);
                Item::nothing()
            }
            Intrinsic::UniformLoad => {
                barrier(code, Fence::Workgroup);
                let item = place().load()?;
                barrier(code, Fence::Workgroup);
                item.map(&|lane| code.op(lane.scalar, Op::Uniform(lane.value())))
            }
            Intrinsic::Ballot => ballot(arguments.first().map_or(code.bool(true), Item::lane)),
            Intrinsic::Elect => across_subgroup(Subgroup::ExclusiveScan(Binary::Add), code.u32(1)).eq(0).into(),
            Intrinsic::Subgroup(op) => arguments[0].map(&|lane| across_subgroup(op, lane)),
            Intrinsic::Texture(_) => unreachable!("it needs the type of its texture"),
            Intrinsic::Shuffle(source) => {
                let own = || code.builtin(Builtin::SubgroupLane);
                let source = match source {
                    Source::Given => word(1),
                    Source::Up => own() - word(1),
                    Source::Down => own() + word(1),
                    Source::Xor => own() ^ word(1),
                    Source::InQuad => (own() & !3) | (word(1) & 3),
                    Source::QuadSwap(mask) => own() ^ mask,
                };
                let op = Subgroup::Shuffle(source.value());
                arguments[0].map(&|lane| across_subgroup(op, lane))
            }
        })
    }
}
