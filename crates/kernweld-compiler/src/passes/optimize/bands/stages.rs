//! Turns launches into the stages of a band: finds the frame that they share, and the layout of each buffer in it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::chain::{BandStage, Chain};
use super::fission;
use super::refusal::{Obstacle, Refusal};
use super::rows::{self, Frame, RowLayout, Rows};
use crate::flow::{Body, ByBody, ParamTable, Task};
use crate::graph::BufferId;
use crate::passes::{Context, Pass};

/// The most launches that a band is offered.
pub const MAX_LAUNCHES: usize = 24;
/// The most statements in the different kernels among those launches.
const MAX_SIZE: usize = 4000;
/// A smaller launch is over too soon to gain anything.
const MIN_THREADS: f64 = 65536.0;
/// A launch with so many times fewer threads than another is thin, as a boundary kernel is.
const THIN: f64 = 6.0;
/// The statements of all the kernels that are analyzed. It bounds the time that a graph of thousands takes.
const EFFORT: usize = 200_000;
/// What it costs to weigh a stage that has been analyzed before.
const EFFORT_TO_RECALL: usize = 10;

/// A frame, and the layouts that are known of a body's bindings.
type Placement = (Frame, Vec<Option<RowLayout>>);

#[derive(Default)]
pub struct Memo {
    rows: ByBody<Placement, Result<Arc<Rows>, Obstacle>>,
    pieces: ByBody<(), Vec<Arc<Body>>>,
    pub(super) spent: usize,
}

/// The stages of the last few of some launches.
pub struct Stages {
    pub stages: Vec<BandStage>,
    /// Why the launch before them cannot be a stage, if there is such a launch.
    pub refusal: Option<Refusal>,
}

/// The threads from which a launch is large.
pub fn least_threads(context: &Context<'_>) -> f64 {
    if context.runs(Pass::CostModel) { MIN_THREADS } else { 0.0 }
}

/// Takes as many of the last tasks as have rows and fit in one kernel. Layers come first, since their rows are shorter.
pub fn last_stages(tasks: &[&Task], params: &ParamTable, context: &mut Context<'_>) -> Stages {
    let refused = |refusal| Stages { stages: Vec::new(), refusal: Some(refusal) };
    if context.memo.bands.spent >= EFFORT {
        return refused(Refusal::Effort);
    }
    let most = tasks.iter().map(|task| task.body.work.threads).fold(0.0, f64::max);
    let at_least = |least: f64| -> Vec<&Task> {
        let least = least.max(least_threads(context));
        tasks.iter().rev().copied().filter(|task| task.body.work.threads >= least).collect()
    };
    let (finest, large) = (at_least(most / 1.5), at_least(most / THIN));
    let heights = [rows::height_of_grid, rows::height_of_kernel, rows::any_height];
    let along = |find: fn(&Body) -> Option<u32>| finest.iter().chain(&large).find_map(|task| find(&task.body));
    let Some(height) = heights.into_iter().find_map(along) else {
        return refused(large.first().map_or(Refusal::Small, |task| Refusal::Launch(task.name(), Obstacle::NotFree)));
    };
    let layered = finest
        .iter()
        .find_map(|task| Some(Frame { layers: rows::depth_of_grid(&task.body)?, height: task.body.grid[1].fixed()? }));
    let whole = Search { frame: Frame { height, layers: 1 }, params, context }.stages(tasks, &large);
    let layered = layered.map(|frame| Search { frame, params, context }.stages(tasks, &large));
    let reach = |found: &Stages| {
        let is_chain = |&first: &usize| Chain::of(&found.stages[first..]).is_ok();
        (0..found.stages.len()).find(is_chain).map(|first| tasks.len() - found.stages[first].launch)
    };
    layered.filter(|layered| reach(layered) >= reach(&whole)).unwrap_or(whole)
}

struct Search<'a, 'b> {
    frame: Frame,
    params: &'a ParamTable,
    context: &'a mut Context<'b>,
}

impl Search<'_, '_> {
    /// `large` has the tasks that are not thin, the last first. The others take their layouts from them.
    fn stages(&mut self, tasks: &[&Task], large: &[&Task]) -> Stages {
        let layouts = self.layouts(tasks, large);
        let (mut stages, mut size) = (Vec::new(), 0);
        let (mut bodies, mut buffers) = (FxHashSet::default(), BTreeSet::<BufferId>::new());
        let refusal = tasks.iter().enumerate().rev().find_map(|(launch, &task)| {
            size += if bodies.insert(Arc::as_ptr(&task.body)) { task.body.size } else { 0 };
            buffers.extend(&task.buffers);
            // A counter may take a binding too.
            if size > MAX_SIZE || buffers.len() >= self.context.target.limits.max_bindings as usize {
                return Some(Refusal::TooLong);
            }
            let found = match large.iter().any(|&own| std::ptr::eq(own, task)) {
                true => self.of_large(task, &layouts).map(|rows| vec![(task.clone(), rows)]),
                false => self.of_thin(task, &layouts),
            };
            let stage = |(task, rows)| BandStage { task: Rc::new(task), rows, launch, iteration: 0 };
            let found = found.map(|found| stages.extend(found.into_iter().rev().map(stage)));
            found.err().map(|obstacle| Refusal::Launch(task.name(), obstacle))
        });
        stages.reverse();
        Stages { stages, refusal }
    }

    /// The layouts of the buffers that the tasks write. A store shows one better than a load, which may skip rows.
    fn layouts(&mut self, tasks: &[&Task], large: &[&Task]) -> BTreeMap<BufferId, RowLayout> {
        let written: BTreeSet<BufferId> = tasks.iter().flat_map(|task| task.written()).collect();
        let mut shown = Vec::new();
        for task in large.iter().filter(|task| rows::height_of_grid(&task.body).is_some() && task.body.size <= MAX_SIZE)
        {
            let Ok(rows) = self.rows(task, &BTreeMap::new()) else { continue };
            for ((&buffer, found), used) in task.buffers.iter().zip(&rows.row_footprints).zip(&task.body.footprints) {
                shown.extend(found.as_ref().map(|found| (used.writes(), buffer, found.layout)));
            }
        }
        shown.reverse();
        shown.sort_by_key(|&(writes, ..)| writes);
        shown.into_iter().map(|(_, buffer, layout)| (buffer, layout)).filter(|it| written.contains(&it.0)).collect()
    }

    fn of_large(&mut self, task: &Task, layouts: &BTreeMap<BufferId, RowLayout>) -> Result<Arc<Rows>, Obstacle> {
        let agrees = |rows: &Arc<Rows>| {
            task.buffers.iter().zip(&rows.row_footprints).zip(&task.body.footprints).all(|((buffer, own), used)| {
                let is_same = |known: &RowLayout| own.as_ref().is_some_and(|own| own.layout == *known);
                used.uses.is_empty() || layouts.get(buffer).is_none_or(is_same)
            })
        };
        self.rows(task, &BTreeMap::new()).ok().filter(agrees).map_or_else(|| self.rows(task, layouts), Ok)
    }

    fn of_thin(
        &mut self,
        task: &Task,
        layouts: &BTreeMap<BufferId, RowLayout>,
    ) -> Result<Vec<(Task, Arc<Rows>)>, Obstacle> {
        let (body, params) = (&task.body, self.params);
        if body.work.threads > 1.0 && task.footprints().all(|(buffer, _)| !layouts.contains_key(&buffer)) {
            return Err(if body.kernel.workgroup.is_some() { Obstacle::NotFree } else { Obstacle::NoRows });
        }
        let Memo { pieces, spent, .. } = &mut self.context.memo.bands;
        let pieces = pieces.recall(body, (), || {
            *spent += body.size;
            fission::pieces(body, params)
        });
        let stage = |body| {
            let piece = Task { body, ..task.clone() };
            self.rows(&piece, layouts).map(|rows| (piece, rows))
        };
        pieces.into_iter().map(stage).collect()
    }

    fn rows(&mut self, task: &Task, layouts: &BTreeMap<BufferId, RowLayout>) -> Result<Arc<Rows>, Obstacle> {
        let (Memo { rows, spent, .. }, body) = (&mut self.context.memo.bands, &task.body);
        let bindings = task.buffers.iter().zip(&body.footprints);
        let known: Vec<_> =
            bindings.map(|(buffer, used)| layouts.get(buffer).copied().filter(|_| !used.uses.is_empty())).collect();
        *spent += EFFORT_TO_RECALL;
        rows.recall(body, (self.frame, known.clone()), || {
            *spent += body.size;
            Rows::of(body, self.frame, &known, self.context.target, self.params).map(Arc::new)
        })
    }
}
