//! A small model with random weights, on each device that is present.

#[allow(dead_code)]
#[path = "../../../kernweld/tests/devices/mod.rs"]
mod devices;

mod command;
mod folder;
mod model;
mod plain;

fn main() -> std::process::ExitCode {
    devices::run(&[command::CASES, model::CASES])
}
