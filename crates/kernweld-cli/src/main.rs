//! The `kernweld` command. It uses only the library's public API.

mod arguments;
mod commands;
mod data;
mod failure;
mod help;
mod job;
mod running;
mod signals;
mod terminal;
mod timing;

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;

use arguments::{Command, CommandLine};

fn main() -> ExitCode {
    // Mesa looks for a Wayland socket here when it lists Vulkan devices, and prints an error if it is not a full path.
    if cfg!(unix) && !std::env::var_os("XDG_RUNTIME_DIR").is_some_and(|folder| Path::new(&folder).is_absolute()) {
        // SAFETY: there is no other thread yet.
        unsafe { std::env::set_var("XDG_RUNTIME_DIR", "/dev/null") };
    }
    let CommandLine { command, json } = CommandLine::parse();
    signals::watch();
    let outcome = match command {
        Command::Devices(placement) => commands::devices(&placement),
        Command::Run(arguments) => commands::run(&arguments),
        Command::Explain(arguments) => commands::explain(&arguments),
        Command::Profile(arguments) => commands::profile(&arguments),
        Command::Check(arguments) => commands::check(&arguments),
        Command::Selftest(arguments) => commands::selftest(&arguments),
        Command::Completions { shell } => Ok(commands::completions(shell)),
    };
    signals::give_way();
    let status = outcome.and_then(|answer| {
        terminal::print(if json { format!("{:#}", answer.json) } else { answer.text }).map(|()| answer.is_fault.into())
    });
    ExitCode::from(status.unwrap_or_else(|failure| {
        terminal::report("error", &failure);
        failure.status()
    }))
}
