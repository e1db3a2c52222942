//! `kernweld run`

use kernweld::{AggregateStatistics, Device, Graph, Program};
use serde_json::json;

use super::{Answer, device_json, open, overview, start};
use crate::arguments::Run;
use crate::data;
use crate::failure::Result;
use crate::job::{self, Contents};
use crate::terminal::{bar, field, report, spinner};

pub fn run(arguments: &Run) -> Result<Answer> {
    let Run { graphs, setup, outputs, .. } = arguments;
    // Whatever is wrong with any graph or file comes out before anything runs.
    let reading = spinner("reading".into());
    let mut jobs = job::load(graphs, setup)?;
    job::assign_outputs(&mut jobs, outputs)?;
    let contents = jobs.iter_mut().map(|job| job.contents(setup.random)).collect::<Result<Vec<_>>>()?;
    drop(reading);
    let device = open(&setup.placement)?;

    let (mut summaries, mut reports, mut statistics, mut staged) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut pool = device.pool().statistics();
    for (job, contents) in jobs.iter().zip(contents) {
        let program = execute(&job.graph, contents, &device, arguments)?;
        let mut summary = format!("{}{}\n", overview(program.plan(), device.info()), program.statistics());
        for output in &job.outputs {
            let (buffer, path) = (job.graph.buffer(&output.buffer)?, output.file.path.display());
            let _shown = spinner(format!("writing {path}"));
            staged.push(output.stage(buffer, &program.read_bytes(buffer.name)?)?);
            summary += &field("wrote", &format!("{path}: {}, {} {:?}", buffer.name, buffer.element, buffer.shape));
        }
        summaries.push(summary);
        reports.push(json!({ "optimization": program.plan().report(), "statistics": program.statistics() }));
        statistics.push(program.statistics());
        pool = device.pool().statistics();
    }
    staged.iter().flat_map(|file| &file.notes).for_each(|note| report("note", note));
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

fn execute(graph: &Graph, contents: Contents, device: &Device, arguments: &Run) -> Result<Program> {
    let mut program = start(graph, contents, device, &arguments.setup, arguments.timeout)?;
    let running = bar(format!("running {}", graph.name()), arguments.runs);
    for _ in 0..arguments.runs {
        program.run()?;
        running.inc(1);
    }
    Ok(program)
}
