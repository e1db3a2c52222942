//! Cuts zeroing and copies to what a run needs (part of the pass `dead-stores`).
//!
//! Where a length is a param, nothing shows that a buffer is overwritten, so all of it is zeroed however little is live.
//! But before each run the host can tell [how far](Reach) its launches will go, and threads past that need not run:
//!
//! ```text
//! t[i] = 0                  1,000,000 threads          t[i] = 0                  n + 1 threads
//! t[i] = x[i]               n threads            =>    t[i] = x[i]               n threads
//! y[i] = t[i] + t[i + 1]    n threads                  y[i] = t[i] + t[i + 1]    n threads
//! ```
//!
//! A temporary matters as far as it is read. An output is zero past what was last written, so it matters as far as this
//! run or the one before it writes. This comes after fusion, which needs to see whole buffers zeroed.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::flow::{Body, Count, Flow, Item, LiveEnd, ONE, OriginKind, ParamTable, Reach, Sketch, Task, for_each_task};
use crate::graph::{BufferId, Role};
use crate::ir::Binary;
use crate::passes::{Context, Tally};
use crate::target::Machine;

/// A launch that writes less is over in microseconds, and not worth an analysis whenever the params change.
const MIN_BYTES_ON_HOST: f64 = 131_072.0;
const MIN_BYTES_ON_GPU: f64 = 1_048_576.0;

/// The tasks as they were lowered, when each output's zeroing was still apart from what the nodes write to it.
pub struct Lowered(Vec<Task>);

impl Lowered {
    /// Gives nothing if no length is a param.
    pub fn of(flow: &Flow) -> Option<Lowered> {
        let mut tasks = Vec::new();
        for_each_task(&flow.items, &mut |task| tasks.push(task));
        let nodes = tasks.iter().filter(|task| !task.is_only(OriginKind::Zeroing));
        tasks.iter().any(|task| has_param_grid(task)).then(|| Lowered(nodes.map(|&task| task.clone()).collect()))
    }
}

fn has_param_grid(task: &Task) -> bool {
    task.body.grid.iter().any(|extent| matches!(extent, Count::Param(_)))
}

fn zeroes(task: &Task) -> bool {
    task.origins.iter().any(|origin| origin.kind == OriginKind::Zeroing)
}

pub fn cut_to_live_lengths(flow: &mut Flow, lowered: &Lowered, context: &mut Context<'_>) {
    let mut tasks = Vec::new();
    for_each_task(&flow.items, &mut |task| tasks.push(task.clone()));
    let mut search =
        Search { flow, reaches: FxHashMap::default(), readers: users(&tasks, false), writers: users(&lowered.0, true) };
    let min_bytes = if context.target.machine == Machine::Host { MIN_BYTES_ON_HOST } else { MIN_BYTES_ON_GPU };
    let cut: Vec<Option<Arc<Body>>> = tasks.iter().map(|task| search.cut(task, min_bytes)).collect();
    replace(&mut flow.items, &mut cut.into_iter(), context);
}

/// The tasks that write each buffer or else read it, each with its binding.
type Users<'a> = FxHashMap<BufferId, Vec<(&'a Task, usize)>>;

fn users(tasks: &[Task], writes: bool) -> Users<'_> {
    let mut users = Users::default();
    for task in tasks {
        for (binding, footprint) in task.body.footprints.iter().enumerate() {
            if footprint.uses.iter().any(|found| if writes { found.writes } else { found.reads }) {
                users.entry(task.buffers[binding]).or_default().push((task, binding));
            }
        }
    }
    users
}

fn replace(items: &mut [Item], bodies: &mut impl Iterator<Item = Option<Arc<Body>>>, context: &mut Context<'_>) {
    for item in items {
        match item {
            Item::Task(task) if let Some(body) = bodies.next().flatten() => {
                task.body = body;
                context.decide(Tally::None, format!("{} goes only as far as the params of each run need", task.name()));
            }
            Item::Loop(repeat) => replace(&mut repeat.body, bodies, context),
            _ => {}
        }
    }
}

/// The end of the words of a buffer that loops and indirect grids read.
fn read_by_control(items: &[Item], buffer: BufferId) -> u64 {
    let end = |item: &Item| match item {
        Item::Task(task) => {
            let stored = |extent: &Count| if let Count::Stored(word) = *extent { Some(word) } else { None };
            let words = task.body.grid.iter().filter_map(stored).filter(|word| word.allocation == buffer);
            words.map(|word| 4 * (u64::from(word.index) + 1)).max().unwrap_or(0)
        }
        Item::Loop(repeat) => {
            let own = repeat.control_reads().filter(|(read, _)| *read == buffer).map(|(_, found)| found.bytes.end);
            own.fold(read_by_control(&repeat.body, buffer), u64::max)
        }
        Item::Barrier => 0,
    };
    items.iter().map(end).max().unwrap_or(0)
}

struct Search<'a> {
    flow: &'a mut Flow,
    reaches: FxHashMap<*const Body, Arc<Reach>>,
    readers: Users<'a>,
    writers: Users<'a>,
}

impl Search<'_> {
    /// The task's body with fewer threads, if each stores only to cells of its own, and some may not be needed.
    fn cut(&mut self, task: &Task, min_bytes: f64) -> Option<Arc<Body>> {
        let body = &task.body;
        let is_line = body.kernel.workgroup.is_none() && body.grid[1..] == [ONE; 2] && !body.has_stored_grid();
        let written: f64 = body.footprints.iter().map(|footprint| footprint.bytes_touched(true)).sum();
        (is_line && body.may_fuse() && (zeroes(task) || body.transfer.is_some()) && written >= min_bytes)
            .then_some(())?;

        let (mut needs, mut gains) = (Vec::new(), false);
        for (binding, footprint) in body.footprints.iter().enumerate().filter(|(_, footprint)| footprint.writes()) {
            let owners: Vec<_> = footprint.uses.iter().map(|found| found.owner.as_ref()).collect::<Option<_>>()?;
            owners.iter().all(|a| owners.iter().all(|b| a.agrees_with(b))).then_some(())?;
            let stride = owners.iter().find_map(|owner| owner.stride).filter(|&stride| stride > 0)?;
            let first = owners.iter().map(|owner| owner.offsets.start).min()?;
            let end = footprint.uses.iter().map(|found| found.bytes.end).max()?;
            let live = self.live_end(task, task.buffers[binding]).filter(|live| live.least <= end / 2);
            gains |= live.is_some();
            let output =
                Some(task.buffers[binding]).filter(|&it| live.is_some() && self.flow.buffers[it].role == Role::Output);
            let own = reach(&mut self.reaches, task, &self.flow.params);
            let live =
                live.or_else(|| own.follows_params().then(|| LiveEnd { least: 0, uses: vec![(own, binding, true)] }))?;
            needs.push((live, output, first, stride as u64));
        }
        gains.then_some(())?;

        let (params, mut needed) = (&mut self.flow.params, Count::Fixed(1));
        for (live, output, first, stride) in needs {
            let end = params.live_end(live, output);
            let threads = Count::Param(params.owners_below(end, first, stride));
            needed = params.combine(Binary::Max, needed, threads);
        }
        let grid = [params.combine(Binary::Min, body.grid[0], needed), ONE, ONE];
        // To every other launch it is as if all the threads ran, so the footprints stay.
        Some(Arc::new(Body::new(Sketch { grid, ..Sketch::clone(body) }, body.footprints.clone(), body.work)))
    }

    /// How much of a buffer that `task` writes can matter, if params decide that.
    fn live_end(&mut self, task: &Task, buffer: BufferId) -> Option<LiveEnd> {
        let (users, writes) = match self.flow.buffers[buffer].role {
            Role::Temp => (self.readers.get(&buffer)?, false),
            Role::Output => (self.writers.get(&buffer)?, true),
            _ => return None,
        };
        let mut live = LiveEnd { least: read_by_control(&self.flow.items, buffer), uses: Vec::new() };
        // What the task reads itself is each thread's own.
        for &(user, binding) in users.iter().filter(|(user, _)| !std::ptr::eq(*user, task)) {
            let reach = reach(&mut self.reaches, user, &self.flow.params);
            if has_param_grid(user) || zeroes(user) && reach.follows_params() {
                live.uses.push((reach, binding, writes));
            } else {
                let uses = user.body.footprints[binding].uses.iter();
                let counted = uses.filter(|found| if writes { found.writes } else { found.reads });
                live.least = counted.map(|found| found.bytes.end).fold(live.least, u64::max);
            }
        }
        (!live.uses.is_empty()).then_some(live)
    }
}

fn reach(known: &mut FxHashMap<*const Body, Arc<Reach>>, task: &Task, params: &ParamTable) -> Arc<Reach> {
    Arc::clone(known.entry(Arc::as_ptr(&task.body)).or_insert_with(|| Arc::new(Reach::of(&task.body, params))))
}
