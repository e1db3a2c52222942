//! The `kernweld` command. It uses only the library's public API.

mod arguments;
mod commands;
mod data;
mod failure;
mod job;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

use arguments::{Command, CommandLine};

fn main() -> ExitCode {
    let CommandLine { command, json } = CommandLine::parse();
    let outcome = match command {
        Command::Devices(placement) => commands::devices(&placement),
        Command::Run(arguments) => commands::run(&arguments),
        Command::Explain(arguments) => commands::explain(&arguments),
    };
    let printed =
        outcome.and_then(|answer| terminal::print(if json { format!("{:#}", answer.json) } else { answer.text }));
    printed.map_or_else(
        |failure| {
            terminal::report("error", &failure);
            ExitCode::from(failure.status())
        },
        |()| ExitCode::SUCCESS,
    )
}
