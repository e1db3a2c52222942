//! Small graphs for the runtime's tests and benchmarks.

use kernweld::Graph;

const KERNELS: &str = "
var<storage, read_write> x: array<u32>;
var<storage, read_write> y: array<u32>;
var<storage, read_write> count: array<u32>;
var<storage, read_write> done: array<u32>;
var<uniform> a: u32;
var<uniform> live: u32;
var<uniform> goal: u32;

fn offset() -> u32 { return 1u; }

@compute @workgroup_size(64) fn affine(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&y) { y[id.x] = a * x[id.x] + offset(); }
}
@compute @workgroup_size(64) fn add(@builtin(global_invocation_id) id: vec3u) {
    if id.x < live { count[id.x] += a * x[id.x]; }
}
@compute @workgroup_size(1) fn step() {
    count[0] += x[0];
    done[0] = u32(count[0] == goal);
}
@compute @workgroup_size(1) fn spin() {
    while x[0] != 0u { count[0] += 1u; }
}";

pub fn load(name: &str, toml: &str) -> Graph {
    load_with(name, toml, |kernels| kernels.to_owned())
}

pub fn load_with(name: &str, toml: &str, edit: impl Fn(&str) -> String) -> Graph {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name).with_extension("toml");
    std::fs::write(folder.path().join("k.wgsl"), edit(KERNELS)).unwrap();
    std::fs::write(&path, toml).unwrap();
    Graph::load(path).unwrap()
}

pub fn affine_toml(n: usize) -> String {
    format!(
        r#"params.a = 2
        buffers.x = {{ type = "u32", shape = [{n}], role = "input" }}
        buffers.y = {{ type = "u32", shape = [{n}], role = "output" }}
        nodes = [{{ kernel = "k.wgsl:affine", threads = [{n}] }}]"#
    )
}

/// `y = a * x + 1`, in one launch.
pub fn affine(n: usize) -> Graph {
    load("affine", &affine_toml(n))
}

/// Adds `a * x` to the first `live` of the state `count`, `passes` times. Then `y = a * count + 1`.
pub fn accumulate(n: usize, passes: &str) -> Graph {
    let toml = format!(
        r#"params = {{ a = 1, live = {n}, passes = 1 }}
        buffers.x = {{ type = "u32", shape = [{n}], role = "input" }}
        buffers.count = {{ type = "u32", shape = [{n}], role = "state" }}
        buffers.y = {{ type = "u32", shape = [{n}], role = "output" }}
        nodes = [
            {{ repeat = "{passes}", body = [{{ kernel = "k.wgsl:add", threads = ["live"] }}] }},
            {{ barrier = true }},
            {{ kernel = "k.wgsl:affine", threads = [{n}], args = {{ x = "count" }} }},
        ]"#
    );
    load("accumulate", &toml)
}

/// Adds `x` to the output `count` until that is `goal`.
pub fn until() -> Graph {
    let toml = r#"params.goal = 10
        buffers.x = { type = "u32", shape = [1], role = "input", data = [1] }
        buffers.count = { type = "u32", shape = [1], role = "output" }
        buffers.done = { type = "u32", shape = [1] }
        [[nodes]]
        name = "search"
        repeat = 4000000000
        until = "done"
        body = [{ kernel = "k.wgsl:step", threads = [1] }]"#;
    load("until", toml)
}
