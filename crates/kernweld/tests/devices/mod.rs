//! Runs each case of a test binary on each device that is present. A trial is named `topic::case::device`.

use std::process::ExitCode;

use kernweld::{Device, ErrorKind};
use libtest_mimic::{Arguments, Trial};

pub type Outcome = Result<(), libtest_mimic::Failed>;
/// Each gets a device of its own, so that the pool's and the cache's counts are its own.
pub type Case = (&'static str, &'static [&'static str], fn(&Device) -> Outcome);

pub const ALL: &[&str] = &["reference", "cpu", "cuda", "vulkan", "metal", "dx12"];

macro_rules! cases {
    ($($case:ident on $devices:expr),* $(,)?) => {
        pub const CASES: &[crate::devices::Case] = &[$((concat!(module_path!(), "::", stringify!($case)), $devices, $case)),*];
    };
}
pub(crate) use cases;

#[track_caller]
pub fn assert_fails<T>(result: kernweld::Result<T>, kind: ErrorKind, text: &str) -> kernweld::Error {
    let error = result.err().unwrap_or_else(|| panic!("it does not fail with `{text}`"));
    assert!(error.kind() == kind && error.to_string().contains(text), "{error:?} is no {kind:?} with `{text}`");
    error
}

pub fn run(topics: &[&'static [Case]]) -> ExitCode {
    let required = std::env::var("KERNWELD_REQUIRE").unwrap_or_default();
    let mut trials = Vec::new();
    for &device in ALL {
        let is_absent = Device::open(device).is_err() && !required.split(',').any(|name| name.trim() == device);
        for &(path, _, case) in topics.iter().copied().flatten().filter(|(_, devices, _)| devices.contains(&device)) {
            let name = format!("{}::{device}", path.split_once("::").map_or(path, |(_, rest)| rest));
            trials.push(Trial::test(name, move || case(&Device::open(device)?)).with_ignored_flag(is_absent));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
