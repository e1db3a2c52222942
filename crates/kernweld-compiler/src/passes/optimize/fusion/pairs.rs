//! Offers a kind of fusion the pairs of tasks that could become one.

use smallvec::SmallVec;

use super::demand::Demand;
use super::merge::pays;
use crate::flow::{Flow, Item, ParamTable, Task, Users, Uses};
use crate::passes::optimize::blocks::for_each_block;
use crate::passes::{Context, Tally};

/// How many earlier tasks one is offered to.
const MAX_PARTNERS: usize = 4;

/// Offers `fuse` each task with those that it depends on, where nothing has to come between the two. `reason` says what
/// makes the fusion right.
pub(super) fn fuse_pairs(
    flow: &mut Flow,
    context: &mut Context<'_>,
    reason: &str,
    mut fuse: impl FnMut(&Task, &Task, &mut ParamTable, &mut Context<'_>) -> Option<Task>,
) {
    for_each_block(flow, context, |items, around, flow, context| {
        let (mut users, mut placed) =
            (Users::with_capacity(items.len()), Vec::<Option<Item>>::with_capacity(items.len()));
        for item in items.drain(..) {
            let uses = Uses::of(&item);
            let last = users.last_dependency(&uses);
            let mut writers: SmallVec<[usize; 4]> =
                uses.buffers().filter_map(|buffer| users.writing(buffer, 0).next_back()).collect();
            writers.sort_unstable();
            writers.dedup();
            let movable =
                writers.into_iter().rev().filter(|&position| Some(position) < last && users.can_move_to_end(position));
            let mut attempt = |position: usize| {
                let (first, second) = (placed[position].as_ref()?.as_task()?, item.as_task()?);
                let bindings = users.uses[position].count_with(&uses);
                Demand::of(&first.body).plus(Demand::of(&second.body)).check(bindings, &around.limits).ok()?;
                let fused = fuse(first, second, &mut flow.params, context)?;
                Demand::of(&fused.body).check(bindings, &around.limits).ok()?;
                let names = || format!("{} with {}", first.name(), second.name());
                pays(&[first, second], &[&fused], &flow.params, context, || format!("fuse {}", names()))
                    .then_some(())?;
                context.decide(Tally::None, format!("fused {}: {reason}", names()));
                Some((position, Item::Task(fused)))
            };
            let (item, uses) = match last.into_iter().chain(movable).take(MAX_PARTNERS).find_map(&mut attempt) {
                Some((position, fused)) if Some(position) == last => {
                    users.replace(position, Uses::of(&fused));
                    placed[position] = Some(fused);
                    continue;
                }
                Some((position, fused)) => {
                    users.replace(position, Uses::default());
                    placed[position] = None;
                    let uses = Uses::of(&fused);
                    (fused, uses)
                }
                None => (item, uses),
            };
            users.push(uses, item.holds_barrier());
            placed.push(Some(item));
        }
        items.extend(placed.into_iter().flatten());
    });
}
