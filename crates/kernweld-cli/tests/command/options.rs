//! The commands and their options.

use std::process::Stdio;

use serde_json::Value;

use crate::{Folder, SCALE};

fn json(folder: &Folder, arguments: &str) -> Value {
    serde_json::from_str(&folder.succeeds(&format!("{arguments} --json"))).unwrap()
}

#[test]
fn random_contents_follow_the_seed() {
    let folder = Folder::with_graph(SCALE);
    let draw = |seed: u32| {
        folder.succeeds(&format!("run g.toml --set n=1000 --set gain=1 --random {seed} --out dst=out.npy"));
        folder.array::<f32>("out.npy")
    };
    let values = draw(1);
    assert!(values.iter().all(|&value| value > 0.0 && value <= 1.0));
    assert!((values.iter().sum::<f32>() - 500.0).abs() < 40.0);
    assert!(values == draw(1) && values != draw(2));
}

#[test]
fn a_state_lasts_from_run_to_run() {
    let folder = Folder::with_graph(
        r#"buffers.a = { type = "f32", shape = [1], role = "state", data = [1] }
        nodes = [{ kernel = "k.wgsl:scale", groups = [1], args = { src = "a", dst = "a", gain = 3 } }]"#,
    );
    let report = json(&folder, "run g.toml --runs 4 --out a=out.npy");
    assert_eq!(folder.array::<f32>("out.npy"), [81.0]);
    assert_eq!(report["statistics"]["total_executions"], 4);
    assert_eq!(report["device"]["backend"], "reference");

    // Timed runs come after the outputs are taken, and after one at least that warms up.
    let report = json(&folder, "run g.toml --runs 2 --out a=out.npy --time 1e-9");
    assert_eq!(folder.array::<f32>("out.npy"), [9.0]);
    let timed = report["timing"]["runs"].as_u64().unwrap();
    assert!(timed >= 3 && report["statistics"]["total_executions"].as_u64().unwrap() > 2 + timed);
    assert!(report["timing"]["min_ms"].as_f64().unwrap() <= report["timing"]["median_ms"].as_f64().unwrap());
}

#[test]
fn several_graphs_each_take_the_names_that_they_have() {
    let folder = Folder::with_graph(SCALE);
    folder.write("h.toml", "sizes.m = 1\nbuffers.b = { type = \"u8\", shape = [\"m\"], role = \"output\" }");
    let report = json(&folder, "run g.toml h.toml --random 0 --set m=2 --out b=b.npy");
    assert_eq!(folder.array::<u8>("b.npy"), [0, 0]);
    assert_eq!(report["graphs"][1]["optimization"]["graph_name"], "h");
    folder.refuses("run g.toml g.toml --random 0 --out dst=out.npy", "ambiguous");
}

#[test]
fn explain_needs_no_contents() {
    let folder = Folder::with_graph(SCALE);
    let text = folder.succeeds("explain g.toml");
    assert!(text.contains("scale: src (buffer), dst (buffer), gain (param)"), "{text}");
    assert!(folder.succeeds("explain g.toml --emit ir").contains("global_id.x"));
    let report = json(&folder, "explain g.toml --limits apple");
    assert_eq!(report["device"]["limits"]["f64"], false);
}

#[test]
fn devices_lists_every_back_end() {
    let folder = Folder::with_graph("");
    let text = folder.succeeds("devices");
    for backend in ["cuda", "metal", "vulkan", "dx12", "cpu", "reference"] {
        assert!(text.lines().any(|line| line.starts_with(backend)), "{text}");
    }
    assert_eq!(json(&folder, "devices")["device"]["backend"], "reference");
}

#[test]
fn bad_usage() {
    let folder = Folder::with_graph(SCALE);
    std::fs::create_dir(folder.0.path().join("folder.npy")).unwrap();
    folder.refuses("run none.toml", "cannot read the graph file `none.toml`");
    folder.refuses("run g.toml", "the input `src` of `g` has no contents");
    for (options, message) in [
        ("--device gpu", "there is no device `gpu`"),
        ("--device reference:1", "not available"),
        ("--runs 0", "--runs"),
        ("--timeout nan", "seconds above 0"),
        ("--set n", "NAME=VALUE"),
        ("--set n=many", "`many` is not a number"),
        ("--set n=_1", "`_1` is not a number"),
        ("--set n=1.5", "the size `n` is an integer"),
        ("--set n=-1", "negative"),
        ("--set gian=1", "did you mean `gain`?"),
        ("--set gain=1e39", "does not fit `gain`"),
        ("--in scr=a.npy", "did you mean `src`?"),
        ("--in src=a.npy", "cannot read `a.npy`"),
        ("--in src=g.toml", "its extension is not one of"),
        ("--in src=a.npy --in src=b.npy", "given twice"),
        ("--out src=a.npy", "`src` is an input"),
        ("--out dst=none/a.npy", "cannot write `none/a.npy`"),
        ("--out dst=folder.npy", "not a regular file"),
        ("--out dst=a.png", "`dst` has shape [3]"),
        ("--out dst=a.npy --out dst=./a.npy", "twice"),
        ("--runs 2 --out dst={run}.npy --out dst=1.npy", "twice"),
    ] {
        folder.refuses(&format!("run g.toml --random 0 {options}"), message);
    }
}

#[test]
fn a_failed_run_leaves_every_file_as_it_was() {
    let folder = Folder::with_graph(SCALE);
    folder.write(
        "spin.toml",
        r#"buffers.a = { type = "f32", shape = [2], role = "output" }
        nodes = [{ kernel = "k.wgsl:spin", groups = [1], args = { dst = "a" } }]"#,
    );
    folder.write("old.npy", "precious");
    let (_, error) = folder.exits(1, "run g.toml spin.toml --random 0 --timeout 0.5 --out dst=old.npy --out a=new.npy");
    assert!(error.contains("timed out"), "{error}");
    assert_eq!(folder.read("old.npy"), b"precious");
    assert_eq!(folder.0.path().read_dir().unwrap().count(), 4);
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let folder = Folder::with_graph(SCALE);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = folder.command("explain g.toml").stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn names_stay_text_in_every_form() {
    let name = r#""*/ \" \\\n#error INJECTED""#;
    let named = SCALE.replace("{ kernel", &format!("{{ name = {name}, kernel"));
    let folder = Folder::with_graph(&format!("name = {name}\n{named}"));
    for form in ["wgsl", "msl", "cuda", "c"] {
        assert!(!folder.succeeds(&format!("explain g.toml --emit {form}")).contains("INJECTED"), "{form}");
    }
    for command in ["explain g.toml --emit ir", "run g.toml --random 1", "check g.toml --random 1"] {
        assert!(folder.succeeds(command).contains(r#"*/ " \ #error INJECTED"#), "{command}");
    }
    assert!(folder.succeeds("explain g.toml --emit dot").contains(r#"[label="*/ \" \\ #error INJECTED""#));
}

#[test]
fn looking_for_devices_is_silent_and_needs_no_compiler() {
    let folder = Folder::with_graph(SCALE);
    let mut command = folder.command("devices --device auto --json");
    command.env_remove("XDG_RUNTIME_DIR").env_remove("KERNWELD_CC").env("KERNWELD_CACHE_DIR", "off");
    let output = command.env("PATH", "").output().unwrap();
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(answer["device"]["backend"].as_str().is_some_and(|backend| backend != "cpu"), "{answer}");
    assert!(!String::from_utf8(output.stderr).unwrap().contains("error:"));
}

/// Hardware GPUs are left out, since nothing could stop them afterwards.
#[test]
fn a_timeout_ends_one_endless_launch() {
    let folder = Folder::with_graph(
        r#"buffers.dst = { type = "f32", shape = [2], role = "output" }
        nodes = [{ kernel = "k.wgsl:spin", groups = [4000000000, 4000000000] }]"#,
    );
    let survey = json(&folder, "devices");
    for device in survey["backends"].as_array().unwrap().iter().flat_map(|each| each["devices"].as_array().unwrap()) {
        let (backend, index) = (device["backend"].as_str().unwrap(), &device["index"]);
        if matches!(backend, "cpu" | "reference") || device["software"] == true {
            let (_, message) = folder.exits(1, &format!("run g.toml --timeout 0.1 --device {backend}:{index}"));
            assert!(message.contains("timed out"), "{backend}: {message}");
        }
    }
}

#[cfg(unix)]
#[test]
fn no_output_replaces_a_graph_or_kernel_file() {
    let folder = Folder::with_graph(SCALE);
    std::os::unix::fs::symlink("k.wgsl", folder.path("link.npy")).unwrap();
    std::fs::hard_link(folder.path("g.toml"), folder.path("2.npy")).unwrap();
    folder.write_npy("in.npy", "|u1", "'shape': (1,)", &[1]);
    for (command, message) in [
        ("profile --html g.toml", "it is the graph file `g.toml`"),
        ("profile --trace ./k.wgsl", "it is the kernel file `k.wgsl`"),
        ("profile --html in.npy", "it is the input file `in.npy`"),
        ("run --out dst=link.npy", "it is the kernel file"),
        ("run --runs 3 --out dst={run}.npy", "cannot write `2.npy`: it is the graph file"),
    ] {
        folder.refuses(&format!("{command} g.toml --in src=in.npy"), message);
    }
    assert_eq!((folder.read("g.toml"), folder.names(".").len()), (SCALE.into(), 5));

    std::os::unix::fs::symlink("new.npy", folder.path("ahead.npy")).unwrap();
    folder.succeeds("run g.toml --in src=in.npy --out dst=ahead.npy");
    assert_eq!(folder.array::<f32>("new.npy"), [2.0]);
}

#[test]
fn a_loop_that_runs_out_is_reported() {
    let folder = Folder::with_graph(
        r#"params.gain = 1.0
        buffers.dst = { type = "f32", shape = [3], role = "output" }
        buffers.done = { type = "u32", shape = [1] }
        nodes = [{ name = "solve", repeat = 10, until = "done", body = [
            { fill = "dst", value = "gain" }, { kernel = "k.wgsl:finish", groups = [1] }] }]"#,
    );
    for (gain, passes, met) in [(1, 1, true), (0, 10, false)] {
        let (report, warning) = folder.exits(0, &format!("run g.toml --set gain={gain} --json"));
        let report = &serde_json::from_str::<Value>(&report).unwrap()["loops"][0];
        assert_eq!(
            [&report["name"], &report["passes"], &report["met"]],
            [&"solve".into(), &passes.into(), &Value::from(met)]
        );
        assert_eq!(
            warning.contains("warning: the loop `solve` at g.toml:4 ran out after 10 passes"),
            !met,
            "{warning}"
        );
    }
}
