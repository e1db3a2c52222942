use std::collections::BTreeSet;

use crate::{Folder, SCALE};

#[test]
fn the_examples_in_the_help_work() {
    let graph = SCALE.replace("buffers.src", "buffers.x").replace("buffers.dst", "buffers.y");
    let folder = Folder::with_graph("");
    folder.write("graph.toml", graph.replace(r#"["n"] }]"#, r#"["n"], args = { src = "x", dst = "y" } }]"#));
    folder.write_npy("x.npy", "<f4", "'shape': (4,)", &[0; 16]);
    let mut examples = BTreeSet::new();
    for command in ["", "devices", "run", "explain", "profile", "check", "completions"] {
        let help = folder.succeeds(&format!("{command} --help"));
        let shown: Vec<_> = help.lines().filter_map(|line| line.strip_prefix("  kernweld ")).collect();
        assert!(shown.len() > 1 && shown.iter().all(|example| example.starts_with(command)), "{help}");
        examples.extend(shown.iter().filter_map(|example| example.split('>').next()).map(str::to_owned));
    }
    examples.iter().for_each(|example| _ = folder.succeeds(example));
}

#[test]
fn completions_know_the_options() {
    let folder = Folder::with_graph("");
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let script = folder.succeeds(&format!("completions {shell}"));
        assert!(script.contains("explain") && script.contains("no-optimize"), "{script}");
    }
    folder.refuses("completions csh", "possible values");
}

#[test]
fn no_color_leaves_plain_text() {
    let folder = Folder::with_graph("nodes = 1");
    let is_styled = |arguments: &str, no_color: &str| {
        let output = folder.command(arguments).env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color).output().unwrap();
        [output.stdout, output.stderr].concat().contains(&0x1b)
    };
    assert!(is_styled("--help", ""));
    assert!(!["--help", "run --wrong", "run g.toml", "devices"].iter().any(|arguments| is_styled(arguments, "1")));
}
