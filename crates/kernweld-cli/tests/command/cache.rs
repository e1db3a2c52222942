//! The compile cache, from one process to the next.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::{Folder, SCALE};

#[test]
fn a_second_process_calls_no_compiler_until_a_helper_changes() {
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/harris");
    let [graph, kernels] = ["graph.toml", "kernels.wgsl"].map(|name| fs::read_to_string(example.join(name)).unwrap());
    for device in ["cpu", "cuda"].into_iter().filter(|device| kernweld::Device::open(device).is_ok()) {
        let folder = Folder::with_graph(&graph);
        let compiler_calls = |kernels: &str| {
            folder.write("kernels.wgsl", kernels);
            let mut command =
                folder.command(&format!("run g.toml --device {device} --random 1 --set w=64 --set h=8 --json"));
            let output = command.env("KERNWELD_CACHE_DIR", "cache").output().unwrap();
            serde_json::from_slice::<Value>(&output.stdout).unwrap()["cache"]["compiler_calls"].as_u64().unwrap()
        };
        assert!(compiler_calls(&kernels) > 0);
        assert_eq!(compiler_calls(&format!("// A comment changes no code.\n{kernels}")), 0);
        assert!(compiler_calls(&kernels.replace("clamp(x, 0,", "clamp(x, 1,")) > 0);
    }
}

#[test]
fn a_warm_cache_needs_no_compiler() {
    if kernweld::Device::open("cpu").is_err() {
        return;
    }
    let folder = Folder::with_graph(SCALE);
    folder.write_npy("src.npy", "<f4", "'shape': (3,)", &[1.0_f32, 2.0, 3.0].map(f32::to_le_bytes).concat());
    let run = |arguments: &str, has_compiler: bool| {
        let mut command = folder.command(&format!("{arguments} g.toml --in src=src.npy --json"));
        if !has_compiler {
            command.env("PATH", "").env_remove("CC").env_remove("KERNWELD_CC");
        }
        let output = command.env("KERNWELD_CACHE_DIR", "cache").output().unwrap();
        (serde_json::from_slice(&output.stdout).unwrap_or(Value::Null), String::from_utf8(output.stderr).unwrap())
    };
    assert!(run("run --device cpu", true).0["cache"]["compiler_calls"].as_u64() > Some(0));
    let (answer, said) = run("run --device cpu --out dst=warm.npy", false);
    assert!(answer["cache"]["compiler_calls"] == 0 && said.is_empty(), "{said}");
    assert_eq!(folder.array::<f32>("warm.npy"), [2.0, 4.0, 6.0]);

    folder.write("k.wgsl", crate::KERNELS.replace("BIAS: f32 = 0", "BIAS: f32 = 1"));
    let (answer, said) = run("run --device cpu", false);
    assert!(answer.is_null() && said.contains("not in the cache, and no C compiler works"), "{said}");
    let (answer, said) = run("run --device auto --out dst=cold.npy", false);
    assert!(answer["device"]["backend"] != "cpu" || said.contains("using the interpreter"), "{said}");
    assert_eq!(folder.array::<f32>("cold.npy"), [3.0, 5.0, 7.0]);
    let (answer, said) = run("check --device auto", false);
    assert_eq!(answer["passed"], true, "{said}");
}

#[test]
fn a_warm_cache_does_not_hide_that_the_compiler_is_missing() {
    if kernweld::Device::open("cpu").is_err() {
        return;
    }
    let folder = Folder::with_graph(SCALE);
    let run = |arguments: &str, (name, value): (&str, &str)| {
        let mut command = folder.command(arguments);
        command.env_remove("CC").env_remove("KERNWELD_CC").env("KERNWELD_CACHE_DIR", "cache").env(name, value);
        let output = command.output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    let (on_cpu, no_compiler) = ("run g.toml --random 1 --device cpu", ("PATH", ""));
    assert_eq!(run(on_cpu, ("KERNWELD_CC", "")).0, 0);
    for (arguments, setting, status, text) in [
        ("devices", no_compiler, 0, "note: it runs only what is in the cache"),
        ("selftest --seconds 0.001", no_compiler, 0, "not tested: it runs only what is in the cache"),
        ("selftest --device cpu", no_compiler, 2, "no C compiler works"),
        (on_cpu, ("KERNWELD_CC", "gcx"), 2, "KERNWELD_CC: `gcx` is not installed"),
    ] {
        let (found, said) = run(arguments, setting);
        assert!(found == status && said.contains(text), "{arguments}: {found}\n{said}");
    }
}

#[cfg(unix)]
#[test]
fn the_compiler_and_the_temporary_directory_may_have_spaces() {
    let folder = Folder::with_graph(SCALE);
    fs::create_dir(folder.path("Program Files")).unwrap();
    let whole = folder.path("Program Files/my cc");
    folder.write("Program Files/my cc", "#!/bin/sh\nexec cc \"$@\"\n");
    fs::set_permissions(&whole, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
    let settings = [format!("\"{}\" -DUNUSED", whole.display()), whole.display().to_string()];
    for setting in settings.iter().filter(|_| kernweld::Device::open("cpu").is_ok()) {
        let mut command = folder.command("run g.toml --device cpu --random 1");
        command
            .env("KERNWELD_CC", setting)
            .env("TMPDIR", folder.path("Program Files"))
            .env("KERNWELD_CACHE_DIR", "off");
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        assert_eq!(folder.names("Program Files"), ["my cc"]);
    }
}
