//! `kernweld check`

use kernweld::{CheckOptions, Device};
use serde_json::json;

use super::{Answer, device_json, start};
use crate::arguments::Check;
use crate::failure::Result;
use crate::job;
use crate::terminal::{field, report, spinner};

pub fn check(arguments: &Check) -> Result<Answer> {
    let Check { graph, setup, runs, timeout, tolerance, strict } = arguments;
    let mut job = job::load_one(graph, setup)?;
    job.settle_contents(setup.random, None)?;
    let mut options = CheckOptions::default();
    (options.runs, options.tolerance) = (*runs, *tolerance);
    let mut device = if setup.placement.device == "auto" {
        // The reference can run any graph, so no other device's limits stop the check.
        let present = Device::survey().into_iter().flat_map(|found| found.devices);
        let selectors = present.map(|info| format!("{}:{}", info.backend, info.index));
        let open = |selector: String| {
            Device::open(&selector)
                .inspect_err(|error| report("warning", format!("{selector} was passed over: {error}")))
        };
        options.devices = selectors.flat_map(open).collect();
        options.devices.pop().map_or_else(|| Device::open("reference"), Ok)?
    } else {
        Device::open(&setup.placement.device)?
    };
    let (mut program, _) = start(&mut job, &mut device, setup, *timeout, None)?;
    let check = {
        let _shown = spinner(format!("checking {}", job.graph.name()));
        program.check_with(&options)?
    };

    let passed = if *strict { check.is_clean() } else { check.passed() };
    let json = json!({ "device": device_json(device.info(), &setup.placement), "passed": passed, "check": check });
    let text = format!(
        "{check}\n{}",
        field("check", &format!("{} {}", job.graph.name(), if passed { "passed" } else { "failed" }))
    );
    Ok(Answer { text, json, is_fault: !passed })
}
