//! The runs of `kernweld run`, and what is written between them.

mod keeper;
mod outputs;
mod resuming;

use std::ops::Range;

use kernweld::Program;

pub use keeper::{keep_checkpoints, rescue};
pub use outputs::Outputs;
pub use resuming::{notes_for, open_checkpoint, require_same_graph};

use crate::data::Staged;
use crate::failure::{Failure, Result};
use crate::job::Job;
use crate::signals;
use crate::terminal::{bar, report, spinner};

/// Gives the files that follow the last run, and any failure to write the last checkpoint, which should not cost them too.
pub fn execute(
    (number, job): (usize, &Job),
    program: &mut Program,
    runs: Range<u64>,
    outputs: &mut Outputs,
) -> Result<(Vec<Staged>, Result<()>)> {
    let progress = bar(format!("running {}", job.graph.name()), runs.end - runs.start);
    let mut one_run = |run: u64| {
        if run > runs.start {
            // A bad file does not undo the last run. A state that it half replaced is read again on resuming.
            job.write_later_inputs(run, program).inspect_err(|_| keeper::lock().stage(program))?;
        }
        program.run()?;
        progress.inc(1);
        // The run is over, so a signal waits for its files and its checkpoint.
        let mut keeper = keeper::lock();
        keeper.finish_frames()?;
        let (frames, notes) = outputs.take(number, program, Some(run))?;
        notes.iter().for_each(|note| progress.suspend(|| report("note", note)));
        keeper.write_frames(frames)?;
        let saved = keeper.after_run(program, run + 1 == runs.end)?;
        // A signal that came too late for this run's checkpoint waits for the next.
        if !keeper.owes_checkpoint() {
            drop(keeper);
            signals::give_way();
        }
        Ok::<_, Failure>(saved)
    };
    let mut saved = Ok(());
    for run in runs.clone() {
        saved = one_run(run).inspect_err(|_| keeper::lock().keep_what_is_finished())?;
    }
    drop(progress);
    let shown = spinner("writing".into());
    keeper::lock().finish_frames()?;
    let (files, notes) = outputs.take(number, program, None)?;
    notes.iter().for_each(|note| shown.suspend(|| report("note", note)));
    Ok((files.into_iter().map(|finish| finish()).collect::<Result<_>>()?, saved))
}
