//! Renaming, or live-range splitting (the pass `versions`).
//!
//! Reusing a scratch buffer makes false dependencies between launches, and those block fusion. So each *version* of a
//! temporary, from where it becomes live to its last use, gets a buffer of its own:
//!
//! ```text
//! t = f(x)          t = f(x)
//! y = g(t)    =>    y = g(t)
//! t = h(x)          t#2 = h(x)
//! z = g(t)          z = g(t#2)
//! ```
//!
//! This costs little memory, since versions that are not live together share an allocation again in the plan.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::Id;
use crate::flow::{Flow, Item, Live};
use crate::graph::{BufferId, Role};
use crate::passes::Context;
use crate::passes::optimize::blocks::for_each_block;

type Positions = SmallVec<[usize; 2]>;

pub fn split_versions(flow: &mut Flow, context: &mut Context<'_>) {
    let mut uses = flow.buffers.table(0_usize);
    flow.items.iter().for_each(|item| item.for_each_use(&mut |buffer, _| uses[buffer] += 1));
    for_each_block(flow, context, |items, around, flow, _| {
        // Going backwards, a version starts to be tracked at its last use, and ends where nothing of it is live.
        let mut live: Live = around.live_after.clone();
        let mut open: FxHashMap<BufferId, Positions> = FxHashMap::default();
        let mut versions: Vec<(BufferId, Positions)> = Vec::new();
        for (position, item) in items.iter().enumerate().rev() {
            let mut touched = SmallVec::<[BufferId; 4]>::new();
            item.for_each_use(&mut |buffer, _| {
                touched.extend((flow.buffers[buffer].role == Role::Temp).then_some(buffer))
            });
            touched.sort_unstable();
            touched.dedup();
            for &buffer in &touched {
                if !live.contains(buffer) {
                    open.insert(buffer, Positions::new());
                }
                open.entry(buffer).and_modify(|positions| positions.push(position));
            }
            live.step_back(item);
            versions.extend(
                touched
                    .into_iter()
                    .filter(|&buffer| !live.contains(buffer))
                    .filter_map(|buffer| open.remove_entry(&buffer)),
            );
        }
        for (old, positions) in versions {
            let mut own_uses = 0;
            positions.iter().for_each(|&position| {
                items[position].for_each_use(&mut |buffer, _| own_uses += usize::from(buffer == old))
            });
            // The only version has its buffer to itself already. So has one that an inner block has split off.
            if uses.items().get(old.index()).is_none_or(|&all| all == own_uses) {
                continue;
            }
            let new = flow.buffers.push(flow.buffers[old].clone());
            positions.into_iter().for_each(|position| {
                Item::rename(&mut items[position], &|buffer| if buffer == old { new } else { buffer })
            });
        }
    });
}
