//! The runtime, on each device that is present. A trial is named `topic::case::device`.

mod graphs;

mod buffers;
mod cache;
mod failures;
mod interop;
mod pool;
mod registry;
mod replay;
mod statistics;

use std::process::ExitCode;

use kernweld::{Device, ErrorKind};
use libtest_mimic::{Arguments, Trial};

type Outcome = Result<(), libtest_mimic::Failed>;
/// Each gets a device of its own, so that the pool's and the cache's counts are its own.
type Case = (&'static str, &'static [&'static str], fn(&Device) -> Outcome);

const ALL: &[&str] = &["reference", "cpu", "cuda", "vulkan", "metal", "dx12"];
const HOST: &[&str] = &["reference", "cpu"];
const WGPU: &[&str] = &["vulkan", "metal", "dx12"];

macro_rules! cases {
    ($($case:ident on $devices:expr),* $(,)?) => {
        pub const CASES: &[crate::Case] = &[$((concat!(module_path!(), "::", stringify!($case)), $devices, $case)),*];
    };
}
use cases;

#[track_caller]
fn assert_fails<T>(result: kernweld::Result<T>, kind: ErrorKind, text: &str) -> kernweld::Error {
    let error = result.err().unwrap_or_else(|| panic!("it does not fail with `{text}`"));
    assert!(error.kind() == kind && error.to_string().contains(text), "{error:?} is no {kind:?} with `{text}`");
    error
}

fn main() -> ExitCode {
    let topics = [
        buffers::CASES,
        cache::CASES,
        failures::CASES,
        interop::CASES,
        pool::CASES,
        registry::CASES,
        replay::CASES,
        statistics::CASES,
    ];
    let required = std::env::var("KERNWELD_REQUIRE").unwrap_or_default();
    let mut trials = Vec::new();
    for &device in ALL {
        let is_absent = Device::open(device).is_err() && !required.split(',').any(|name| name.trim() == device);
        for &(path, _, case) in topics.into_iter().flatten().filter(|(_, devices, _)| devices.contains(&device)) {
            let name = format!("{}::{device}", path.trim_start_matches("runtime::"));
            trials.push(Trial::test(name, move || case(&Device::open(device)?)).with_ignored_flag(is_absent));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
