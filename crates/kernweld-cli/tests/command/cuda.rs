//! Finding CUDA on machines that the mocks in `mock/` make up. They run no kernel.

use std::process::{Command, Output};

use serde_json::Value;

use crate::{Folder, SCALE};

/// It takes a `WHILE` node, a matrix product and launches that start early.
const BUSY: &str = r#"
params.gain = 2.0
buffers.src = { type = "f32", shape = [2, 2], role = "state" }
buffers.dst = { type = "f32", shape = [2, 2], role = "state" }
buffers.product = { type = "f32", shape = [2, 2], role = "output" }
buffers.done = { type = "u32", shape = [1], role = "temp" }
nodes = [
    { repeat = 1000, until = "done", body = [
        { kernel = "k.wgsl:scale", threads = [4] },
        { kernel = "k.wgsl:finish", threads = [1] },
    ] },
    { op = "matmul", args = { a = "src", b = "dst", output = "product" } },
]
"#;

struct Machine(Folder);

impl Machine {
    /// Each toolkit is a version, which may be `broken`, and a folder for it. Only `lib` is on the library path.
    fn new(toolkits: &[(&str, &str)]) -> Machine {
        let machine = Machine(Folder::with_graph(SCALE));
        machine.build(include_str!("mock/driver.c"), "lib", &["libcuda.so"], &[]);
        for (version, folder) in toolkits {
            let broken = format!("-DBROKEN={}", u8::from(version.starts_with("broken ")));
            let (major, minor) = version.trim_start_matches("broken ").split_once('.').unwrap();
            let names = [&*format!("libnvrtc.so.{major}"), &format!("libcublas.so.{major}")];
            let defines = [&*format!("-DMAJOR={major}"), &format!("-DMINOR={minor}"), &broken];
            machine.build(include_str!("mock/toolkit.c"), folder, &names, &defines);
        }
        machine
    }

    fn build(&self, source: &str, folder: &str, names: &[&str], defines: &[&str]) {
        self.0.write("mock.c", source);
        // cudarc unloads the driver once, after it has seen that there is one.
        let mut command = Command::new("cc");
        command.args(["-shared", "-fPIC", "-Wl,-z,nodelete", "mock.c", "-o", "mock.so"]).args(defines);
        assert!(command.current_dir(self.0.path("")).status().unwrap().success());
        std::fs::create_dir_all(self.0.path(folder)).unwrap();
        names.iter().for_each(|name| self.0.write(&format!("{folder}/{name}"), self.0.read("mock.so")));
    }

    /// In a variable's value, `~` is the machine's folder.
    fn run(&self, arguments: &str, variables: &str) -> Output {
        let mut command = self.0.command(arguments);
        command.env_clear().env("KERNWELD_CACHE_DIR", "off").env("LD_LIBRARY_PATH", self.0.path("lib"));
        for (name, value) in variables.split(' ').filter_map(|setting| setting.split_once('=')) {
            command.env(name, value.replace('~', self.0.0.path().to_str().unwrap()));
        }
        command.output().unwrap()
    }

    /// The back end that `auto` runs a graph on, and all that is said meanwhile.
    #[track_caller]
    fn auto(&self, variables: &str) -> (String, String) {
        let Output { status, stdout, stderr } = self.run("run g.toml --random 1 --json", variables);
        let said = String::from_utf8(stderr).unwrap();
        assert!(status.success(), "{said}");
        (serde_json::from_slice::<Value>(&stdout).unwrap()["device"]["backend"].as_str().unwrap().into(), said)
    }

    #[track_caller]
    fn compiles_with(&self, version: &str, variables: &str) {
        let (backend, said) = self.auto(variables);
        assert!(backend == "cuda" && said.lines().all(|line| line == format!("[NVRTC {version} compiles]")), "{said}");
    }

    /// `auto` goes on to another device and says all this, and so does `--device cuda` as it fails.
    #[track_caller]
    fn is_passed_over(&self, variables: &str, texts: &[&str]) {
        let (backend, said) = self.auto(variables);
        assert!(backend != "cuda" && said.contains("warning: cuda was passed over"), "{said}");
        let refusal = self.run("run g.toml --random 1 --device cuda", variables);
        assert_eq!(refusal.status.code(), Some(2));
        for said in [said, String::from_utf8(refusal.stderr).unwrap()] {
            assert!(texts.iter().all(|text| said.contains(text)), "{said}");
        }
    }
}

#[test]
fn driver_550_runs_and_profiles_and_the_callers_context_stays_current() {
    let machine = Machine::new(&[("12.4", "lib"), ("13.0", "lib")]);
    machine.0.write("g.toml", BUSY);
    for command in ["run g.toml --runs 3", "profile g.toml --runs 1"] {
        let output = machine.run(&format!("{command} --random 1 --device cuda"), "MOCK_DRIVER=12040 MOCK_GPUS=90");
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && said.contains("[cuBLAS 12 multiplies]"), "{said}");
    }
}

#[test]
fn cublas_is_told_how_each_product_lies() {
    let machine = Machine::new(&[("12.4", "lib")]);
    let cases = [
        ("[18, 5]", "[5, 17]", 1, [false, false]),
        ("[5, 18]", "[17, 5]", 1, [true, true]),
        ("[3, 18, 5]", "[3, 17, 5]", 3, [false, true]),
        ("[3, 5, 18]", "[5, 17]", 3, [true, false]),
        ("[3, 18, 5]", "[5, 17]", 3, [false, false]),
        ("[2, 1, 18, 5]", "[3, 5, 17]", 6, [false, false]),
    ];
    for (a, b, count, [of_a, of_b]) in cases {
        let graph = format!(
            "buffers.a = {{ type = 'f32', shape = {a}, role = 'input' }}
            buffers.b = {{ type = 'f32', shape = {b}, role = 'input' }}
            buffers.output = {{ type = 'f32', shape = ['{count} * 18 * 17'], role = 'output' }}
            nodes = [{{ op = 'matmul', args = {{ transpose_a = {of_a}, transpose_b = {of_b} }} }}]"
        );
        machine.0.write("g.toml", graph);
        machine.0.succeeds("run g.toml --random 1 --out output=wanted.npy");
        let output =
            machine.run("run g.toml --random 1 --out output=found.npy --device cuda", "MOCK_DRIVER=12040 MOCK_GPUS=90");
        assert!(output.status.success(), "{output:?}");
        let [wanted, found] = ["wanted.npy", "found.npy"].map(|name| machine.0.array::<f32>(name));
        assert!(wanted.iter().zip(&found).all(|(a, b)| (a - b).abs() < 1e-5), "{a} times {b}: {found:?}");
    }
}

#[test]
fn nvrtc_suits_the_driver_and_the_gpu() {
    let machine = Machine::new(&[("12.4", "lib"), ("13.0", "lib"), ("12.9", "other")]);
    machine.compiles_with("13.0", "MOCK_DRIVER=13000 MOCK_GPUS=90");
    machine.compiles_with("12.4", "MOCK_DRIVER=12040 MOCK_GPUS=90");
    machine.compiles_with("12.4", "MOCK_DRIVER=13000 MOCK_GPUS=61");
    machine.compiles_with("12.9", "MOCK_DRIVER=13000 MOCK_GPUS=90 KERNWELD_NVRTC=~/other/libnvrtc.so.12");
}

#[test]
fn nvrtc_is_found_off_the_library_path() {
    let machine = Machine::new(&[
        ("12.2", "lib"),
        ("13.0", "lib"),
        ("12.5", "toolkit/lib64"),
        ("12.6", "venv/lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib"),
        ("12.8", "conda/lib"),
    ]);
    std::fs::create_dir(machine.0.path("venv/bin")).unwrap();
    machine.0.write("venv/bin/python3", "");
    for (version, variable) in [
        ("12.5", "CUDA_HOME=~/toolkit"),
        ("12.6", "VIRTUAL_ENV=~/venv"),
        ("12.6", "PATH=~/venv/bin"),
        ("12.8", "CONDA_PREFIX=~/conda"),
    ] {
        machine.compiles_with(version, &format!("MOCK_DRIVER=12040 MOCK_GPUS=90 {variable}"));
    }
    let machine = Machine::new(&[("12.4", "lib"), ("13.1", ".local/lib/python3.9/site-packages/nvidia/cu13/lib")]);
    machine.compiles_with("13.1", "MOCK_DRIVER=13000 MOCK_GPUS=120 HOME=~");
}

#[test]
fn auto_says_why_it_passes_over_a_gpu_and_what_to_install() {
    let machine = Machine::new(&[("12.2", "lib"), ("13.0", "lib")]);
    machine.is_passed_over("MOCK_DRIVER=12020 MOCK_GPUS=90", &["for CUDA 12.2", "release 550"]);
    machine.is_passed_over("MOCK_DRIVER=13000 MOCK_GPUS=90 MOCK_INIT=803", &["does not start", "nvidia-smi"]);
    // No real NVRTC on this machine knows these GPUs either.
    let unknown = ["Mock 990", "13.0 does not know compute capability 99.0", "\"nvidia-cuda-nvrtc==13.*\""];
    machine.is_passed_over("MOCK_DRIVER=13000 MOCK_GPUS=990", &unknown);
    let unfit = ["12.2 is older than 12.4", "a driver for CUDA 12.4 cannot load", "nvidia-cuda-nvrtc-cu12"];
    machine.is_passed_over("MOCK_DRIVER=12040 MOCK_GPUS=990", &unfit);
    machine.is_passed_over("MOCK_DRIVER=13000 MOCK_GPUS=90 KERNWELD_NVRTC=~/none", &["KERNWELD_NVRTC", "unset it"]);
}

#[test]
fn a_broken_nvrtc_hides_no_other_and_is_not_listed() {
    let machine = Machine::new(&[("broken 13.0", "lib"), ("13.0", "toolkit/lib64")]);
    // The second time, the cache has what the good one of the same version compiled.
    for gain in ["gain * src", "gain + src"] {
        machine.0.write("k.wgsl", crate::KERNELS.replace("gain * src", gain));
        machine.compiles_with("13.0", "MOCK_DRIVER=13000 MOCK_GPUS=90 CUDA_HOME=~/toolkit KERNWELD_CACHE_DIR=~/cache");
    }
    let only_broken = "MOCK_DRIVER=13000 MOCK_GPUS=90 KERNWELD_NVRTC=~/lib/libnvrtc.so.13";
    machine.is_passed_over(only_broken, &["built-ins", "pip install"]);
    let listing: Value = serde_json::from_slice(&machine.run("devices --json", only_broken).stdout).unwrap();
    let cuda = &listing["backends"][0];
    assert!(cuda["devices"][0].is_null() && cuda["reason"].as_str().unwrap().contains("built-ins"), "{cuda}");
}

#[test]
fn auto_takes_the_next_gpu() {
    let (machine, variables) = (Machine::new(&[("13.0", "lib")]), "MOCK_DRIVER=13000 MOCK_GPUS=990,90");
    let listing = String::from_utf8(machine.run("devices", variables).stdout).unwrap();
    assert!(listing.contains("note: the GPU is Mock 990, but"), "{listing}");
    let (backend, said) = machine.auto(variables);
    assert!(backend == "cuda" && said.contains("cuda:0 was passed over") && said.contains("Mock 990"), "{said}");
}

#[test]
fn auto_leaves_a_gpu_that_lacks_what_the_graph_needs() {
    let machine = Machine::new(&[("13.0", "lib")]);
    let kernel = "@group(0) @binding(0) var<storage, read_write> dst: array<f32>;
        var<workgroup> table: array<f32, 20000>;
        @compute @workgroup_size(2) fn scale(@builtin(local_invocation_index) i: u32) {
            table[u32(dst[0]) + i] = 7;
            workgroupBarrier();
            dst[1 + i] = table[1 - i];
        }";
    machine.0.write("k.wgsl", kernel);
    machine.0.write("g.toml", SCALE.replace(r#"threads = ["n"]"#, "groups = [1]"));
    let variables = "MOCK_DRIVER=13000 MOCK_GPUS=90";
    let (backend, said) = machine.auto(variables);
    assert!(backend != "cuda" && said.contains("cuda was passed over") && said.contains("workgroup memory"), "{said}");
    assert!(machine.run("run g.toml --random 1 --out dst=dst.npy", variables).status.success());
    assert_eq!(machine.0.array::<f32>("dst.npy"), [0.0, 7.0, 7.0]);
    assert!(machine.run("explain g.toml", variables).status.success());
    assert_eq!(machine.run("run g.toml --random 1 --device cuda", variables).status.code(), Some(2));
}

#[test]
fn auto_leaves_a_gpu_that_is_too_small() {
    let (machine, variables) = (Machine::new(&[("13.0", "lib")]), "MOCK_DRIVER=13000 MOCK_GPUS=90 MOCK_MEMORY=100000");
    assert_eq!(machine.auto(variables).0, "cuda");
    // An input takes its memory when it is written, and an output when the graph first runs.
    for role in ["input", "output"] {
        let graph = SCALE.replace(&format!(r#"["n"], role = "{role}""#), &format!(r#"[50000], role = "{role}""#));
        machine.0.write("g.toml", graph);
        let (backend, said) = machine.auto(variables);
        assert!(backend != "cuda" && said.contains("cuda was passed over") && said.contains("out of memory"), "{said}");
        assert_eq!(machine.run("run g.toml --random 1 --device cuda", variables).status.code(), Some(1));
    }
}

#[test]
fn a_driver_with_no_gpu_is_no_cause_for_a_warning() {
    let machine = Machine::new(&[]);
    for variables in ["MOCK_DRIVER=13000", "MOCK_INIT=34"] {
        let (backend, said) = machine.auto(variables);
        assert!(backend != "cuda" && !said.contains("warning: cuda"), "{said}");
    }
}
