//! Graphs and kernels that are written in Rust, on each device that is present.

#![forbid(unsafe_code)]

#[path = "../devices/mod.rs"]
mod devices;

mod agree;
mod builder;
mod control;
mod cooperation;
mod data;
mod examples;
mod fusion;
mod generics;
mod gradients;
mod items;
mod math;
mod numbers;
mod operations;
mod refusals;
mod shaped;
mod textures;

use std::process::ExitCode;

use devices::{ALL, Outcome, assert_fails, cases};

const REFERENCE: &[&str] = &["reference"];

fn main() -> ExitCode {
    devices::run(&[
        builder::CASES,
        control::CASES,
        cooperation::CASES,
        data::CASES,
        examples::CASES,
        fusion::CASES,
        generics::CASES,
        gradients::CASES,
        gradients::random::CASES,
        items::CASES,
        math::CASES,
        #[cfg(feature = "glam")]
        math::with_glam::CASES,
        numbers::CASES,
        operations::CASES,
        operations::graphs::CASES,
        operations::products::CASES,
        refusals::CASES,
        shaped::CASES,
        textures::CASES,
    ])
}
