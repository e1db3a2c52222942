//! `kernweld explain`

use kernweld::{Backend, BoundByName, Device, DeviceInfo, ErrorKind, Graph, Language, Plan};
use serde_json::json;

use super::{Answer, device_json, on_one_that_can, open, overview, warn};
use crate::arguments::{Explain, Placement};
use crate::failure::Result;
use crate::job;
use crate::terminal::{bullet, spinner};

pub fn explain(arguments: &Explain) -> Result<Answer> {
    let Explain { graph: path, setup, emit } = arguments;
    let graph = job::load_one(path, setup)?.graph;
    let language = emit.map(Language::from);
    let plan_for = |device: &DeviceInfo| {
        let _shown = spinner(format!("optimizing {}", graph.name()));
        Plan::new(&graph, device, &setup.options()).map(|plan| (plan, device.clone()))
    };
    let (plan, device) = match language.and_then(Language::backend) {
        Some(backend) => plan_for(&device_of_kind(backend, &setup.placement)?)?,
        None => match (open(&setup.placement), backend_named(&setup.placement.device)) {
            (Err(_), Some(backend)) => plan_for(&device_of_kind(backend, &setup.placement)?)?,
            (device, _) => on_one_that_can(&mut device?, &setup.placement, |device| plan_for(device.info()))?,
        },
    };
    warn(&plan);

    let mut json = json!({
        "device": device_json(&device, &setup.placement),
        "optimization": plan.report(),
        "bound_by_name": graph.bound_by_name().iter().map(binding_json).collect::<Vec<_>>(),
    });
    let Some(language) = language else { return Ok(Answer::new(describe(&graph, &plan, &device), json)) };
    let code = plan.emit(language)?;
    json["code"] = code.clone().into();
    Ok(Answer::new(code, json))
}

fn binding_json(BoundByName { node, argument, source, .. }: &BoundByName) -> serde_json::Value {
    json!({ "node": node, "argument": argument, "source": source.to_string() })
}

/// Of a selector such as `cuda` or `vulkan:1`.
fn backend_named(selector: &str) -> Option<Backend> {
    selector.split(':').next()?.parse().ok()
}

/// The device that was asked for if it is of this kind and present, and otherwise a typical one.
fn device_of_kind(backend: Backend, placement: &Placement) -> Result<DeviceInfo> {
    match Device::open(&placement.device) {
        Ok(device) if device.info().backend == backend => Ok(device.info().clone()),
        Err(error) if error.kind() == ErrorKind::Input => Err(error.into()),
        _ => Ok(backend.typical()),
    }
}

fn describe(graph: &Graph, plan: &Plan, device: &DeviceInfo) -> String {
    let launches = plan.to_string().lines().map(|line| format!("  {line}\n")).collect();
    let decisions = plan.report().optimization_steps.iter().map(|step| bullet(step)).collect();
    let by_node = graph.bound_by_name().chunk_by(|a, b| a.node == b.node);
    let bindings = by_node.map(|bindings| {
        let each: Vec<_> = bindings.iter().map(|bound| format!("{} ({})", bound.argument, bound.source)).collect();
        bullet(&format!("{}: {}", bindings[0].node, each.join(", ")))
    });
    let sections: [(_, String); 3] =
        [("Plan", launches), ("Decisions", decisions), ("Bound by name", bindings.collect())];
    let filled = sections.into_iter().filter(|(_, body)| !body.is_empty());
    filled.fold(overview(plan, device), |text, (title, body)| format!("{text}\n{title}\n{body}"))
}
