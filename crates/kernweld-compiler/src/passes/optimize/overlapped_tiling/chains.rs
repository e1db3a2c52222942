//! Takes tiles through a run of launches, in which later ones read what earlier ones wrote.
//!
//! The groups are chosen by cost, among all ways to cut the run. A group that updates a field in place stores it to a
//! [second buffer](SecondBuffers).

use std::collections::BTreeSet;
use std::sync::Arc;

use super::job::Job;
use super::tile::Tile;
use super::{MAX_STAGES, Offer, fit, held_buffers, refuse, tile};
use crate::flow::{Flow, Item, Live, Origin, Task, origins_of};
use crate::passes::optimize::blocks::{Around, for_each_block};
use crate::passes::optimize::second_buffers::SecondBuffers;
use crate::passes::optimize::stencils::{Chain, Grid, Liveness, Stencil, Window, may_be_stencil};
use crate::passes::{Context, Pass, Tally, cost};

/// What pricing one group costs, in statements, for each of its stages.
const PRICING_EFFORT: usize = 100;
/// The seconds that a launch is taken to cost if a recipe has it tiled.
const ALWAYS_PAYS: f64 = 1e3;

/// Which groups get tiles.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Groups {
    All,
    /// Those with neighbours or edges. Before vertical fusion, a tile of any other would only stand in its way.
    Stencils,
}

pub fn tile_chains(flow: &mut Flow, groups: Groups, context: &mut Context<'_>) {
    if !super::is_wanted(context) {
        return;
    }
    let (liveness, mut second_buffers) = (Liveness::of(flow), SecondBuffers::default());
    for_each_block(flow, context, |items, around, flow, context| {
        if (0..items.len()).all(|start| run_at(&items[start..]).is_empty()) {
            return;
        }
        // For each item, which buffers that it or one shortly before it writes are read after it.
        let (mut live, mut read_after) = (around.live_after.clone(), vec![Live::default(); items.len()]);
        for (position, item) in items.iter().enumerate().rev() {
            if item.as_task().is_some_and(may_be_stencil) {
                read_after[position] = live.restricted_to(&items[(position + 1).saturating_sub(MAX_STAGES)..=position]);
            }
            live.step_back(item);
        }
        let old = std::mem::take(items);
        let block = Block { items: &old, read_after, around, liveness: &liveness, groups };

        // Dynamic programming: for each start, the most that can be saved from there on, and the group to begin with.
        let mut saved = vec![0.0; old.len() + 1];
        let mut firsts: Vec<Option<Group>> = old.iter().map(|_| None).collect();
        for start in (0..old.len()).rev() {
            let total = |group: &Group| group.saved + saved[start + group.len()];
            let best = block.groups(start, flow, context).into_iter().max_by(|a, b| total(a).total_cmp(&total(b)));
            // A group that loses time is kept for a tuner to try, unless it overlaps one that gains.
            let is_harmless = |group: &Group| saved[start + group.len()] >= saved[start + 1];
            firsts[start] = best.filter(|group| total(group) > saved[start + 1] || is_harmless(group));
            saved[start] = firsts[start].as_ref().map_or(0.0, total).max(saved[start + 1]);
        }
        let (mut start, mut offered_until) = (0, 0);
        while start < old.len() {
            let group = firsts[start].take().filter(|group| group.saved > 0.0 || start >= offered_until);
            let count = group.as_ref().map_or(1, |group| group.len());
            offered_until = offered_until.max(start + count);
            match group.and_then(|group| block.fuse(start, group, &mut second_buffers, flow, context)) {
                Some(fused) => {
                    items.extend(fused.into_iter().map(Item::Task));
                    start += count;
                }
                None => {
                    items.push(old[start].clone());
                    start += 1;
                }
            }
        }
    });
}

/// The first tasks, up to the last that reads an earlier one's result.
fn run_at(items: &[Item]) -> Vec<&Task> {
    let mut run: Vec<&Task> =
        items.iter().take(MAX_STAGES).map_while(Item::as_task).take_while(|task| may_be_stencil(task)).collect();
    let first_is_used = (1..run.len()).any(|later| reads_result(&run[..1], run[later]));
    run.truncate(
        (1..run.len()).rfind(|&last| first_is_used && reads_result(&run[..last], run[last])).map_or(0, |last| last + 1),
    );
    run
}

fn name_of(tasks: &[&Task]) -> String {
    Origin::join(&origins_of(tasks.iter().copied()))
}

fn reads_result(earlier: &[&Task], task: &Task) -> bool {
    earlier.iter().flat_map(|earlier| earlier.written()).any(|result| task.footprints().any(|(own, _)| own == result))
}

/// A block of the flow, with what is live after each of its items.
struct Block<'a> {
    items: &'a [Item],
    read_after: Vec<Live>,
    around: &'a Around,
    liveness: &'a Liveness,
    groups: Groups,
}

/// Some launches that one could replace.
struct Group {
    job: Job,
    offers: Vec<Offer>,
    /// The seconds of the launches as they are, less those of the copies back.
    apart: f64,
    /// What the best offer saves. Without the cost model, that is the number of launches.
    saved: f64,
}

impl Group {
    fn len(&self) -> usize {
        self.job.chain.stages.len()
    }
}

impl Block<'_> {
    /// The groups that begin at one item.
    fn groups(&self, start: usize, flow: &Flow, context: &mut Context<'_>) -> Vec<Group> {
        let run = run_at(&self.items[start..]);
        let is_wanted = |count: usize, context: &Context<'_>| {
            context.recipe().is_none_or(|recipe| recipe.knows(&name_of(&run[..count])))
        };
        if context.effort == 0 || !(2..=run.len()).any(|count| is_wanted(count, context)) {
            return Vec::new();
        }
        let (grid, stages) = match fit(&run, &BTreeSet::new(), Window::ONCE, flow, context) {
            Ok((grid, stages, refusal)) => {
                let stopped = refusal.filter(|refusal| reads_result(&run[..refusal.before], run[refusal.before]));
                stopped.into_iter().for_each(|refusal| refuse(&run, refusal, flow, context));
                (grid, stages)
            }
            Err(refusal) => {
                refuse(&run, refusal, flow, context);
                return Vec::new();
            }
        };
        let ends = (2..=stages.len()).filter(|&count| reads_result(&run[..count - 1], run[count - 1]));
        let ends: Vec<usize> = ends.filter(|&count| is_wanted(count, context)).collect();
        ends.into_iter().filter_map(|count| self.group(start, &grid, &stages[..count], flow, context)).collect()
    }

    fn group(
        &self,
        start: usize,
        grid: &Grid,
        stages: &[(&Task, Arc<Stencil>)],
        flow: &Flow,
        context: &mut Context<'_>,
    ) -> Option<Group> {
        context.effort = context.effort.checked_sub(PRICING_EFFORT * stages.len())?;
        let tasks: Vec<&Task> = stages.iter().map(|(task, _)| *task).collect();
        let chain = Chain::new(grid, stages, &held_buffers(&tasks, stages), flow);
        // Tiles cover the whole grid, which takes longer than launches over its edges do.
        let has_bulk = chain.pieces().any(|(_, piece)| !Tile::is_thin(piece, &chain));
        (has_bulk || !context.runs(Pass::CostModel)).then_some(())?;
        let end = start + stages.len();
        let live =
            self.liveness.of_chain(&chain, &self.read_after[end - 1], &self.items[end..], &mut context.memo.stencils);
        let recipe = context.recipe().map(|recipe| (recipe, name_of(&tasks)));
        let is_wanted = |tile: Tile| recipe.as_ref().is_none_or(|(recipe, name)| recipe.takes(name, &tile.to_string()));
        let seconds = |task: &&Task| match recipe {
            Some(_) => ALWAYS_PAYS,
            None => cost::seconds(&task.body, context.target, &flow.params),
        };
        let as_they_are: f64 = tasks.iter().map(seconds).sum();

        let priced = |chain: Chain| {
            let job = Job::once(chain, &live);
            let is_stencil = job.has_edges || job.spreads.contains(&true) || !job.chain.read_directly.is_empty();
            (is_stencil || self.groups == Groups::All).then_some(())?;
            let offers = tile::offers(&job, 1..=1, is_wanted, &self.around.limits, context.target);
            let copy_back = |&slot: &usize| SecondBuffers::price(job.chain.buffers[slot], self.around, flow, context);
            let apart = as_they_are - job.doubled.iter().map(copy_back).sum::<f64>();
            let least = offers.iter().map(|offer| offer.seconds).reduce(f64::min).filter(|_| apart > 0.0)?;
            Some(Group { job, offers, apart, saved: apart - least })
        };
        let ways = chain.with_direct_reads().into_iter().chain([chain]).filter_map(priced);
        let best = ways.max_by(|a, b| a.saved.total_cmp(&b.saved))?;
        Some(if context.runs(Pass::CostModel) { best } else { Group { saved: (stages.len() - 1) as f64, ..best } })
    }

    /// The launch of a group and its copies back.
    fn fuse(
        &self,
        start: usize,
        Group { job, offers, apart, .. }: Group,
        second_buffers: &mut SecondBuffers,
        flow: &mut Flow,
        context: &mut Context<'_>,
    ) -> Option<Vec<Task>> {
        let chain = &job.chain;
        let origins = origins_of(self.items[start..start + chain.stages.len()].iter().filter_map(Item::as_task));
        let name = Origin::join(&origins);
        let offer = super::choose(offers, |offer| offer.seconds, apart, &name, context)?;
        context.decide(Tally::None, format!("fused {name}: each workgroup takes {} through them", offer.tile));

        let mut fused = Task { body: offer.body(&job, &flow.params), buffers: chain.buffers.clone(), origins };
        fused.buffers.extend(job.doubled.iter().map(|&slot| second_buffers.of(chain.buffers[slot], flow)));
        let span = fused.span();
        let copies =
            job.doubled.iter().filter_map(|&slot| second_buffers.copy_back(chain.buffers[slot], span, flow, context));
        Some(std::iter::once(fused).chain(copies).collect())
    }
}
