//! The compile cache, from one process to the next.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::Folder;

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
