//! Tuning: tries the other ways that the optimizer could have taken, and keeps those that are measured to be faster.

use std::fmt;
use std::panic::resume_unwind;
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::observe::profile::median_time;
use crate::run::cache::Key;
use crate::{CompileOptions, CompiledGraph, ErrorKind, Language, ProfileOptions, Program, Result};

/// After this long, no further trial starts.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long a plan is timed, in milliseconds, and in how few and how many runs.
const TRIAL_MS: f64 = 40.0;
const RUNS: [u32; 2] = [3, 200];
/// A smaller gain may be noise.
const WORTHWHILE: f64 = 0.98;

/// What [`Program::tune`] found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Tuning {
    /// The median device time of a run, as the cost model planned it.
    pub default_time_ms: f64,
    /// The same as it is tuned.
    pub time_ms: f64,
    /// Each plan that was tried, in order.
    pub trials: Vec<TuningTrial>,
    /// Whether all this comes from the cache, so that nothing was measured now.
    pub from_cache: bool,
}

/// One decision, taken another way than the cost model's. Its words are for people, and may change in any release.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TuningTrial {
    /// The nodes that it concerns, or "the order of fusion".
    pub subject: String,
    /// What was tried.
    pub way: String,
    /// The median device time of a run, or `None` if the device could not run that plan.
    pub time_ms: Option<f64>,
    /// Whether the program now goes this way.
    pub kept: bool,
}

/// A line for the times, and one for each way that was kept.
impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, source) = (self.trials.len(), if self.from_cache { ", from the cache" } else { "" });
        write!(f, "{:<10}{:.3} ms -> {:.3} ms in {count} trials{source}", "tuned", self.default_time_ms, self.time_ms)?;
        self.trials
            .iter()
            .filter(|trial| trial.kept)
            .try_for_each(|TuningTrial { subject, way, .. }| write!(f, "\n{:<10}{subject}: {way}", ""))
    }
}

impl Program {
    /// Tries other shapes of tiles, iterations for a tile, elements for a thread and orders of fusion, and goes on with the
    /// fastest. Results stay the same, bit for bit where [optimizing](CompileOptions::optimize) keeps them so.
    ///
    /// It runs copies of the program, with the params and contents as they are now, for up to a minute. The outcome is
    /// cached for this device and plan, whatever the params, so tune with typical ones.
    ///
    /// If the plan changes, so does the [compiled graph](Program::compiled): its statistics start again under a new
    /// monitor, and other programs keep the old plan. A tuned plan lasts until the program is
    /// [resized](Program::resize), or if it is one for the lengths in some params, until those change.
    pub fn tune(&mut self) -> Result<Tuning> {
        self.take_plan_for_lengths()?;
        let (device, plan) = (self.compiled().device().clone(), self.plan().clone());
        let compile = |picks: &[usize]| {
            device.compile_graph(&plan.written, &CompileOptions { picks: picks.to_vec(), ..plan.options.clone() })
        };
        let is_generic = self.compiled().resizer().is_some() || !plan.written.inner.held.is_empty();
        let is_usual = plan.options.picks.is_empty() && !is_generic;
        let usual = if is_usual { self.compiled().renamed(self.compiled().name()) } else { compile(&[])? };
        let (backend, code) = (device.info().backend.to_string(), usual.plan().emit(Language::Ir)?);
        let choices = usual.plan().choices.iter().flat_map(|choice| choice.ways.iter().chain([&choice.subject]));
        let parts = ["tuning", &backend, &device.info().name, &code].into_iter().chain(choices.map(String::as_str));
        let key = Key::new(&parts.collect::<Vec<_>>());
        let mut from_cache = true;
        // Plain values are cached, so that reading a report back is no part of the API.
        let (picks, default_time_ms, time_ms, trials) = device.cache().measured(key, false, || {
            from_cache = false;
            let (picks, Tuning { default_time_ms, time_ms, trials, .. }) = self.search(usual, &compile)?;
            let plain = |TuningTrial { subject, way, time_ms, kept }| (subject, way, time_ms, kept);
            Ok((picks, default_time_ms, time_ms, trials.into_iter().map(plain).collect::<Vec<_>>()))
        })?;
        let trials =
            trials.into_iter().map(|(subject, way, time_ms, kept)| TuningTrial { subject, way, time_ms, kept });
        if picks != plan.options.picks {
            self.switch_to(compile(&picks)?.renamed(self.compiled().name()))?;
        }
        Ok(Tuning { default_time_ms, time_ms, trials: trials.collect(), from_cache })
    }

    /// Settles one choice after another, since each may change those after it.
    fn search(
        &mut self,
        mut best: CompiledGraph,
        compile: &(dyn Fn(&[usize]) -> Result<CompiledGraph> + Sync),
    ) -> Result<(Vec<usize>, Tuning)> {
        let began = Instant::now();
        let mut time = |compiled: &CompiledGraph, runs: u32| {
            let options = ProfileOptions { runs: Some(runs), ..ProfileOptions::default() };
            median_time(&mut self.understudy(compiled.clone())?, &options).map(|(_, time)| time)
        };
        let runs = ((TRIAL_MS / time(&best, 1)?) as u32).clamp(RUNS[0], RUNS[1]);
        let time_ms = time(&best, runs)?;
        let mut tuning = Tuning { default_time_ms: time_ms, time_ms, trials: Vec::new(), from_cache: false };
        let mut picks = Vec::new();
        while let Some(choice) = best.plan().choices.get(picks.len()).cloned() {
            let (mut picked, first_trial) = (0, tuning.trials.len());
            let ways: Vec<usize> = (1..choice.ways.len()).collect();
            let batches = ways.chunks(rayon::current_num_threads()).take_while(|_| began.elapsed() < PATIENCE);
            let compile_way = |way: usize| compile(&[&picks[..], &[way]].concat());
            for (number, other) in batches.flat_map(|batch| each_on_a_thread(batch, &compile_way)) {
                let timed = other.and_then(|other| Ok((time(&other, runs)?, other)));
                let time_ms = timed.as_ref().ok().map(|(time_ms, _)| *time_ms);
                match timed {
                    Ok((time_ms, other)) if time_ms < WORTHWHILE * tuning.time_ms => {
                        (tuning.time_ms, best, picked) = (time_ms, other, number)
                    }
                    Err(error) if !matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::OutOfMemory) => {
                        return Err(error);
                    }
                    _ => {}
                }
                let (subject, way) = (choice.subject.clone(), choice.ways[number].clone());
                tuning.trials.push(TuningTrial { subject, way, time_ms, kept: false });
            }
            if picked > 0 {
                tuning.trials[first_trial + picked - 1].kept = true;
            }
            picks.push(picked);
        }
        picks.truncate(picks.iter().rposition(|&way| way != 0).map_or(0, |last| last + 1));
        Ok((picks, tuning))
    }
}

/// The device's compiler takes most of a trial's time. Compiling waits for rayon's pool, so it must not run in that.
fn each_on_a_thread<T: Send>(ways: &[usize], compile: &(dyn Fn(usize) -> T + Sync)) -> Vec<(usize, T)> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = ways.iter().map(|&way| scope.spawn(move || (way, compile(way)))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
    })
}
