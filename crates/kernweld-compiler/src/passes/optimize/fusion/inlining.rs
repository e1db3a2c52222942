//! Producer inlining (the pass `reader`), as Halide's `compute_inline` does it.
//!
//! A reader that loads other threads' elements cannot fuse with their producer thread by thread. But if each element is
//! a pure function of its index, the reader can compute the elements that it needs. The producer's launch and its
//! buffer then disappear:
//!
//! ```text
//! t[i] = x[i] * x[i]            =>    y[i] = x[i - 1] * x[i - 1] + x[i + 1] * x[i + 1]
//! y[i] = t[i - 1] + t[i + 1]
//! ```
//!
//! An element is now computed once for each load, so the cost model has to agree. A producer is inlined into all of its
//! readers or into none.

use std::collections::BTreeSet;

use super::demand::{Demand, max_inlined_size};
use super::inlined_kernel::inline;
use super::merge::{Merged, pays, try_merge};
use crate::analysis::{RangeSet, overlap};
use crate::flow::{Flow, Item, Origin, Task, Users, Uses};
use crate::passes::optimize::bands::is_faster_in_bands;
use crate::passes::optimize::blocks::{Around, for_each_block};
use crate::passes::{Context, Pass, Tally};

const MAX_READERS: usize = 8;

/// Which launches are offered to their readers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Producers {
    /// The producers with several readers that all have workgroups, such as the two launches of a scan. Map-reduce
    /// fusion with the first reader would keep the stores for the others.
    OfWorkgroupReaders,
    /// The producers that are read both before and after a launch with workgroups. Vertical fusion with the first
    /// reader would keep the stores for the others.
    AcrossReductions,
    All,
}

pub fn inline_producers(flow: &mut Flow, producers: Producers, context: &mut Context<'_>) {
    context.memo.not_recomputed.clear();
    for_each_block(flow, context, |items, around, flow, context| {
        let with_workgroups =
            items.iter().filter_map(Item::as_task).filter(|task| task.body.kernel.workgroup.is_some());
        if producers == Producers::OfWorkgroupReaders && with_workgroups.count() < 2 {
            return;
        }
        let mut users = Users::of(items);
        let mut gone = vec![false; items.len()];
        for position in (0..items.len()).rev() {
            let Item::Task(producer) = &items[position] else { continue };
            let Some(positions) = readers(producer, position, &users, around) else { continue };

            let Some(old) = positions.iter().map(|&position| items[position].as_task()).collect::<Option<Vec<&Task>>>()
            else {
                continue;
            };
            let all_have_workgroups = old.len() > 1 && old.iter().all(|reader| reader.body.kernel.workgroup.is_some());
            let spans_reduction = || {
                let between =
                    positions.first().zip(positions.last()).map_or(&[][..], |(&first, &last)| &items[first..last]);
                between.iter().filter_map(Item::as_task).any(|task| task.body.kernel.workgroup.is_some())
            };
            if producers == Producers::OfWorkgroupReaders && !all_have_workgroups
                || producers == Producers::AcrossReductions && !spans_reduction()
            {
                continue;
            }
            let names = || {
                let readers: Vec<Origin> = old.iter().flat_map(|reader| reader.origins.iter().cloned()).collect();
                format!("{} inside {}", producer.name(), Origin::join(&readers))
            };
            let action = || format!("compute {}", names());
            if context.recipe().is_some_and(|recipe| recipe.verdict(&action()) == Some(false)) {
                context.memo.not_recomputed.extend(producer.written().map(|buffer| (buffer, None)));
                continue;
            }
            let recompute = |reader: &&Task| {
                let (mut effort, max_size) = (context.effort, max_inlined_size(&reader.body, context.target));
                let fused = try_merge(Pass::Reader, &[producer, reader], context, |parts, lengths| {
                    inline(parts, lengths, max_size, &mut flow.params, &mut effort)
                });
                context.effort = effort;
                let fused = fused?;
                Demand::of(&fused.body).check(fused.footprints().count(), &around.limits)?;
                Ok(fused)
            };
            let new = match old.iter().map(recompute).collect::<Merged<Vec<Task>>>() {
                Ok(new) => new,
                Err(None) => continue,
                Err(excess) => {
                    context.memo.not_recomputed.extend(producer.written().map(|buffer| (buffer, excess)));
                    continue;
                }
            };
            let before: Vec<&Task> = old.iter().copied().chain([producer]).collect();
            let after: Vec<&Task> = new.iter().collect();
            let stages = (position..=positions.last().copied().unwrap_or(position)).filter(|&stage| !gone[stage]);
            let stages = stages.map(|stage| items[stage].as_task());
            let prefers_bands =
                |context: &mut Context<'_>| is_faster_in_bands(stages, &before, &after, &flow.params, context);
            if pays(&before, &after, &flow.params, context, action)
                && !context.verdict(|| format!("prefer bands to {}", names()), prefers_bands)
            {
                context.decide(Tally::None, format!("computed {}: each element depends only on its index", names()));
                gone[position] = true;
                users.replace(position, Uses::default());
                for (position, task) in positions.into_iter().zip(new) {
                    items[position] = Item::Task(task);
                    users.replace(position, Uses::of(&items[position]));
                }
            } else {
                context.memo.not_recomputed.extend(producer.written().map(|buffer| (buffer, None)));
            }
        }
        let mut gone = gone.into_iter();
        items.retain(|_| gone.next() == Some(false));
    });
}

/// Gives the positions of all items that read what `producer` writes, if each of them could read its inputs instead.
fn readers(producer: &Task, position: usize, users: &Users, around: &Around) -> Option<BTreeSet<usize>> {
    let own = &users.uses[position];
    if producer.body.kernel.workgroup.is_some() || own.buffers().any(|buffer| own.reads(buffer) && own.writes(buffer)) {
        return None;
    }
    let mut readers = BTreeSet::new();
    for (buffer, footprint) in producer.footprints().filter(|(_, footprint)| footprint.writes()) {
        let written: RangeSet = footprint.uses.iter().map(|found| found.bytes.clone()).collect();
        // A user that overwrites the result makes the search fail. That is rare, since each version of a temporary has
        // its own buffer.
        for (count, user) in users.touching(buffer, position + 1).enumerate() {
            for found in users.uses[user].on(buffer).iter().filter(|found| written.overlaps(&found.bytes)) {
                (!found.writes && footprint.overwritten.covers(found.bytes.clone()) && count < MAX_READERS)
                    .then_some(())?;
                readers.insert(user);
            }
            let reads_other_bytes = users.uses[user].on(buffer).iter().any(|found| !written.overlaps(&found.bytes));
            (!(reads_other_bytes && readers.contains(&user)) && count < 4 * MAX_READERS).then_some(())?;
        }
        (!written.ranges().any(|bytes| around.live_after.overlaps(buffer, &bytes))).then_some(())?;
    }
    let last = *readers.last()?;
    let clobbers = |buffer| {
        let mut writers = users.writing(buffer, position + 1).take_while(|&writer| writer <= last);
        writers.any(|writer| {
            users.uses[writer]
                .on(buffer)
                .iter()
                .any(|a| a.writes && own.on(buffer).iter().any(|b| overlap(&a.bytes, &b.bytes)))
        })
    };
    // Inlining replaces all of a reader's loads from the producer's buffers. So the reader must not store to those, or
    // load a cell that the producer may leave unwritten.
    let strays = |&reader: &usize| {
        producer.footprints().filter(|(_, footprint)| footprint.writes()).any(|(buffer, footprint)| {
            users.uses[reader]
                .on(buffer)
                .iter()
                .any(|found| found.writes || !footprint.overwritten.covers(found.bytes.clone()))
        })
    };
    let blocked = own.buffers().any(|buffer| own.reads(buffer) && clobbers(buffer))
        || readers.iter().any(strays)
        || users.has_barrier(position..last);
    (!blocked && readers.len() <= MAX_READERS).then_some(readers)
}
