//! `kernweld run`

use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use kernweld::{AggregateStatistics, BufferInfo, Program};
use serde_json::json;

use super::{Answer, device_json, open, overview, start, tune};
use crate::arguments::Run;
use crate::data::{self, Output, Staged};
use crate::failure::Result;
use crate::job::{self, Job};
use crate::terminal::{bar, field, report, spinner};
use crate::timing::Timing;

const MAX_NOTES: usize = 10;

pub fn run(arguments: &Run) -> Result<Answer> {
    let Run { graphs, setup, outputs, .. } = arguments;
    // Whatever is wrong with any graph or file comes out before anything runs.
    let reading = spinner("reading".into());
    let began = Instant::now();
    let mut jobs = job::load(graphs, setup)?;
    let loading = began.elapsed();
    job::assign_outputs(&mut jobs, outputs, arguments.runs)?;
    for job in jobs.iter().filter(|job| job.has_series()) {
        (1..arguments.runs).try_for_each(|run| job.later_inputs(run).map(drop))?;
    }
    let contents = jobs.iter_mut().map(|job| job.contents(setup.random)).collect::<Result<Vec<_>>>()?;
    drop(reading);
    let device = open(&setup.placement)?;

    let (mut summaries, mut reports, mut statistics, mut staged) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut pool = device.pool().statistics();
    for (job, contents) in jobs.iter().zip(contents) {
        let (mut program, compiling) = start(&job.graph, contents, &device, setup, arguments.timeout)?;
        let tuning = tune(&mut program, arguments.tune)?;
        staged.extend(execute(job, &mut program, arguments.runs)?);
        let timing = arguments.time.map(|span| Timing::measure(&mut program, span, loading + compiling)).transpose()?;
        let mut summary = format!("{}{}\n", overview(program.plan(), device.info()), program.statistics());
        let mut json = json!({ "optimization": program.plan().report(), "statistics": program.statistics() });
        if let Some(tuning) = tuning {
            summary += &format!("{tuning}\n");
            json["tuning"] = json!(tuning);
        }
        if let Some(timing) = timing {
            summary += &timing.text();
            json["timing"] = timing.json();
        }
        for output in job.outputs.values().next_back().into_iter().flatten() {
            let (buffer, path) = (job.graph.buffer(&output.buffer)?, output.file.path.display());
            let item = if buffer.fields.is_empty() { buffer.element.to_string() } else { "structs".into() };
            summary += &field("wrote", &format!("{path}: {}, {item} {:?}", buffer.name, data::written_shape(buffer)));
        }
        if let earlier @ 1.. = job.outputs.values().rev().skip(1).flatten().count() {
            summary += &field("wrote", &format!("{earlier} more after earlier runs"));
        }
        summaries.push(summary);
        reports.push(json);
        statistics.push(program.statistics());
        pool = device.pool().statistics();
    }
    // The notes of a series would be much the same.
    staged.iter().flat_map(|file| &file.notes).take(MAX_NOTES).for_each(|note| report("note", note));
    data::commit(staged)?;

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

/// Another thread writes each run's files during the next run.
fn execute<'j>(job: &'j Job, program: &mut Program, runs: u64) -> Result<Vec<Staged<'j>>> {
    let (sender, receiver) = mpsc::sync_channel::<(&Output, BufferInfo<'_>, Vec<u8>)>(1);
    let stage = |(output, buffer, bytes): (&'j Output, _, Vec<u8>)| output.stage(buffer, &bytes);
    thread::scope(move |scope| {
        let writer = scope.spawn(move || receiver.into_iter().map(stage).collect());
        let running = bar(format!("running {}", job.graph.name()), runs);
        'runs: for run in 0..runs {
            for (buffer, input) in if run > 0 { job.later_inputs(run)? } else { Vec::new() } {
                program.write_bytes(buffer.name, &input.read(buffer)?)?;
            }
            program.run()?;
            running.inc(1);
            for output in job.outputs.get(&run).into_iter().flatten() {
                let buffer = job.graph.buffer(&output.buffer)?;
                if sender.send((output, buffer, program.read_bytes(buffer.name)?)).is_err() {
                    break 'runs;
                }
            }
        }
        drop((sender, running));
        let _shown = spinner("writing".into());
        writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
