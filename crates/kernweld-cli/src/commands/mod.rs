//! The commands. Each gives an [`Answer`], and prints nothing to standard output itself.

mod check;
mod completions;
mod devices;
mod explain;
mod profile;
mod run;
mod selftest;

use std::time::{Duration, Instant};

use kernweld::{Backend, Checkpoint, Device, DeviceInfo, ErrorKind, Plan, Program, Tuning};
use serde_json::{Value, json};

pub use check::check;
pub use completions::completions;
pub use devices::devices;
pub use explain::explain;
pub use profile::profile;
pub use run::run;
pub use selftest::selftest;

use crate::arguments::{Placement, Setup};
use crate::failure::Result;
use crate::job::Job;
use crate::terminal::{self, field, spinner};

/// One result, for people and for programs.
pub struct Answer {
    pub text: String,
    pub json: Value,
    /// Whether the command did its work and found a fault.
    pub is_fault: bool,
}

impl Answer {
    fn new(text: String, json: Value) -> Answer {
        Answer { text, json, is_fault: false }
    }
}

/// A program that is ready to run, and how long it took to compile.
fn start(
    job: &mut Job,
    device: &mut Device,
    setup: &Setup,
    timeout: Option<Duration>,
    resumed: Option<&Checkpoint>,
) -> Result<(Program, Duration)> {
    let compiling = spinner(format!("compiling {}", job.graph.name()));
    let (mut program, took) = on_one_that_can(device, &setup.placement, |device| {
        let began = Instant::now();
        let (mut program, took) = (device.compile_with(&job.graph, &setup.options())?, began.elapsed());
        // A program takes its memory only as it needs it, which would be too late to choose another device.
        if may_leave(device, &setup.placement) {
            program.allocate()?;
        }
        Ok((program, took))
    })?;
    drop(compiling);
    warn(program.plan());
    program.set_timeout(timeout);
    let _shown = spinner("reading".into());
    resumed.map(|checkpoint| program.resume(checkpoint)).transpose()?;
    job.write_contents(&mut program)?;
    Ok((program, took))
}

fn tune(program: &mut Program, is_asked: bool) -> Result<Option<Tuning>> {
    let tune = || {
        let _shown = spinner(format!("tuning {}", program.plan().report().graph_name));
        program.tune()
    };
    Ok(is_asked.then(tune).transpose()?)
}

fn open(placement: &Placement) -> Result<Device> {
    let device = Device::open(&placement.device)?;
    device.warning().into_iter().flat_map(str::lines).for_each(|warning| terminal::report("warning", warning));
    Ok(device)
}

fn may_leave(device: &Device, placement: &Placement) -> bool {
    placement.device == "auto" && !matches!(device.info().backend, Backend::Cpu | Backend::Reference)
}

/// If `auto` took a GPU that lacks what a graph needs, such as `f64` or enough memory, this replaces it with the host.
fn on_one_that_can<T>(
    device: &mut Device,
    placement: &Placement,
    compile: impl Fn(&Device) -> kernweld::Result<T>,
) -> Result<T> {
    use ErrorKind::{Compile, OutOfMemory, Unsupported};
    let backend = device.info().backend;
    let refusal = match compile(device) {
        Err(error) if may_leave(device, placement) && matches!(error.kind(), Unsupported | Compile | OutOfMemory) => {
            error
        }
        outcome => return Ok(outcome?),
    };
    for name in ["cpu", "reference"] {
        match Device::open(name).and_then(|host| Ok((compile(&host)?, host))) {
            Ok((compiled, host)) => {
                terminal::report("warning", format!("{backend} was passed over for {name}: {refusal}"));
                *device = host;
                return Ok(compiled);
            }
            Err(error) if error.kind() == ErrorKind::Unavailable => {}
            Err(_) => break,
        }
    }
    Err(refusal.into())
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
