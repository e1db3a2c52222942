//! `kernweld completions`

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use super::Answer;
use crate::arguments::CommandLine;

pub fn completions(shell: Shell) -> Answer {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CommandLine::command(), "kernweld", &mut script);
    let script = String::from_utf8_lossy(&script).into_owned();
    let json = json!({ "code": script });
    Answer::new(script, json)
}
