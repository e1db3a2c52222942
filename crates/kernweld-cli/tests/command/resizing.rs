//! Files for `{run}` that differ in shape.

use crate::{Folder, SCALE};

/// `total` adds up the `src` of all runs.
const RESIZABLE: &str = r#"
resizable = ["n"]
sizes.n = 3
params.gain = 2.0
buffers.src = { type = "f32", shape = ["n"], role = "input" }
buffers.dst = { type = "f32", shape = ["n"], role = "output" }
buffers.total = { type = "f32", shape = ["n"], role = "state" }
nodes = [{ kernel = "k.wgsl:scale", threads = ["n"] }, { kernel = "add.wgsl:add", threads = ["n"] }]
"#;

const ADD: &str = "
@group(0) @binding(0) var<storage> src: array<f32>;
@group(0) @binding(1) var<storage, read_write> total: array<f32>;
@compute @workgroup_size(4) fn add(@builtin(global_invocation_id) id: vec3u) { total[id.x] += src[id.x]; }";

/// The files `0.npy` to `3.npy` have 2, 5, 1 and 3 ones.
fn with_series(graph: &str) -> Folder {
    let folder = Folder::with_graph(graph);
    folder.write("add.wgsl", ADD);
    for (run, len) in [2, 5, 1, 3].into_iter().enumerate() {
        let shape = format!("'shape': ({len},)");
        folder.write_npy(&format!("{run}.npy"), "<f4", &shape, &1.0_f32.to_le_bytes().repeat(len));
    }
    folder
}

#[test]
fn each_file_sets_the_sizes_of_its_run() {
    let folder = with_series(RESIZABLE);
    let summary = folder.succeeds("run g.toml --in src={run}.npy --runs 4 --out dst=dst{run}.npy --out total=all.npy");
    for (run, len) in [2, 5, 1, 3].into_iter().enumerate() {
        assert_eq!(folder.array::<f32>(&format!("dst{run}.npy")), vec![2.0; len]);
    }
    assert_eq!(folder.array::<f32>("all.npy"), [4.0, 1.0, 1.0]);
    assert!(summary.contains("total, f32 [3]"), "{summary}");
}

#[test]
fn a_checkpoint_goes_on_with_a_file_of_another_shape() {
    let folder = with_series(RESIZABLE);
    folder.succeeds("run g.toml --in src={run}.npy --runs 3 --checkpoint kept");
    folder.succeeds("run g.toml --in src={run}.npy --resume kept --out total=all.npy");
    assert_eq!(folder.array::<f32>("all.npy"), [4.0, 1.0, 1.0]);
}

#[test]
fn a_checkpoint_fits_though_a_file_or_a_define_follows_the_sizes() {
    let graph = RESIZABLE.replace(r#"role = "state""#, r#"role = "state", file = "0.npy""#);
    let folder = with_series(&graph.replace(r#""add.wgsl:add""#, r#""add.wesl:add", defines = { N = "n" }"#));
    folder.write("add.wesl", format!("import constants::N;{}", ADD.replace("+= src[id.x]", "+= f32(N)")));
    folder.succeeds("run g.toml --in src={run}.npy --runs 2 --checkpoint kept");
    folder.succeeds("run g.toml --in src={run}.npy --resume kept --out total=all.npy");
    assert_eq!(folder.array::<f32>("all.npy"), [9.0]);
}

#[test]
fn files_that_cannot_fit_are_refused_before_any_run() {
    let run = "run g.toml --in src={run}.npy --runs 2 --out dst=dst{run}.npy";
    let other = r#"buffers.other = { type = "f32", shape = ["n"], role = "input" }"#;
    let folder = with_series(&format!("{RESIZABLE}{other}"));
    folder.refuses(&format!("{run} --in other=0.npy"), "resize the input `other` from [2] to [5]");
    assert!(!folder.path("dst0.npy").exists());
    folder.succeeds(&format!("{run} --random 1"));

    with_series(SCALE).refuses(run, "it has shape [5], but the buffer `src` has shape [2]");
}
