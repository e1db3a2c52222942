//! `kernweld run`

use std::time::Instant;

use kernweld::{AggregateStatistics, Checkpoint, Checkpointer, LoopReport};
use serde_json::json;

use super::{Answer, device_json, open, overview, start, tune};
use crate::arguments::Run;
use crate::data::{self, Depth};
use crate::failure::{Failure, Result};
use crate::job::{self, Job};
use crate::running::{self, Outputs};
use crate::terminal::{field, report, spinner};
use crate::timing::Timing;

/// A graph may have thousands of loops.
const MAX_LOOPS_SHOWN: usize = 10;

pub fn run(arguments: &Run) -> Result<Answer> {
    let Run { graphs, setup, checkpoint: folder, resume, .. } = arguments;
    let has_checkpoint = folder.is_some() || resume.is_some();
    if has_checkpoint && graphs.len() > 1 {
        return Err(Failure::Input(
            "a checkpoint is of one graph: run each with a command and a folder of its own".into(),
        ));
    }
    // Whatever is wrong with any graph or file comes out before anything runs.
    let reading = spinner("reading".into());
    let resumed = running::open_checkpoint(arguments)?;
    let (resumed, began) = (resumed.as_ref(), Instant::now());
    let mut jobs = job::load(graphs, setup, resumed)?;
    let (loading, first) = (began.elapsed(), resumed.map_or(0, Checkpoint::next_run));
    let runs = first..first.saturating_add(arguments.runs);
    let mut depth = jobs.iter().map(Job::depth).max().unwrap_or(Depth::U8);
    resumed.map(|checkpoint| running::require_same_graph(checkpoint, &jobs[0].graph)).transpose()?;
    for job in jobs.iter().filter(|job| job.has_series()) {
        for run in runs.clone().skip(1) {
            depth = job.later_inputs(run)?.1.iter().filter_map(|(_, input)| input.depth()).fold(depth, Depth::max);
        }
    }
    let notes = has_checkpoint.then(|| running::notes_for(&mut jobs[0], arguments, resumed, &mut depth)).transpose()?;
    // It makes its folder, which outputs may go to.
    let mut checkpointer = folder.as_ref().map(Checkpointer::open).transpose()?;
    let mut outputs = Outputs::check(&jobs, &arguments.outputs, runs.clone(), depth)?;
    jobs.iter_mut().try_for_each(|job| job.settle_contents(setup.random, resumed))?;
    jobs.iter().skip(1).try_for_each(Job::try_contents)?;
    drop(reading);
    let mut device = open(&setup.placement)?;

    let (mut summaries, mut reports, mut statistics, mut staged) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut pool = device.pool().statistics();
    for (number, job) in jobs.iter_mut().enumerate() {
        let (mut program, compiling) = start(job, &mut device, setup, arguments.timeout, resumed)?;
        let tuning = tune(&mut program, arguments.tune)?;
        if let (Some(mut writer), Some(folder)) = (checkpointer.take(), folder) {
            notes.iter().flatten().for_each(|(key, value)| writer.set_note(key, value));
            // Until a run has ended, the folder's own checkpoint is worth more than a copy of it, or than one of no runs.
            let is_elsewhere =
                resume.as_ref().is_some_and(|from| !same_file::is_same_file(from, folder).unwrap_or(false));
            if let Some(run) = writer.next_run().filter(|&run| run > 0 && (resume.is_none() || is_elsewhere)) {
                let folder = folder.display();
                report(
                    "note",
                    format!("this replaces the checkpoint of {run} runs in {folder}; `--resume` goes on from one"),
                );
            }
            let stages_now = writer.next_run().is_none() || is_elsewhere;
            running::keep_checkpoints(writer, folder, arguments.every, &program, stages_now)?;
        }
        let (files, saved) = running::execute((number, job), &mut program, runs.clone(), &mut outputs)?;
        staged.extend(files);
        // Timing may be interrupted or fail, which should not cost the outputs.
        if number + 1 == graphs.len() {
            data::commit(&staged)?;
        }
        saved?;
        let loops = program.loops()?;
        warn_of_loops(&loops);
        let timing = arguments.time.map(|span| Timing::measure(&mut program, span, loading + compiling)).transpose()?;

        let mut summary = format!("{}{}\n", overview(program.plan(), device.info()), program.statistics());
        summary.extend(loops.iter().take(MAX_LOOPS_SHOWN).map(|report| field("loop", &report.to_string())));
        let mut json =
            json!({ "optimization": program.plan().report(), "statistics": program.statistics(), "loops": loops });
        if let Some(tuning) = tuning {
            summary += &format!("{tuning}\n");
            json["tuning"] = json!(tuning);
        }
        if let Some(timing) = timing {
            summary += &timing.text();
            json["timing"] = timing.json();
        }
        summary += &outputs.summary(number, program.graph())?;
        if let Some(folder) = folder {
            summary += &field("wrote", &format!("{}: a checkpoint, to go on with run {}", folder.display(), runs.end));
            json["checkpoint"] = json!({ "folder": folder.to_string_lossy(), "next_run": runs.end });
        }
        summaries.push(summary);
        reports.push(json);
        statistics.push(program.statistics());
        pool = device.pool().statistics();
    }

    let mut json = if let [only] = &reports[..] {
        only.clone()
    } else {
        let aggregate: AggregateStatistics = statistics.iter().collect();
        summaries.push(format!("{aggregate}\n{pool}\n"));
        json!({ "graphs": reports, "aggregate": aggregate })
    };
    json["pool"] = json!(pool);
    json["cache"] = json!(device.cache_statistics());
    json["device"] = device_json(device.info(), &setup.placement);
    Ok(Answer::new(summaries.join("\n"), json))
}

fn warn_of_loops(loops: &[LoopReport]) {
    let unmet = loops.iter().filter(|report| report.times_unmet > 0);
    unmet.take(MAX_LOOPS_SHOWN).for_each(|unmet| report("warning", format!("the loop {unmet}")));
}
