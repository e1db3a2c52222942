//! `kernweld profile`

use kernweld::ProfileOptions;
use serde_json::json;

use super::{Answer, device_json, open, overview, start, tune};
use crate::arguments::Profile;
use crate::data::{self, Protected};
use crate::failure::{Failure, Result};
use crate::job;
use crate::terminal::{field, spinner};

pub fn profile(arguments: &Profile) -> Result<Answer> {
    let Profile { graph, setup, runs, timeout, html, trace, remeasure, all, .. } = arguments;
    let mut job = job::load_one(graph, setup)?;
    let mut protected = Protected::default();
    protected.add_sources(&job.graph);
    job.inputs.values().for_each(|input| protected.add(&input.path, "input"));
    let check = |path| protected.document(path, false).and_then(|file| file.require_writable().map(|()| file));
    let (html, trace) = (html.as_deref().map(check).transpose()?, trace.as_deref().map(check).transpose()?);
    job.settle_contents(setup.random, None)?;
    if let (Some(html), Some(trace)) = (&html, &trace)
        && html.target == trace.target
    {
        return Err(Failure::Input(format!("`--html` and `--trace` both name the file `{}`", html.path.display())));
    }
    let mut device = open(&setup.placement)?;
    let (mut program, _) = start(&mut job, &mut device, setup, *timeout, None)?;
    let tuning = tune(&mut program, arguments.tune)?;

    let mut options = ProfileOptions::default();
    (options.runs, options.remeasure) = (*runs, *remeasure);
    let profile = {
        let _shown = spinner(format!("profiling {}", job.graph.name()));
        program.profile_with(&options)?
    };
    let table = if *all { format!("{profile:#}") } else { profile.to_string() };
    let (mut text, mut staged) = (format!("{}{table}\n\n", overview(program.plan(), device.info())), Vec::new());
    let pages = [html.as_ref().map(|file| (file, profile.html())), trace.as_ref().map(|file| (file, profile.trace()))];
    for (file, contents) in pages.into_iter().flatten() {
        staged.push(file.stage_text(&contents)?);
        text += &field("wrote", &file.path.display().to_string());
    }
    data::commit(&staged)?;

    let mut whole = json!(profile);
    let [kernels, statistics] = ["kernels", "statistics"].map(|key| whole.as_object_mut()?.shift_remove(key));
    let mut json = json!({
        "device": device_json(device.info(), &setup.placement),
        "optimization": program.plan().report(),
        "statistics": statistics,
        "pool": device.pool().statistics(),
        "profile": whole,
        "kernels": kernels,
    });
    if let Some(tuning) = tuning {
        text += &format!("{tuning}\n");
        json["tuning"] = json!(tuning);
    }
    Ok(Answer::new(text, json))
}
