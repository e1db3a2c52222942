//! Keeps the work of finished runs: their `{run}` files, and the checkpoint.
//!
//! A run that is stopped leaves its states half finished, and a GPU may never give them back. So a checkpoint is staged
//! on disk before a run, and committed if that run does not end. Runs that are too short for that to pay are staged only
//! now and then; a signal waits a moment for such a run to end, and gets a checkpoint of that.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use kernweld::{Checkpointer, Program};

use crate::data::{self, Pending};
use crate::failure::{Failure, Result};
use crate::signals;
use crate::terminal::report;

/// How long a signal waits for the run in progress, if there is a checkpoint to write.
const GRACE: Duration = Duration::from_millis(500);
/// Staging may take this long, and then one part in so many of the time that passes.
const STAGING_ALLOWANCE: Duration = Duration::from_millis(50);
const STAGING_SHARE: u32 = 50;

/// The main thread holds it between runs, and a signal's thread takes it to end the process.
static KEEPER: Mutex<Keeper> = Mutex::new(Keeper { frames: None, checkpoints: None });

pub(super) struct Keeper {
    /// Writes the last run's files during the next.
    frames: Option<JoinHandle<Result<()>>>,
    /// Until the last one is written.
    checkpoints: Option<Checkpoints>,
}

struct Checkpoints {
    writer: Checkpointer,
    folder: PathBuf,
    every: Option<u64>,
    began: Instant,
    staging_time: Duration,
}

pub(super) fn lock() -> MutexGuard<'static, Keeper> {
    KEEPER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps checkpoints of a program that is about to run. With `stages_now`, there is one even if its first run does not end.
pub fn keep_checkpoints(
    mut writer: Checkpointer,
    folder: &Path,
    every: Option<u64>,
    program: &Program,
    stages_now: bool,
) -> Result<()> {
    let (mut keeper, began) = (lock(), Instant::now());
    if stages_now {
        writer.stage(program)?;
    }
    keeper.checkpoints =
        Some(Checkpoints { writer, folder: folder.into(), every, began, staging_time: began.elapsed() });
    Ok(())
}

/// Finishes what can be finished, for a process that is about to end. No run's work is kept after that.
pub fn rescue() {
    let (began, mut keeper) = (Instant::now(), lock());
    while keeper.owes_checkpoint() && began.elapsed() < GRACE {
        drop(keeper);
        thread::sleep(GRACE / 100);
        keeper = lock();
    }
    keeper.keep_what_is_finished();
    std::mem::forget(keeper);
}

impl Keeper {
    pub fn owes_checkpoint(&self) -> bool {
        self.checkpoints.is_some()
    }

    /// Each appears as soon as it is complete.
    pub fn write_frames(&mut self, frames: Vec<Pending>) -> Result<()> {
        // After a power cut, a checkpoint should not be ahead of the files.
        let syncs = self.owes_checkpoint();
        let write = move |finish: Pending| {
            let staged = finish()?;
            syncs.then(|| staged.sync()).transpose()?;
            data::commit(&[staged])
        };
        if !frames.is_empty() {
            let writer = thread::Builder::new().spawn(move || frames.into_iter().try_for_each(write));
            self.frames =
                Some(writer.map_err(|error| Failure::Run(format!("cannot start a thread to write files: {error}")))?);
        }
        Ok(())
    }

    pub fn finish_frames(&mut self) -> Result<()> {
        self.frames
            .take()
            .map_or(Ok(()), |writer| writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }

    /// Saves or stages a checkpoint, if one is due. The outer error is that of the run's files. The inner is that of the
    /// last checkpoint: stopping for an earlier one would lose the very work that it is for.
    pub fn after_run(&mut self, program: &Program, is_last: bool) -> Result<Result<()>> {
        let Some(Checkpoints { every, began, staging_time, .. }) = self.checkpoints else { return Ok(Ok(())) };
        let is_due =
            is_last || signals::has_come() || every.is_some_and(|every| program.next_run().is_multiple_of(every));
        let may_stage = staging_time < STAGING_ALLOWANCE + began.elapsed() / STAGING_SHARE;
        let started = Instant::now();
        // Resuming would skip the files that a checkpoint is ahead of.
        if is_due || may_stage {
            self.finish_frames()?;
        }
        let Some(checkpoints) = &mut self.checkpoints else { return Ok(Ok(())) };
        let mut outcome = Ok(());
        if is_due {
            outcome = checkpoints.writer.save(program);
        } else if may_stage {
            outcome = checkpoints.writer.stage(program);
            checkpoints.staging_time = if outcome.is_ok() { staging_time + started.elapsed() } else { Duration::MAX };
        }
        if is_last && !signals::has_come() {
            self.checkpoints = None;
            return Ok(outcome.map_err(Failure::from));
        }
        if let Err(error) = outcome {
            report("warning", error);
        }
        // A signal that came meanwhile needs no further run.
        if signals::has_come() && (is_due || may_stage) {
            self.keep_what_is_finished();
        }
        Ok(Ok(()))
    }

    /// Stages a checkpoint of the program as it is now, whatever that costs.
    pub fn stage(&mut self, program: &Program) {
        if let Err(error) = self.finish_frames() {
            report("error", error);
        } else if let Some(Err(error)) = self.checkpoints.as_mut().map(|checkpoints| checkpoints.writer.stage(program))
        {
            report("warning", error);
        }
    }

    /// For when the runs end early. It needs no device.
    pub fn keep_what_is_finished(&mut self) {
        if let Err(error) = self.finish_frames() {
            report("error", error);
        }
        let Some(Checkpoints { mut writer, folder, .. }) = self.checkpoints.take() else { return };
        if let Err(error) = writer.commit() {
            report("error", error);
        }
        if let Some(run) = writer.next_run() {
            report("note", format!("`--resume {}` goes on with run {run}", folder.display()));
        }
    }
}
