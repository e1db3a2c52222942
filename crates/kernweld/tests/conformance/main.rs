//! Runs the cases of `kernweld-conformance` on every target.
//!
//! A trial is named `topic::case::target`. One whose device is absent is ignored, unless `KERNWELD_REQUIRE` names it.
//! The binary holds all that it needs, so it can be copied to a machine that has a GPU and no toolchain.

mod emitted;

use std::process::ExitCode;
use std::sync::{Arc, LazyLock};

use kernweld::{Device, ErrorKind, Limits};
use kernweld_conformance::{Case, Outcome, Verdict};
use libtest_mimic::{Arguments, Completion, Trial};

const DEVICES: [&str; 6] = ["reference", "cpu", "vulkan", "cuda", "metal", "dx12"];

/// What a target does with a case.
type Attempt = Arc<dyn Fn(&Case) -> Outcome<Verdict> + Send + Sync>;

fn on_device(device: Device, limits: Option<Limits>) -> Attempt {
    Arc::new(move |case| kernweld_conformance::run(case, &device, limits))
}

/// Each target, or why it is absent.
fn targets() -> Vec<(&'static str, Result<Attempt, String>)> {
    let devices = DEVICES.map(|name| (name, Device::open(name)));
    let present = |wanted| devices.iter().find(|(name, _)| *name == wanted)?.1.clone().ok();
    // wgpu is the path that Metal takes.
    let stand_in = ["vulkan", "dx12", "reference"].into_iter().find_map(present);
    let mut targets = vec![
        ("apple", stand_in.map(|device| on_device(device, Some(Limits::APPLE))).ok_or("no device opens".to_owned())),
        ("msl", Ok(Arc::new(emitted::translate_to_msl) as Attempt)),
        ("nvrtc", emitted::find_nvrtc().map(|()| Arc::new(emitted::compile_with_nvrtc) as Attempt)),
    ];
    if let Some(folder) = std::env::var_os("KERNWELD_C_FOLDER") {
        targets.push(("c_source", Ok(Arc::new(move |case| emitted::write_c(case, folder.as_ref())))));
    }
    targets.extend(devices.map(|(name, device)| match device {
        Ok(device) => (name, Ok(on_device(device, None))),
        Err(error) if error.kind() == ErrorKind::Unavailable => (name, Err(error.to_string())),
        Err(error) => (name, Ok(Arc::new(move |_: &Case| Err(error.to_string().into())) as Attempt)),
    }));
    targets
}

fn main() -> ExitCode {
    let (arguments, targets) = (Arguments::from_args(), targets());
    let mut trials = Vec::new();
    for name in std::env::var("KERNWELD_REQUIRE").unwrap_or_default().split_terminator(',').map(str::trim) {
        let presence = match targets.iter().find(|(known, _)| *known == name) {
            Some((_, target)) => target.clone().map(drop),
            // The command's tests see to that.
            None if name == "browser" => continue,
            None => Err(format!("KERNWELD_REQUIRE names `{name}`, which is no target")),
        };
        trials.push(Trial::test(format!("required::{name}"), move || Ok(presence?)));
    }
    for (path, build) in kernweld_conformance::cases() {
        let case = Arc::new(LazyLock::new(build));
        for (name, target) in &targets {
            let (case, attempt) = (Arc::clone(&case), target.clone());
            let judge = move || match attempt?(&case)? {
                Verdict::Passed => Ok(Completion::Completed),
                Verdict::Skipped(reason) => Ok(Completion::ignored_with(reason)),
            };
            trials.push(Trial::ignorable_test(format!("{path}::{name}"), judge).with_ignored_flag(target.is_err()));
        }
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}
