//! The runtime, on each device that is present.

#[path = "../devices/mod.rs"]
mod devices;
mod graphs;

mod buffers;
mod cache;
mod calls;
mod check;
mod checkpoints;
mod failures;
mod interop;
mod lengths;
mod loops;
mod moving;
mod pool;
mod profile;
mod programs;
mod registry;
mod replay;
mod resizing;
mod statistics;
mod textures;
mod tuning;
mod views;

use std::process::ExitCode;

use devices::{ALL, Outcome, assert_fails, cases};

const HOST: &[&str] = &["reference", "cpu"];
const WGPU: &[&str] = &["vulkan", "metal", "dx12"];

fn main() -> ExitCode {
    devices::run(&[
        buffers::CASES,
        cache::CASES,
        calls::CASES,
        check::CASES,
        checkpoints::CASES,
        profile::CASES,
        failures::CASES,
        interop::CASES,
        lengths::CASES,
        loops::CASES,
        moving::CASES,
        pool::CASES,
        programs::CASES,
        registry::CASES,
        replay::CASES,
        resizing::CASES,
        statistics::CASES,
        textures::CASES,
        tuning::CASES,
        views::CASES,
    ])
}
