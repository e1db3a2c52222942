//! What a tile does in one *round* of its loop, and which planes of its fields each stage reads there.
//!
//! In two dimensions a round is one iteration. In three, a tile is flat and streams along z (3.5-D blocking; Nguyen et
//! al., SC 2010). A round then loads one plane, and takes every stage of every iteration one plane further. Each stage
//! follows the one before it some planes behind, so only a few planes of each result are held at a time:
//!
//! ```text
//! t[z] = x[z - 1] + x[z + 1]          in round r:
//! y[z] = t[z - 1] + t[z + 1]    =>        load x[r]                    read from the next round on
//!                                         compute t[r - 2]             lag 2
//!                                         compute and store y[r - 3]   lag 3
//! ```

use std::collections::BTreeMap;

use super::halo::Reads;
use super::job::Job;
use crate::passes::optimize::stencils::Stage;

/// One result of one stage in one iteration, or a component as it is loaded.
#[derive(Clone, Copy)]
pub(super) struct Version {
    pub component: usize,
    /// How many planes it is behind the loads.
    pub lag: u32,
    /// How many of its earlier planes are still read.
    pub history: u32,
}

/// The plane that a version made so many rounds ago.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PlaneId {
    pub version: usize,
    pub age: u32,
}

/// One stage in one iteration.
pub(super) struct Instance<'a> {
    pub stage: &'a Stage,
    pub step: u32,
    pub lag: u32,
    /// The plane that it reads for each component and offset along z.
    pub sources: BTreeMap<(usize, i32), PlaneId>,
    /// The version of the first component that it writes. The others follow.
    pub first_result: usize,
}

pub(super) struct Schedule<'a> {
    /// In the order that they are made: first the job's inputs, and then what each instance writes.
    pub versions: Vec<Version>,
    pub instances: Vec<Instance<'a>>,
    /// The version that each component has at the end of a round.
    pub last: Vec<Option<usize>>,
    pub streams: bool,
    /// The planes that are loaded before the first that is stored.
    pub before: u32,
    /// The most planes by which an output, or a write to a sink, is behind the loads.
    pub lag: u32,
}

impl<'a> Schedule<'a> {
    /// The schedule of a launch that takes so many iterations. There is none if it would reach around the whole of z.
    pub fn new(job: &'a Job, steps: u32) -> Option<Schedule<'a>> {
        let (mut versions, mut instances, streams) = (Vec::new(), Vec::new(), job.streams());
        let mut current = vec![None; job.successors.len()];
        for (component, _) in job.inputs() {
            current[component] = Some(versions.len());
            versions.push(Version { component, lag: 0, history: 0 });
        }
        let (loaded, mut sinks_lag) = (versions.len(), 0);
        for step in 0..if streams { steps } else { 1 } {
            for (stage, needs) in job.stages() {
                let read = job.sources((stage, needs)).into_iter();
                let read: BTreeMap<(usize, i32), usize> = read
                    .map(|(component, [.., z])| Some(((component, z), current[component]?)))
                    .collect::<Option<_>>()?;
                // A plane is loaded a round before it is first read, so that no thread waits for it.
                let ready = |(&(_, z), &version): (&(usize, i32), &usize)| {
                    versions[version].lag + u32::from(streams && version < loaded) + z.max(0) as u32
                };
                let mut lag = read.iter().map(ready).max().unwrap_or(0);
                // The writes to sinks at one position keep their order.
                if stage.stencil.has_sinks() {
                    lag = lag.max(sinks_lag);
                    sinks_lag = lag;
                }
                let plane = |((component, z), version): ((usize, i32), usize)| {
                    let Version { lag: own, history, .. } = &mut versions[version];
                    let age = (lag - *own).saturating_add_signed(-z);
                    *history = age.max(*history);
                    ((component, z), PlaneId { version, age })
                };
                let sources = read.into_iter().map(plane).collect();
                instances.push(Instance { stage, step, lag, sources, first_result: versions.len() });
                for &component in &stage.writes {
                    current[component] = Some(versions.len());
                    versions.push(Version { component, lag, history: 0 });
                }
            }
            job.hand_over(&mut current);
        }
        let lags = job.outputs.iter().map(|output| Some(versions[current[output.component]?].lag));
        let lag = lags.collect::<Option<Vec<u32>>>()?.into_iter().fold(sinks_lag, u32::max);
        let [before, after] = Reads::new(job, 2).widest(steps);
        (before.max(after) <= job.chain.size[2]).then_some(())?;
        Some(Schedule { versions, instances, last: current, streams, before, lag })
    }

    /// The planes that are held from one round to the next, to stream.
    pub fn history(&self) -> u32 {
        self.versions.iter().map(|version| version.history).sum()
    }

    /// The rounds that it takes to store so many planes.
    pub fn rounds(&self, planes: u32) -> u32 {
        self.before + planes + self.lag
    }
}

impl Instance<'_> {
    /// Whether a plane exists before this instance runs.
    pub fn comes_after(&self, plane: PlaneId) -> bool {
        plane.age > 0 || plane.version < self.first_result
    }
}
