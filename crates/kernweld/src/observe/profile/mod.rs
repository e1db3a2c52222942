//! Times each launch of a program, and says what bounds it.

mod advice;
mod ceilings;
mod counts;
mod html;
mod laps;
mod launch;
mod report;
mod trace;

use std::time::{Duration, Instant};

pub(crate) use laps::Event;
pub use report::{Bottleneck, BottleneckKind, Ceilings, KernelProfile, KernelSource, Profile};

use crate::units::{milliseconds, ratio};
use crate::{Backend, CompileOptions, ErrorKind, Plan, Program, Result, Timer};
use laps::Stopwatch;

/// How long each kind of run is repeated, unless the options give a count, and the fewest and most repeats.
const PATIENCE: Duration = Duration::from_millis(400);
const RUNS: [u32; 2] = [3, 200];

/// How to [profile](Program::profile_with).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ProfileOptions {
    /// How many runs to time, after warming up. The default is as many as take 0.4 s, from 3 to 200.
    pub runs: Option<u32>,
    /// Measures the device's ceilings again, even if they are cached.
    pub remeasure: bool,
}

/// What a [`Profile`] keeps for its pictures.
#[derive(Clone, Debug)]
pub(crate) struct Details {
    pub device: String,
    pub plan: Plan,
    pub as_written: Option<Plan>,
    /// The start of the last run.
    pub timeline: Vec<Event>,
}

impl ProfileOptions {
    /// Warms up with `run`, and says how often to repeat it.
    fn warm_up(&self, mut run: impl FnMut() -> Result<()>) -> Result<u32> {
        let mut timed = || {
            let started = Instant::now();
            run().map(|()| started.elapsed())
        };
        // The first run allocates, and touches each page for the first time.
        let first = timed()?;
        let typical = if first > 5 * PATIENCE { first } else { timed()? };
        let fitting = (PATIENCE.div_duration_f64(typical) as u32).clamp(RUNS[0], RUNS[1]);
        (0..fitting / 8).try_for_each(|_| run())?;
        Ok(self.runs.unwrap_or(fitting).max(1))
    }
}

impl Program {
    /// Times each launch, and the whole graph with and without the optimizer.
    ///
    /// It runs a copy of the program, with the params and contents as they are now. So it needs memory for another set
    /// of buffers, and changes nothing but the two figures of the [statistics](Program::statistics) that need it.
    ///
    /// ```no_run
    /// # let mut program = kernweld::Device::auto()?.compile(&kernweld::Graph::new(""))?;
    /// let profile = program.profile()?;
    /// println!("{profile}");
    /// std::fs::write("profile.html", profile.html()).unwrap();
    /// # Ok::<(), kernweld::Error>(())
    /// ```
    pub fn profile(&mut self) -> Result<Profile> {
        self.profile_with(&ProfileOptions::default())
    }

    /// [`Program::profile`], with options.
    pub fn profile_with(&mut self, options: &ProfileOptions) -> Result<Profile> {
        self.take_plan_for_lengths()?;
        let (compiled, plan) = (self.compiled().renamed(self.compiled().name()), self.plan().clone());
        let (device, _span) = (compiled.device(), tracing::info_span!("profile", graph = compiled.name()).entered());
        let mut copy = self.understudy(compiled.clone())?;
        let (runs, time) = median_time(&mut copy, options)?;
        let mut stopwatch = Stopwatch::new(&mut copy)?;
        let laps = stopwatch.measure(options)?;
        let counts = stopwatch.count(&laps)?;
        drop((stopwatch, copy));

        let mut notes = Vec::new();
        let is_host = matches!(device.info().backend, Backend::Cpu | Backend::Reference);
        if laps.is_by_host {
            notes.push("the device gave no timestamps, so the host timed each launch with its wait".to_owned());
        }
        let baseline = match self.time_as_written(runs) {
            Err(error)
                if matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::Unsupported | ErrorKind::Timeout) =>
            {
                notes.push(format!("the unoptimized graph could not be timed: {}", error.headline()));
                None
            }
            outcome => outcome?,
        };
        let ceilings = ceilings::of(device, options.remeasure)?;
        let kernels = launch::profiles(&compiled, &laps, &counts, &ceilings);

        let (as_written, unoptimized_time_ms) = baseline.unzip();
        let measured_speedup = unoptimized_time_ms.and_then(|unoptimized| ratio(unoptimized, time));
        let peak_share = ceilings.share_of(&kernels, time);
        for monitor in [self.monitor(), compiled.monitor()] {
            monitor.record_profile(measured_speedup, peak_share);
        }
        Ok(Profile {
            graph_name: compiled.name().to_owned(),
            timer: if is_host || laps.is_by_host { Timer::Host } else { Timer::Device },
            time_ms: time,
            unoptimized_time_ms,
            measured_speedup,
            predicted_speedup: plan.report().estimated_performance_improvement,
            ceilings,
            notes,
            kernels,
            statistics: compiled.statistics(),
            details: Details {
                device: format!("{}: {}", device.info().backend, device.info().name),
                plan,
                as_written,
                timeline: laps.timeline,
            },
        })
    }

    /// The unoptimized plan and its time, unless this one is that.
    fn time_as_written(&mut self, runs: u32) -> Result<Option<(Plan, f64)>> {
        let (Plan { written, options, .. }, device) = (self.plan(), self.compiled().device());
        if !options.optimize {
            return Ok(None);
        }
        let compiled = device.compile_graph(
            &written.holding_nothing(),
            &CompileOptions { optimize: false, picks: Vec::new(), ..options.clone() },
        )?;
        let options = ProfileOptions { runs: Some(runs), ..ProfileOptions::default() };
        let (_, time) = median_time(&mut self.understudy(compiled.clone())?, &options)?;
        Ok(Some((compiled.plan().clone(), time)))
    }
}

/// How many whole runs were timed, and the median of their device times in milliseconds.
pub(crate) fn median_time(program: &mut Program, options: &ProfileOptions) -> Result<(u32, f64)> {
    let runs = options.warm_up(|| program.run())?;
    program.monitor().forget_runs();
    let time = |_| program.run().map(|()| milliseconds(program.monitor().last_time()));
    let mut times: Vec<f64> = (0..runs).map(time).collect::<Result<_>>()?;
    times.sort_by(f64::total_cmp);
    Ok((runs, launch::percentile(&times, 50).unwrap_or_default()))
}
