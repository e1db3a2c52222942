//! Records one run: every launch of a command buffer in one pass, and as few command buffers as will do.

use std::collections::{HashMap, VecDeque};

use kernweld_compiler::Arena;
use kernweld_compiler::plan::{Count, Flag, Launch, Loop, LoopId, Plan, Slot, Step, Word};

use super::gpu::Gpu;
use super::replay::Replay;
use super::slip::Slip;
use crate::Result;
use crate::compile::LAUNCHES_PER_BATCH;
use crate::run::driver::{Receipt, Stop};

/// The most work in one command buffer, by the cost model. A display's watchdog ends one that takes about two seconds,
/// and the model may be far off for a small GPU.
const SECONDS_PER_BATCH: f64 = 0.01;
/// Command buffers that may be unfinished. It bounds the memory that a long loop takes.
const IN_FLIGHT: usize = 4;
/// Iterations of an `until` loop that are recorded before the host first looks at its flag, and at most between two looks.
const FIRST_LOOK: u32 = 32;
const LONGEST_LOOK: u32 = 512;

pub(super) fn fits_one_batch(plan: &Plan) -> bool {
    let seconds: f64 = plan.launches().iter().map(|launch| launch.seconds).sum();
    plan.loops.is_empty() && plan.steps.len() <= LAUNCHES_PER_BATCH && seconds < SECONDS_PER_BATCH
}

/// A run that is all in the queue.
pub(super) struct Submitted {
    pub last: wgpu::SubmissionIndex,
    /// With what the host could count.
    pub receipt: Receipt,
    /// The loops whose tallies are on the slip.
    pub fetched: Vec<LoopId>,
}

pub(super) struct Recorder<'a> {
    replay: &'a Replay,
    gpu: &'a Gpu,
    slip: &'a Slip,
    params: &'a Arena<Slot, u64>,
    stop: &'a Stop,
    /// It comes first, since it has to end before its encoder does.
    pass: Option<wgpu::ComputePass<'static>>,
    encoder: wgpu::CommandEncoder,
    is_copying: bool,
    /// The passes that have ended in this command buffer.
    ended: u32,
    launches: usize,
    seconds: f64,
    submitted: VecDeque<wgpu::SubmissionIndex>,
    /// The iteration that each loop around this point has reached, if it has a counter.
    counters: HashMap<Word, u32>,
    /// The flag of the innermost `until` loop around it, and whether that was seen to be set.
    flag: Option<(LoopId, Word, bool)>,
    receipt: Receipt,
}

impl<'a> Recorder<'a> {
    /// `values` are for the block of params, if they have changed.
    pub fn run(
        replay: &'a Replay,
        slip: &'a Slip,
        params: &'a Arena<Slot, u64>,
        values: Option<&[u64]>,
        stop: &'a Stop,
    ) -> Result<Submitted> {
        let (gpu, plan) = (&replay.pipelines.gpu, &replay.pipelines.plan);
        let mut recorder = Recorder {
            replay,
            gpu,
            slip,
            params,
            stop,
            pass: None,
            encoder: gpu.encoder(),
            is_copying: false,
            ended: 0,
            launches: 0,
            seconds: 0.0,
            submitted: VecDeque::new(),
            counters: HashMap::new(),
            flag: None,
            receipt: Receipt { iterations: plan.loops.table(0), batched_launches: Some(0), ..Receipt::default() },
        };
        let flags: Vec<_> = plan
            .all_loops()
            .into_iter()
            .filter_map(|repeat| Some((repeat.id, repeat.flag?.word(Flag::ENDED))))
            .collect();
        values.map_or(Ok(()), |values| slip.upload(recorder.copies(), values, &replay.block))?;
        for (_, flag) in &flags {
            recorder.copies().clear_buffer(&replay.buffers[flag.allocation], 4 * u64::from(Flag::TOTAL), Some(4));
        }
        recorder.steps(&plan.steps, 0)?;
        flags
            .iter()
            .for_each(|&(id, flag)| slip.fetch_loop(recorder.copies(), id, &replay.buffers[flag.allocation], flag));
        let had_pass = recorder.receipt.compute_encoders > 0;
        slip.close(recorder.copies(), had_pass);
        let last = recorder.submit()?;
        Ok(Submitted { last, receipt: recorder.receipt, fetched: flags.into_iter().map(|(id, _)| id).collect() })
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
        let (mut next_look, replay, iterations) = (FIRST_LOOK, self.replay, self.iterations(repeat)?);
        let outer = repeat.flag.map(|flag| self.flag.replace((repeat.id, flag.word(Flag::ENDED), false)));
        for iteration in 0..iterations {
            if repeat.until.is_some() && iteration == next_look {
                self.look()?;
                next_look = iteration.saturating_add(iteration.min(LONGEST_LOOK));
            }
            if self.has_ended() {
                break;
            }
            self.stop.check().map_err(|error| error.at_node(|| replay.pipelines.plan.loops[repeat.id].clone()))?;
            self.counters.extend(repeat.counter.map(|word| (word, iteration)));
            self.steps(&repeat.body, first)?;
            self.receipt.iterations[repeat.id] += 1;
        }
        // Its memory may hold a count next.
        repeat.counter.and_then(|word| self.counters.remove(&word));
        self.flag = outer.unwrap_or(self.flag);
        Ok(())
    }

    /// It waits for a count that a launch works out.
    fn iterations(&mut self, repeat: &Loop) -> Result<u32> {
        let word = match repeat.count {
            _ if self.has_ended() => return Ok(0),
            Count::Stored(word) if !self.counters.contains_key(&word) => word,
            known => return Ok(self.count(known)),
        };
        let buffer = &self.replay.buffers[word.allocation];
        self.slip.fetch_count(self.copies(), repeat.id, buffer, word);
        self.look()?;
        // In an iteration that was recorded ahead in vain, nothing has stored it.
        if self.has_ended() { Ok(0) } else { self.slip.read_word(repeat.id) }
    }

    /// Waits for all that is recorded, and looks at the flag.
    fn look(&mut self) -> Result<()> {
        if let Some((id, flag, _)) = self.flag {
            let buffer = &self.replay.buffers[flag.allocation];
            self.slip.fetch_loop(self.copies(), id, buffer, flag);
        }
        self.gpu.wait(Some(self.submit()?), self.stop.deadline)?;
        if let Some((id, _, is_set)) = &mut self.flag {
            *is_set = self.slip.read_word(*id)? != 0;
        }
        Ok(())
    }

    fn has_ended(&self) -> bool {
        matches!(self.flag, Some((_, _, true)))
    }

    fn launch(&mut self, launch: &Launch, number: usize) -> Result<()> {
        if self.launches == LAUNCHES_PER_BATCH || self.seconds >= SECONDS_PER_BATCH {
            let submission = self.submit()?;
            self.submitted.push_back(submission);
            if self.submitted.len() > IN_FLIGHT {
                self.gpu.wait(self.submitted.pop_front(), self.stop.deadline)?;
            }
        }
        let grid = launch.grid.map(|count| self.count(count));
        let pass = self.pass.get_or_insert_with(|| {
            let timestamp_writes = self.slip.timestamps(self.receipt.compute_encoders == 0);
            self.receipt.compute_encoders += 1;
            self.is_copying = false;
            self.encoder
                .begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes })
                .forget_lifetime()
        });
        self.replay.dispatch(pass, launch, number, grid);
        self.launches += 1;
        self.seconds += launch.seconds;
        Ok(())
    }

    fn end_pass(&mut self) {
        if let Some(mut pass) = self.pass.take() {
            self.slip.seal.iter().for_each(|seal| seal.stamp(&mut pass));
            self.ended += 1;
        }
    }

    /// Ends the pass, so that copies can be recorded.
    fn copies(&mut self) -> &mut wgpu::CommandEncoder {
        self.end_pass();
        self.receipt.blit_encoders += u64::from(!std::mem::replace(&mut self.is_copying, true));
        &mut self.encoder
    }

    fn submit(&mut self) -> Result<wgpu::SubmissionIndex> {
        self.receipt.command_buffers += 1;
        self.receipt.batched_launches = self.receipt.batched_launches.map(|before| before + self.launches as u64);
        self.end_pass();
        let submission = self.gpu.submit(std::mem::replace(&mut self.encoder, self.gpu.encoder()))?;
        self.slip.seal.iter().for_each(|seal| seal.expect(self.ended));
        (self.ended, self.is_copying, self.launches, self.seconds) = (0, false, 0, 0.0);
        Ok(submission)
    }
}
