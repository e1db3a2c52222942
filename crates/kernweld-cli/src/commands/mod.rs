//! The commands. Each gives an [`Answer`], and prints nothing to standard output itself.

mod devices;
mod explain;
mod run;

use kernweld::{Device, DeviceInfo, Plan};
use serde_json::{Value, json};

pub use devices::devices;
pub use explain::explain;
pub use run::run;

use crate::arguments::Placement;
use crate::failure::Result;
use crate::terminal::{self, field};

/// One result, for people and for programs.
pub struct Answer {
    pub text: String,
    pub json: Value,
}

fn open(placement: &Placement) -> Result<Device> {
    let device = Device::open(&placement.device)?;
    device.warning().inspect(|warning| terminal::report("warning", warning));
    Ok(device)
}

fn device_json(device: &DeviceInfo, placement: &Placement) -> Value {
    let limits = placement.limits().map_or(device.limits, |limits| device.limits.within(limits));
    json!({ "name": device.name, "backend": device.backend, "limits": limits })
}

/// What a graph became on a device, in a few lines.
fn overview(plan: &Plan, device: &DeviceInfo) -> String {
    let (report, DeviceInfo { backend, name, .. }) = (plan.report(), device);
    format!("{}{}{report}\n", field("graph", &report.graph_name), field("device", &format!("{backend}: {name}")))
}

fn warn(plan: &Plan) {
    plan.warnings().iter().for_each(|warning| terminal::report("warning", warning));
}
