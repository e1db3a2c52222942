//! Graphs and kernels that are written in Rust, on each device that is present.

#[path = "../devices/mod.rs"]
mod devices;

mod builder;

use std::process::ExitCode;

use devices::{ALL, Outcome, assert_fails, cases};

const REFERENCE: &[&str] = &["reference"];

fn main() -> ExitCode {
    devices::run(&[builder::CASES])
}
