//! Streaming along z, or 3.5-D blocking (Nguyen et al., SC 2010). In three dimensions a tile is flat, and moves through
//! the planes. Each stage follows the one before it some planes behind, so only a few planes of each result are held at
//! a time.

use super::halo::Reads;
use super::job::Job;

/// One result of one stage in one iteration, or a component as it is loaded.
#[derive(Clone, Copy)]
pub(super) struct Version {
    pub component: usize,
    /// How many planes it is behind the loads.
    pub lag: u32,
    /// How many of its earlier planes are still read.
    pub history: u32,
}

/// One stage in one iteration.
pub(super) struct Instance {
    pub step: u32,
    pub lag: u32,
    /// The version that each component has before it.
    pub versions: Vec<Option<usize>>,
}

pub(super) struct Streaming {
    /// In the order that they are made: first the job's inputs, and then what each instance writes.
    pub versions: Vec<Version>,
    pub instances: Vec<Instance>,
    /// The version of each of the job's outputs.
    pub outputs: Vec<usize>,
    /// The planes that are loaded before the first that is stored.
    pub before: u32,
    /// The most that an output, or a write to a sink, is behind.
    pub lag: u32,
}

impl Streaming {
    pub fn new(job: &Job<'_>, steps: u32) -> Option<Streaming> {
        let (mut versions, mut instances) = (Vec::new(), Vec::new());
        let mut current = vec![None; job.successors.len()];
        for (component, _) in job.inputs() {
            current[component] = Some(versions.len());
            versions.push(Version { component, lag: 0, history: 0 });
        }
        let (loaded, mut sinks_lag) = (versions.len(), 0);
        for step in 0..steps {
            for stage in job.stages() {
                let sources =
                    job.sources(stage).into_iter().map(|(component, offset)| Some((current[component]?, offset[2])));
                let sources: Vec<(usize, i32)> = sources.collect::<Option<_>>()?;
                // A plane is loaded a round before it is first read, so that no thread waits for it.
                let ready = |&(version, z): &(usize, i32)| {
                    versions[version].lag + u32::from(version < loaded) + z.max(0) as u32
                };
                let mut lag = sources.iter().map(ready).max().unwrap_or(0);
                // The writes to sinks at one position keep their order.
                if stage.0.stencil.has_sinks() {
                    lag = lag.max(sinks_lag);
                    sinks_lag = lag;
                }
                for (version, z) in sources {
                    let version = &mut versions[version];
                    version.history = version.history.max(version.age(lag, z));
                }
                instances.push(Instance { step, lag, versions: current.clone() });
                for &component in &stage.0.writes {
                    current[component] = Some(versions.len());
                    versions.push(Version { component, lag, history: 0 });
                }
            }
            job.hand_over(&mut current);
        }
        let outputs: Vec<usize> = job.outputs.iter().map(|output| current[output.component]).collect::<Option<_>>()?;
        let lag = outputs.iter().map(|&version| versions[version].lag).max()?.max(sinks_lag);
        let [before, after] = Reads::new(job, 2).widest(steps);
        (before.max(after) <= job.chain.size[2]).then_some(())?;
        Some(Streaming { versions, instances, outputs, before, lag })
    }

    /// The cells that are held for each element of a plane.
    pub fn held(&self, job: &Job<'_>) -> u32 {
        self.versions.iter().map(|version| version.history).sum::<u32>() + job.held()
    }

    /// The rounds that it takes to store so many planes.
    pub fn rounds(&self, planes: u32) -> u32 {
        self.before + planes + self.lag
    }
}

impl Version {
    /// How many rounds ago it made the plane that an instance at this lag reads, so far along z from its own.
    pub fn age(&self, lag: u32, z: i32) -> u32 {
        (lag - self.lag).saturating_add_signed(-z)
    }
}
