//! Records one run: every launch of a command buffer in one pass, and as few command buffers as will do.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use kernweld_compiler::Arena;
use kernweld_compiler::plan::{Count, Launch, Loop, Slot, Step, Word};

use super::loaded::Loaded;
use crate::Result;
use crate::backend::timed_out;

/// Launches in one command buffer. The device starts on one while the next is recorded.
pub(crate) const LAUNCHES_PER_BATCH: usize = 256;
/// The most work in one command buffer, by the cost model. A display's watchdog ends one that takes about two seconds,
/// and the model may be far off for a small GPU.
const SECONDS_PER_BATCH: f64 = 0.01;
/// Command buffers that may be unfinished. It bounds the memory that a long loop takes.
const IN_FLIGHT: usize = 4;
/// Passes of an `until` loop that are recorded before the host first looks at its flag, and at most between two looks.
const FIRST_LOOK: u32 = 32;
const LONGEST_LOOK: u32 = 512;

pub(super) struct Recorder<'a> {
    loaded: &'a Loaded,
    params: &'a Arena<Slot, u64>,
    deadline: Option<Instant>,
    /// The pass comes first, since it has to end before its encoder does.
    open: Option<(wgpu::ComputePass<'static>, wgpu::CommandEncoder)>,
    launches: usize,
    seconds: f64,
    submitted: VecDeque<wgpu::SubmissionIndex>,
    /// The pass that each loop with a counter has reached.
    counters: HashMap<Word, u32>,
}

impl<'a> Recorder<'a> {
    pub fn run(loaded: &'a Loaded, params: &'a Arena<Slot, u64>, deadline: Option<Instant>) -> Result<()> {
        let mut recorder = Recorder {
            loaded,
            params,
            deadline,
            open: None,
            launches: 0,
            seconds: 0.0,
            submitted: VecDeque::new(),
            counters: HashMap::new(),
        };
        recorder.steps(&loaded.plan.steps, 0)?;
        let last = loaded.gpu.submit(recorder.close())?;
        loaded.gpu.wait(last, deadline)
    }

    fn count(&self, count: Count) -> u32 {
        count.resolve(self.params, |word| self.counters.get(&word).copied().unwrap_or(0))
    }

    /// `first` is the number of their first launch in the plan.
    fn steps(&mut self, steps: &[Step], mut first: usize) -> Result<()> {
        for step in steps {
            match step {
                Step::Launch(launch) => self.launch(launch, first)?,
                Step::Loop(repeat) => self.repeat(repeat, first)?,
            }
            first += step.launch_count();
        }
        Ok(())
    }

    fn repeat(&mut self, repeat: &Loop, first: usize) -> Result<()> {
        let mut next_look = FIRST_LOOK;
        for pass in 0..self.count(repeat.count) {
            if let Some(flag) = repeat.until.filter(|_| pass == next_look) {
                let (mut bytes, buffer) = ([0; 4], &self.loaded.buffers[flag.allocation]);
                self.loaded.gpu.download(self.close(), buffer, 4 * u64::from(flag.index), &mut bytes, self.deadline)?;
                if bytes != [0; 4] {
                    break;
                }
                next_look = pass.saturating_add(pass.min(LONGEST_LOOK));
            }
            if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Err(timed_out());
            }
            self.counters.extend(repeat.counter.map(|word| (word, pass)));
            self.steps(&repeat.body, first)?;
        }
        Ok(())
    }

    fn launch(&mut self, launch: &Launch, number: usize) -> Result<()> {
        let ([x, y, z], gpu) = (launch.grid.map(|count| self.count(count)), &self.loaded.gpu);
        let (pass, _) = self.open.get_or_insert_with(|| {
            let mut encoder = gpu.encoder();
            (encoder.begin_compute_pass(&wgpu::ComputePassDescriptor::default()).forget_lifetime(), encoder)
        });
        pass.set_pipeline(&self.loaded.pipelines[launch.kernel]);
        pass.set_bind_group(0, self.loaded.bind_groups[number].as_ref(), &[]);
        pass.dispatch_workgroups(x, y, z);
        self.launches += 1;
        self.seconds += launch.seconds;
        if self.launches == LAUNCHES_PER_BATCH || self.seconds >= SECONDS_PER_BATCH {
            let submission = gpu.submit(self.close())?;
            self.submitted.push_back(submission);
            if self.submitted.len() > IN_FLIGHT {
                self.submitted.pop_front().map_or(Ok(()), |oldest| gpu.wait(oldest, self.deadline))?;
            }
        }
        Ok(())
    }

    /// Ends the pass, and gives what has been recorded.
    fn close(&mut self) -> wgpu::CommandEncoder {
        (self.launches, self.seconds) = (0, 0.0);
        self.open.take().map_or_else(|| self.loaded.gpu.encoder(), |(_pass, encoder)| encoder)
    }
}
