//! Runs the cases of `kernweld-conformance` on every target.
//!
//! A trial is named `topic::case::target`. One whose device is absent is ignored, unless `KERNWELD_REQUIRE` names it.
//! The binary holds all that it needs, so it can be copied to a machine that has a GPU and no toolchain.

#[path = "../dawn/dawn.rs"]
#[expect(dead_code, reason = "kernels are only checked here")]
mod dawn;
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

/// An application's device, which has wgpu's default limits and no features.
#[cfg(feature = "wgpu")]
fn adopted_like(device: &Device) -> Outcome<Device> {
    use kernweld::interop::wgpu::{self as interop, wgpu};
    let backends = interop::raw_device(device)?.0.adapter_info().backend.into();
    let descriptor = wgpu::InstanceDescriptor { backends, ..wgpu::InstanceDescriptor::new_without_display_handle() };
    let adapter = pollster::block_on(wgpu::Instance::new(descriptor).request_adapter(&Default::default()))?;
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
    Ok(interop::adopt_device(&device, &queue, &Default::default())?)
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
        (
            "tint",
            emitted::start_dawn()
                .map(|dawn| Arc::new(move |case: &Case| emitted::check_with_tint(case, &dawn)) as Attempt),
        ),
    ];
    #[cfg(feature = "wgpu")]
    targets.push((
        "adopted",
        match ["vulkan", "metal", "dx12"].into_iter().find_map(present) {
            Some(like) => adopted_like(&like).map(|device| on_device(device, None)).map_err(|error| error.to_string()),
            None => Err("wgpu has no device".to_owned()),
        },
    ));
    if let Some(folder) = std::env::var_os("KERNWELD_WGSL_FOLDER") {
        targets.push(("wgsl_source", Ok(Arc::new(move |case| emitted::write_wgsl(case, folder.as_ref())))));
    }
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
