//! Liveness by regions: the cells of a temporary that may be read before they are next stored to.
//!
//! [`Live`] knows only ranges of bytes. It takes a temporary whose interior is written and then read to be live all the
//! time, since the rows of the interior do not make up one range.
//!
//! The tasks that touch a buffer fall into *runs*: those of one block, up to a loop or a branch that touches it too. A
//! read is *exposed* where no earlier task of its run provides the cell. Whatever sees a store is either later in the
//! store's run, or exposed in its own. So the live region is found without following the control flow.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::stencil::Effect;
use super::{Chain, Memo};
use crate::analysis::{Layout, Region};
use crate::flow::{Body, Flow, Item, Live, Task};
use crate::graph::{BufferId, Role};

/// A buffer with more users than this is taken to be live all over, and so is one whose run is longer in items.
const MAX_USERS: usize = 64;
const MAX_RUN: usize = 256;

/// A body, and which of its bindings the buffer is.
type User = (Arc<Body>, usize);

pub struct Liveness {
    /// The runs of each temporary.
    runs: FxHashMap<BufferId, Vec<Vec<User>>>,
    /// The buffers that hold a count or a flag, which no kernel need read.
    controls: FxHashSet<BufferId>,
}

impl Liveness {
    pub fn of(flow: &Flow) -> Liveness {
        let mut liveness = Liveness { runs: FxHashMap::default(), controls: FxHashSet::default() };
        liveness.block(&flow.items, flow);
        liveness
    }

    fn block(&mut self, items: &[Item], flow: &Flow) {
        let mut open = FxHashMap::<BufferId, Vec<User>>::default();
        for item in items {
            match item {
                Item::Task(task) if task.body.has_stored_grid() => {
                    self.controls.extend(task.uses().map(|(buffer, _)| buffer))
                }
                Item::Task(task) => {
                    for (buffer, _) in task.footprints().filter(|&(buffer, _)| flow.buffers[buffer].role == Role::Temp)
                    {
                        open.entry(buffer).or_default().extend(user(task, buffer));
                    }
                }
                Item::Loop(repeat) => {
                    self.controls.extend(repeat.control_reads().map(|(buffer, _)| buffer));
                    item.for_each_use(&mut |buffer, _| {
                        open.remove(&buffer).into_iter().for_each(|run| self.runs.entry(buffer).or_default().push(run));
                    });
                    self.block(&repeat.body, flow);
                }
                Item::Barrier => {}
            }
        }
        open.into_iter().for_each(|(buffer, run)| self.runs.entry(buffer).or_default().push(run));
    }

    /// As [`Liveness::at`], for each component of a chain.
    pub fn of_chain(&self, chain: &Chain, live: &Live, later: &[Item], memo: &mut Memo) -> Vec<Region> {
        let fields =
            chain.buffers.iter().zip(&chain.layouts).filter_map(|(&buffer, layout)| Some((buffer, (*layout)?)));
        fields.flat_map(|(buffer, layout)| self.at(buffer, &layout, live, later, memo)).collect()
    }

    /// The live region of each channel of a field, at a point that has these `live` bytes and the `later` items after
    /// it in its block.
    pub fn at(&self, buffer: BufferId, layout: &Layout, live: &Live, later: &[Item], memo: &mut Memo) -> Vec<Region> {
        let by_channel = |region: Region| vec![region; layout.channels() as usize];
        if !live.contains(buffer) {
            return by_channel(Region::default());
        }
        let is_simple = |runs: &&Vec<Vec<User>>| {
            runs.iter().map(Vec::len).sum::<usize>() <= MAX_USERS
                && later.len() <= MAX_RUN
                && !self.controls.contains(&buffer)
        };
        let Some(runs) = self.runs.get(&buffer).filter(is_simple) else { return by_channel(layout.bounds().into()) };
        // What comes after a loop is exposed in a run of its own, and it does no harm to count that twice.
        let rest: Vec<User> = later.iter().filter_map(Item::as_task).filter_map(|task| user(task, buffer)).collect();
        let mut all = by_channel(Region::default());
        for run in runs.iter().chain([&rest]) {
            let mut exposed = by_channel(Region::default());
            for (body, binding) in run.iter().rev() {
                let effect =
                    memo.effects.recall(body, (*binding, *layout), || Arc::new(Effect::of(body, *binding, layout)));
                for (channel, exposed) in exposed.iter_mut().enumerate() {
                    *exposed = exposed.without(&effect.provided[channel]).with(&effect.required[channel]).rounded();
                }
            }
            all.iter_mut().zip(exposed).for_each(|(all, exposed)| *all = all.with(&exposed).rounded());
        }
        all
    }
}

fn user(task: &Task, buffer: BufferId) -> Option<User> {
    let mut bindings = task.buffers.iter().zip(&task.body.footprints);
    Some((Arc::clone(&task.body), bindings.position(|(&own, used)| own == buffer && !used.uses.is_empty())?))
}
